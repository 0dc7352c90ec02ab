//! A change under way, which keeps its record up to date.

use std::{
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use drover_host::private_file;
use drover_ops::{
    change::{Entry, State},
    mask::CUT_MARK,
};
use drover_platform::nftables::Ruleset;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};

use super::guard_service;
use crate::{
    change::{
        inspect::passwords,
        record::{FILE, Inverse, Record, UndoAction, backups, folder, no_backup, root},
    },
    files,
    task::Task,
};

const KEPT_OUTPUT_BYTES: usize = 8 << 10;
const MAX_PHASE_CHARS: usize = 200;

pub(crate) struct ChangeRun<'a> {
    pub task: &'a Task,
    pub record: Record,
    /// An undo needs no undo, and goes on even if nothing can be written down.
    pub undoing: bool,
    /// The firewall's tables as they were before an undo had its service delete them.
    pub flushed_tables: Ruleset,
}

impl<'a> ChangeRun<'a> {
    fn new(task: &'a Task, record: Record) -> Self {
        Self {
            task,
            record,
            undoing: false,
            flushed_tables: Ruleset::new(),
        }
    }

    /// Fails unless the record is safely on the disk.
    pub(crate) fn begin(task: &'a Task, mut record: Record) -> Result<Self, Problem> {
        "starting".clone_into(&mut record.phase);
        make_folder(task, &record)
            .and_then(|()| record.save(task.dir()))
            .and_then(|()| File::open(root(task.dir()))?.sync_all())
            .map_err(no_backup)?;
        Ok(Self::new(task, record))
    }

    pub(crate) fn begin_undo(task: &'a Task, record: Record) -> Self {
        // An undo goes ahead even if the disk has no room for its record.
        let _ = make_folder(task, &record);
        Self {
            undoing: true,
            ..Self::new(task, record)
        }
    }

    pub(crate) fn reopen(task: &'a Task) -> Result<Self, Problem> {
        let record = folder(task.dir(), &task.id()).and_then(|folder| Record::read(&folder));
        let record = record
            .map_err(|error| files::io_problem("read the change's record in", task.dir(), error))?;
        Ok(Self::new(task, record))
    }

    /// Writes down all that is known so far. Call it before doing what `phase` says.
    pub(crate) fn enter_phase(&mut self, phase: &str) -> Result<(), Problem> {
        let prefix = if self.undoing { "undoing: " } else { "" };
        self.record.phase = prefix
            .chars()
            .chain(phase.lines().next().unwrap_or_default().chars())
            .take(MAX_PHASE_CHARS)
            .collect();
        match self.record.save(self.task.dir()) {
            Err(error) if !self.undoing => return Err(no_backup(error)),
            _ => self.task.announce(&self.record.phase),
        }
        Ok(())
    }

    /// Says how to take back what the present entry is about to do.
    pub(crate) fn add_inverse(&mut self, action: UndoAction) {
        if !self.undoing {
            self.record
                .inverses
                .push(Inverse::new(self.entry_index(), action));
        }
    }

    /// As [`Self::add_inverse`], for what is to be undone after the rest of the present entry.
    pub(crate) fn add_last_inverse(&mut self, action: UndoAction) {
        if self.undoing {
            return;
        }
        let entry = self.entry_index();
        let inverses = &mut self.record.inverses;
        let first = inverses.iter().position(|inverse| inverse.entry == entry);
        inverses.insert(first.unwrap_or(inverses.len()), Inverse::new(entry, action));
    }

    /// Call it when the present entry has turned out to do nothing.
    pub(crate) fn discard_inverses(&mut self) {
        if !self.undoing {
            let entry = self.entry_index();
            self.record
                .inverses
                .retain(|inverse| inverse.entry != entry);
        }
    }

    fn entry_index(&self) -> usize {
        self.record.account.steps.len().saturating_sub(1)
    }

    /// An undo has no entries of its own, and leaves those of its change as they are.
    fn present_entry(&mut self) -> Option<&mut Entry> {
        if self.undoing {
            None
        } else {
            self.record.account.steps.last_mut()
        }
    }

    /// An undo cannot be cancelled.
    pub(crate) fn check_cancel(&self) -> Result<(), Problem> {
        if self.undoing {
            Ok(())
        } else {
            self.task.check_cancel()
        }
    }

    /// Call it once something has been done that an inverse can take back.
    pub(crate) fn took_effect(&mut self) {
        self.record.took_effect |= !self.undoing;
    }

    /// Returns where the copy is, within the node's folder.
    pub(crate) fn back_up(&self, content: &[u8]) -> Result<PathBuf, Problem> {
        let name = folder(Path::new(""), &self.record.id())
            .map_err(no_backup)?
            .join(files::digest(content));
        private_file::write(&self.task.dir().join(&name), content)
            .map_err(no_backup)
            .map(|()| name)
    }

    /// Adds a note to the present entry.
    pub(crate) fn note(&mut self, note: String) {
        if let Some(entry) = self.present_entry() {
            entry.notes.push(note);
        }
    }

    /// Tells of something in the node's result, however briefly that is shown.
    pub(crate) fn report(&mut self, note: &str) {
        let note = self.task.masks.text(note.as_bytes());
        if !self.record.account.notes.contains(&note) {
            self.record.account.notes.push(note);
        }
    }

    /// Names something that an undo leaves on purpose, because removing it could destroy somebody's
    /// data or work.
    pub(crate) fn report_kept(&mut self, what: &str) {
        self.report(&format!("kept: {what}"));
    }

    pub(crate) fn show_output(&mut self, output: &str) {
        let masked = self.task.masks.text(output.trim_end().as_bytes());
        let end =
            &masked[masked.ceil_char_boundary(masked.len().saturating_sub(KEPT_OUTPUT_BYTES))..];
        if let Some(entry) = self.present_entry() {
            entry.output = if end.len() < masked.len() {
                format!("{CUT_MARK}{end}")
            } else {
                masked
            };
        }
    }

    /// Shows the output of a program that may quote the lines of its files.
    pub(crate) fn show_error_output(&mut self, output: &str) {
        self.show_output(output);
        if let Some(entry) = self.present_entry() {
            entry.output = passwords::hide(&entry.output);
        }
    }

    pub(crate) fn finish_entry(&mut self, acted: &Result<(), Problem>) {
        let state = if acted.is_ok() {
            State::Done
        } else {
            State::Failed
        };
        if let Some(entry) = self.record.account.steps.last_mut() {
            entry.state = state;
        }
    }

    pub(crate) fn end(mut self, outcome: Outcome, problem: Option<Problem>) -> Report {
        let problem = problem.map(|problem| {
            (
                problem.code,
                self.task.masks.text(problem.message.as_bytes()),
            )
        });
        self.record.ended = Some((outcome.name().to_owned(), problem));
        // A guard must not find it unfinished and undo it. If nothing can be written, the record
        // goes instead.
        if self.record.save(self.task.dir()).is_err()
            && self.record.guarded
            && let Ok(folder) = folder(self.task.dir(), &self.record.id())
        {
            // If even this fails, removing the guard's service below still keeps it from the next
            // boot.
            let _ = fs::remove_file(folder.join(FILE));
        }
        if self.record.guarded && guard_service::is_available() {
            guard_service::remove(self.task);
        }
        backups::prune(self.task);
        self.record.report().unwrap_or_default()
    }

    /// Ends with `outcome`, unless something remains that could not be taken back.
    pub(crate) fn end_unless_remains(self, outcome: Outcome, problem: Option<Problem>) -> Report {
        let remains = self.record.account.remains.join("; ");
        if remains.is_empty() {
            return self.end(outcome, problem);
        }
        let problem = Problem::new(ErrorCode::Irreversible, format!("this remains: {remains}"));
        self.end(Outcome::Failed, Some(problem))
    }
}

fn make_folder(task: &Task, record: &Record) -> io::Result<()> {
    private_file::create_dir(&folder(task.dir(), &record.id())?)
}
