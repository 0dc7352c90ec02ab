//! What a change writes down before each thing that it does: its phase, its backups, and how to take it back.
//!
//! Each has a folder, `changes/JOB.STEP`, which holds `record.json` and one file for each backup.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use drover_proto::{
    change::{Account, State},
    ids::Id,
    private_file,
    time::{rough, unix_ms},
    v1::{AttemptId, Outcome, Problem, Report},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{drift::Subject, goal::Goal, guard};
use crate::{
    files::{self, Place},
    system::systemd,
    task::{Task, poll},
};

const VERSION: u32 = 1;
const FILE: &str = "record.json";
const MAX_RECORDS: usize = 1000;
const LOCK_PATIENCE: Duration = Duration::from_secs(3600);
const KEPT_OUTPUT_BYTES: usize = 8 << 10;
const MAX_PHASE_CHARS: usize = 200;
pub(super) const REBOOTING: &str = "rebooting";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub version: u32,
    pub job: String,
    pub step: u32,
    pub began_ms: u64,
    pub boot: String,
    pub phase: String,
    pub guarded: bool,
    pub revert_after_ms: u64,
    /// The number of its entry, and the command.
    pub check: Option<(usize, String)>,
    pub account: Account,
    /// In the order of what they take back.
    pub inverses: Vec<Inverse>,
    /// Something was done that an inverse can take back.
    pub took_effect: bool,
    /// What it touched, and whether drift is to start watching that.
    pub subjects: Vec<(Subject, bool)>,
    /// The jobs that it undoes.
    pub reverts: Vec<String>,
    pub undone: bool,
    /// The outcome's name, and the problem's code and message.
    pub ended: Option<(String, Option<(String, String)>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Inverse {
    /// Its place in the account.
    pub entry: usize,
    pub way: Way,
    /// It has been carried out.
    pub spent: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Way {
    Back(Goal),
    /// Such as a reload, which undoes itself only once the files are back.
    Afterwards(Goal),
    /// There is none, and this remains.
    None(String),
}

fn root(dir: &Path) -> PathBuf {
    dir.join("changes")
}

/// An id is the relay's word, so one that could be a path has no folder.
fn folder(dir: &Path, id: &AttemptId) -> io::Result<PathBuf> {
    Id::Job.fits(&id.job).then(|| root(dir).join(id.to_string())).ok_or(io::ErrorKind::InvalidInput.into())
}

/// Two changes never run at once. The lock goes with the process that holds it.
pub(super) fn lock(task: &Task, may_cancel: bool) -> Result<File, Problem> {
    let root = root(task.dir());
    let opened = private_file::create_dir(&root).and_then(|()| private_file::open(&root.join("lock")));
    let file = opened.map_err(no_backup)?;
    let locked = poll(if may_cancel { LOCK_PATIENCE } else { Duration::MAX }, || {
        if file.try_lock().is_ok() {
            return Some(Ok(()));
        }
        task.announce("waiting for another change to end");
        task.check_cancel().err().filter(|_| may_cancel).map(Err)
    });
    let late = || {
        Problem::new(
            "busy",
            format!("another change has held the node for {}; `drover jobs` shows it", rough(LOCK_PATIENCE)),
        )
    };
    locked.ok_or_else(late)?.map(|()| file)
}

fn no_backup(error: io::Error) -> Problem {
    Problem::new("no_backup", format!("the node cannot keep a backup ({error}), so it went no further; check its disk"))
}

pub(crate) fn last_phase(dir: &Path, id: &AttemptId) -> Option<String> {
    let folder = folder(dir, id).ok().filter(|folder| folder.join(FILE).exists())?;
    Some(Record::read(&folder).map_or_else(|_| "unknown".to_owned(), |record| record.phase))
}

impl Record {
    pub(super) fn new(id: AttemptId) -> Self {
        Self {
            version: VERSION,
            job: id.job,
            step: id.step,
            began_ms: unix_ms(),
            boot: systemd::boot_id(),
            ..Self::default()
        }
    }

    pub(super) fn id(&self) -> AttemptId {
        AttemptId { job: self.job.clone(), step: self.step }
    }

    fn read(folder: &Path) -> io::Result<Self> {
        let record: Self = serde_json::from_slice(&fs::read(folder.join(FILE))?)?;
        if record.version > VERSION { Err(io::Error::other("a newer version of Drover wrote it")) } else { Ok(record) }
    }

    pub(super) fn save(&self, dir: &Path) -> io::Result<()> {
        private_file::write(&folder(dir, &self.id())?.join(FILE), &serde_json::to_vec(self)?)
    }

    /// Those whose folder's name starts so, newest first.
    pub(super) fn all(dir: &Path, start: &str) -> Vec<Self> {
        let folders = fs::read_dir(root(dir)).into_iter().flatten().flatten();
        let wanted = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(start));
        let mut records: Vec<Self> = wanted.flat_map(|folder| Self::read(&folder.path())).collect();
        records.sort_by_key(|record| std::cmp::Reverse((record.began_ms, record.step)));
        records
    }

    pub(super) fn has_rebooted(&self) -> bool {
        self.phase == REBOOTING && self.boot != systemd::boot_id()
    }

    pub(super) fn path_inverses(&self) -> impl Iterator<Item = &super::file::PathGoal> {
        self.inverses
            .iter()
            .filter_map(|inverse| if let Way::Back(Goal::Path(goal)) = &inverse.way { Some(goal) } else { None })
    }

    /// Removes the temporary files that a killed process may have left.
    pub(super) fn tidy(&self) {
        self.path_inverses().flat_map(|goal| Place::exactly(&goal.path)).for_each(|place| place.tidy());
    }

    pub(super) fn report(&self) -> Option<Report> {
        let (outcome, problem) = self.ended.as_ref()?;
        let outcome = Outcome::from_name(outcome).unwrap_or(Outcome::Uncertain);
        Some(Report {
            error: problem.as_ref().map(|(code, message)| Problem::new(code, message)),
            value: self.account.to_json(),
            phase: if outcome == Outcome::Uncertain { self.phase.clone() } else { String::new() },
            ..Report::of(outcome)
        })
    }
}

pub(super) fn mark_undone(task: &Task, job: &str) {
    Record::all(task.dir(), job)
        .into_iter()
        .for_each(|record| drop(Record { undone: true, ..record }.save(task.dir())));
}

/// A change under way.
pub(super) struct Doing<'a> {
    pub task: &'a Task,
    pub record: Record,
    /// An undo needs no undo, and goes on even if nothing can be written down.
    pub undoing: bool,
}

impl<'a> Doing<'a> {
    pub(super) fn begin(task: &'a Task, record: Record) -> Result<Self, Problem> {
        let record = Record { phase: "starting".to_owned(), ..record };
        let made = folder(task.dir(), &record.id()).and_then(|folder| private_file::create_dir(&folder));
        made.and_then(|()| record.save(task.dir()))
            .and_then(|()| File::open(root(task.dir()))?.sync_all())
            .map_err(no_backup)?;
        Ok(Self { task, record, undoing: false })
    }

    /// An undo goes ahead even if the disk has no room for its record.
    pub(super) fn begin_undo(task: &'a Task, record: Record) -> Self {
        drop(folder(task.dir(), &record.id()).map(|folder| private_file::create_dir(&folder)));
        Self { task, record, undoing: true }
    }

    pub(super) fn reopen(task: &'a Task) -> Result<Self, Problem> {
        let record = folder(task.dir(), &task.id()).and_then(|folder| Record::read(&folder));
        let record = record.map_err(|error| files::trouble("read the change's record in", task.dir(), error))?;
        Ok(Self { task, record, undoing: false })
    }

    /// Writes down all that is known so far. Call it before doing what `phase` says.
    pub(super) fn enter(&mut self, phase: &str) -> Result<(), Problem> {
        let prefix = if self.undoing { "undoing: " } else { "" };
        self.record.phase =
            prefix.chars().chain(phase.lines().next().unwrap_or_default().chars()).take(MAX_PHASE_CHARS).collect();
        match self.record.save(self.task.dir()) {
            Err(error) if !self.undoing => return Err(no_backup(error)),
            _ => self.task.announce(&self.record.phase),
        }
        Ok(())
    }

    /// Says how to take back what the present entry is about to do.
    pub(super) fn prepare(&mut self, way: Way) {
        if !self.undoing {
            self.record.inverses.push(Inverse {
                entry: self.record.account.steps.len().saturating_sub(1),
                way,
                spent: false,
            });
        }
    }

    /// The present entry has turned out to do nothing.
    pub(super) fn unprepare(&mut self) {
        let (entry, undoing) = (self.record.account.steps.len().saturating_sub(1), self.undoing);
        self.record.inverses.retain(|inverse| undoing || inverse.entry != entry);
    }

    pub(super) fn took_effect(&mut self) {
        self.record.took_effect |= !self.undoing;
    }

    /// Returns where the copy is, within the node's folder.
    pub(super) fn back_up(&self, content: &[u8]) -> Result<PathBuf, Problem> {
        let name =
            folder(Path::new(""), &self.record.id()).map_err(no_backup)?.join(self.record.inverses.len().to_string());
        private_file::write(&self.task.dir().join(&name), content).map_err(no_backup).map(|()| name)
    }

    pub(super) fn note(&mut self, note: String) {
        self.record
            .account
            .steps
            .last_mut()
            .filter(|_| !self.undoing)
            .into_iter()
            .for_each(|entry| entry.notes.push(note.clone()));
    }

    pub(super) fn show_output(&mut self, output: &str) {
        let masked = self.task.masks.text(output.trim_end().as_bytes());
        let end = &masked[masked.ceil_char_boundary(masked.len().saturating_sub(KEPT_OUTPUT_BYTES))..];
        if let Some(entry) = self.record.account.steps.last_mut().filter(|_| !self.undoing) {
            entry.output = if end.len() < masked.len() { format!("…{end}") } else { masked };
        }
    }

    pub(super) fn settle_entry(&mut self, acted: &Result<(), Problem>) {
        let state = if acted.is_ok() { State::Done } else { State::Failed };
        self.record.account.steps.last_mut().into_iter().for_each(|entry| entry.state = state);
    }

    pub(super) fn end(mut self, outcome: Outcome, problem: Option<Problem>) -> Report {
        let problem = problem.map(|problem| (problem.code, self.task.masks.text(problem.message.as_bytes())));
        self.record.ended = Some((outcome.name().to_owned(), problem));
        // A guard must not find it unfinished and undo it. If nothing can be written, the record goes instead.
        if self.record.save(self.task.dir()).is_err() && self.record.guarded {
            drop(folder(self.task.dir(), &self.record.id()).map(|folder| fs::remove_file(folder.join(FILE))));
        }
        guard::disarm(self.task, &self.record);
        prune(self.task);
        self.record.report().unwrap_or_default()
    }
}

/// Lets the oldest records go, but never the present job's, nor one that has not ended.
fn prune(task: &Task) {
    let measure = |folder: fs::DirEntry| {
        let files = fs::read_dir(folder.path()).ok()?.flatten().flat_map(|file| file.metadata());
        Some((folder.metadata().ok()?.modified().ok()?, files.map(|file| file.len()).sum::<u64>(), folder))
    };
    let mut folders: Vec<_> =
        fs::read_dir(root(task.dir())).into_iter().flatten().flatten().filter_map(measure).collect();
    folders.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
    let (settings, mut total) = (&task.spec.settings, 0);
    for (count, (modified, bytes, folder)) in folders.into_iter().enumerate() {
        total += bytes;
        let is_old = modified.elapsed().is_ok_and(|age| age > Duration::from_millis(settings.keep_backups_ms));
        // A guard's own task has no settings.
        if settings.keep_backups_ms > 0
            && (is_old || total > settings.keep_backups_bytes || count >= MAX_RECORDS)
            && !folder.file_name().to_string_lossy().starts_with(&task.spec.job)
            && !Record::read(&folder.path()).is_ok_and(|record| record.ended.is_none())
        {
            drop(fs::remove_dir_all(folder.path()));
        }
    }
}

/// What `restore` can choose from, newest first.
pub(crate) fn backups(task: &Task, path: Option<&str>) -> Result<Value, Problem> {
    let places =
        path.map(|path| [true, false].map(|follow| Place::resolve(path.as_ref(), follow).map(|place| place.path).ok()));
    let mut rows = Vec::new();
    for record in Record::all(task.dir(), "").iter().filter(|record| !record.undone) {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(record.began_ms)).to_string();
        for goal in record
            .path_inverses()
            .filter(|goal| places.as_ref().is_none_or(|places| places.contains(&Some(goal.path.clone()))))
        {
            let size = goal
                .backup
                .as_ref()
                .and_then(|backup| fs::metadata(task.dir().join(backup)).ok())
                .map(|file| file.len());
            rows.push(json!({"path": goal.path.to_string_lossy(), "job": record.job, "time": time, "was": goal.want.shape.noun(), "size_bytes": size}));
        }
    }
    Ok(json!({"backups": rows}))
}
