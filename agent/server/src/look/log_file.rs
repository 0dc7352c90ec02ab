//! The last lines of a plain file, and then perhaps each new one, through the file's rotation.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use drover_ops::operations::look::{DEFAULT_LOG_ENTRIES, Look};
use drover_platform::program::DEFAULT_TIMEOUT;
use drover_proto::{ErrorCode, v1::Problem};
use serde_json::{Value, json};

use super::{
    lines::{LinesBackwards, NewLines},
    log_filter::LogFilter,
    paths::{refuse_hard_links, secret_refusal},
};
use crate::{
    files::{self, PinnedPath, secret},
    task::Task,
};

const POLL: Duration = Duration::from_millis(200);
/// A private key is known by its first line, so this much before the lines that are shown is
/// searched too. The largest keys take about 13 KiB.
const KEY_BYTES: usize = 32 << 10;
/// Compressed and binary logs have a NUL within this many bytes of their start.
const HEAD_BYTES: usize = 512;

struct LogFile<'a> {
    task: &'a Task,
    path: &'a Path,
    filter: LogFilter,
}

/// The look must have the class `look-private`.
pub(super) fn read(task: &Task, path: &Path, look: &Look) -> Result<Value, Problem> {
    let filter = LogFilter::new(task, look.grep.as_deref())?;
    let mut log = LogFile { task, path, filter };
    let file = log.open()?;
    let end = file.metadata().map_err(|error| log.failure(error))?.len();
    let mut lines = LinesBackwards::new(&file, end);
    let unfinished = lines
        .next_line()
        .map_err(|error| log.failure(error))?
        .unwrap_or_default();

    let mut entries = Vec::new();
    if !look.follow && !unfinished.is_empty() {
        entries.extend(log.entry(&unfinished)?);
    }
    let wanted = look.lines.unwrap_or(DEFAULT_LOG_ENTRIES) as usize;
    let is_complete = log.add_earlier(&mut lines, &mut entries, wanted)?;
    entries.reverse();
    if !look.follow {
        return Ok(json!({"logs": entries, "incomplete": !is_complete}));
    }
    for entry in &entries {
        log.print(entry);
    }
    let mut new = NewLines::new(file, end, unfinished).map_err(|error| log.failure(error))?;
    loop {
        log.print_new(&mut new)?;
        if log.is_replaced(new.file()) {
            new = log.move_on(new)?;
        }
        sleep(POLL);
    }
}

impl LogFile<'_> {
    fn open(&self) -> Result<File, Problem> {
        let path = self.path;
        let place = PinnedPath::resolve(path, true)?;
        files::refuse_own_data(self.task, &place.path)?;
        if secret::is_secret_file(path, &[]) || secret::is_secret_file(&place.path, &[]) {
            return Err(secret_refusal(path));
        }
        // Opening a device can do something, so the kind is checked before as well as after.
        let not_a_file = || {
            Problem::new(
                ErrorCode::NotAFile,
                format!("{} is not a plain file; name one", path.display()),
            )
        };
        match place.held().and_then(fs::symlink_metadata) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let why = format!("there is no file {}", path.display());
                return Err(Problem::new(ErrorCode::NotFound, why));
            }
            Ok(found) if !found.is_file() => return Err(not_a_file()),
            _ => {}
        }
        let file = place.open(false).map_err(|error| self.failure(error))?;
        let opened = file.metadata().map_err(|error| self.failure(error))?;
        if !opened.is_file() {
            return Err(not_a_file());
        }
        refuse_hard_links(path, &opened)?;
        self.refuse_binary(&file, opened.len())?;
        Ok(file)
    }

    fn refuse_binary(&self, file: &File, size: u64) -> Result<(), Problem> {
        let mut head = vec![0; size.min(HEAD_BYTES as u64) as usize];
        file.read_exact_at(&mut head, 0)
            .map_err(|error| self.failure(error))?;
        // `copytruncate` leaves a hole at the start of a log whose writer does not append.
        let hole = head.iter().take_while(|byte| **byte == 0).count();
        if files::is_text(&head[hole..]) {
            return Ok(());
        }
        let why = format!(
            "{} is not text; read it with a command, such as `zcat`",
            self.path.display()
        );
        Err(Problem::new(ErrorCode::NotText, why))
    }

    /// Returns false if the time ran out before there were enough entries.
    fn add_earlier(
        &mut self,
        lines: &mut LinesBackwards<'_>,
        entries: &mut Vec<Value>,
        wanted: usize,
    ) -> Result<bool, Problem> {
        let started = Instant::now();
        let mut searched_for_keys = 0;
        while let Some(line) = lines.next_line().map_err(|error| self.failure(error))? {
            self.task.check_cancel()?;
            if entries.len() < wanted && started.elapsed() < DEFAULT_TIMEOUT {
                entries.extend(self.entry(&line)?);
                continue;
            }
            self.refuse_keys(&line)?;
            searched_for_keys += line.len() + 1;
            if searched_for_keys > KEY_BYTES {
                break;
            }
        }
        Ok(entries.len() >= wanted || searched_for_keys == 0)
    }

    /// It is `None` for a line that was not asked for.
    fn entry(&mut self, line: &[u8]) -> Result<Option<Value>, Problem> {
        self.refuse_keys(line)?;
        let text = String::from_utf8_lossy(line);
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\r');
        let message = self.filter.pass(text);
        Ok(message
            .map(|message| json!({"source": self.path.to_string_lossy(), "message": message})))
    }

    fn refuse_keys(&self, line: &[u8]) -> Result<(), Problem> {
        if secret::holds_private_key(line) {
            return Err(secret_refusal(self.path));
        }
        Ok(())
    }

    /// Prints all that has been added so far. It fails once the look is cancelled.
    fn print_new(&mut self, new: &mut NewLines) -> Result<(), Problem> {
        loop {
            self.task.check_cancel()?;
            match new.read().map_err(|error| self.failure(error))? {
                Some(lines) => self.print_lines(lines)?,
                None => return Ok(()),
            }
        }
    }

    fn print_lines(&mut self, lines: impl IntoIterator<Item = Vec<u8>>) -> Result<(), Problem> {
        for line in lines {
            if let Some(entry) = self.entry(&line)? {
                self.print(&entry);
            }
        }
        Ok(())
    }

    fn print(&self, entry: &Value) {
        self.task.agent.print(format!("{entry}\n").as_bytes());
    }

    /// After a rotation a program writes to the old file until it is told of the new one. So the
    /// new one counts only once it has something in it.
    fn is_replaced(&self, old: &File) -> bool {
        let (Ok(now), Ok(old)) = (self.path.metadata(), old.metadata()) else {
            return false;
        };
        (now.dev(), now.ino()) != (old.dev(), old.ino()) && now.len() > 0
    }

    /// Prints the rest of the old file, and opens the one that has its name now.
    fn move_on(&mut self, mut old: NewLines) -> Result<NewLines, Problem> {
        self.print_new(&mut old)?;
        self.print_lines(old.take_unfinished())?;
        NewLines::new(self.open()?, 0, Vec::new()).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Problem {
        if error.kind() != io::ErrorKind::UnexpectedEof {
            return files::io_problem("read", self.path, error);
        }
        let why = format!(
            "{} got shorter while it was read; look again",
            self.path.display()
        );
        Problem::new(ErrorCode::ChangedMeanwhile, why)
    }
}
