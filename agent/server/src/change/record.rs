//! What a change writes down before each thing that it does: its phase, its backups, and how to
//! take it back.
//!
//! Each has a folder, `changes/JOB.STEP`, which holds `record.json` and one file for each backup.

use std::{
    collections::BTreeMap,
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use drover_host::private_file;
use drover_ops::change::{Account, ServiceVerb};
use drover_platform::{machine, poll};
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::{rough, unix_ms},
    v1::{AttemptId, Outcome, Problem, Report},
};
use serde::{Deserialize, Serialize};

use super::{
    drift::{FoundDrift, Subject},
    goal::Goal,
    service::ServiceGoal,
};
use crate::{
    files::{PinnedPath, Shape},
    task::Task,
};

const VERSION: u32 = 1;
pub(crate) const FILE: &str = "record.json";
const LOCK_TIMEOUT: Duration = Duration::from_secs(3600);
pub(crate) const REBOOTING: &str = "rebooting";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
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
    /// The plan's commands by the number of their step, also those that were never reached.
    pub commands: BTreeMap<usize, String>,
    /// A command has begun, which may have loaded any file that the change had written.
    pub ran_commands: bool,
    /// The services that ran until a package's scripts restarted them.
    #[serde(rename = "downed")]
    pub broken_services: Vec<String>,
    pub account: Account,
    /// In the order of what they take back.
    pub inverses: Vec<Inverse>,
    /// Something was done that an inverse can take back.
    pub took_effect: bool,
    /// What it touched, and whether drift is to start watching that.
    pub subjects: Vec<(Subject, bool)>,
    /// The contents that it has written whole.
    pub written: Vec<Shape>,
    pub found_drift: FoundDrift,
    /// The jobs that it undoes.
    pub reverts: Vec<String>,
    pub undone: bool,
    /// The outcome's name, and the problem's code and message.
    pub ended: Option<(String, Option<(String, String)>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Inverse {
    /// Its place in the account.
    pub entry: usize,
    #[serde(rename = "way")]
    pub action: UndoAction,
    /// It has been carried out.
    pub spent: bool,
}

/// How one act is taken back.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum UndoAction {
    /// Reaching this goal brings the earlier state back.
    #[serde(rename = "back")]
    Restore(Goal),
    /// This goal is reached again once the files are back, as a reload must be.
    #[serde(rename = "afterwards")]
    Repeat(Goal),
    /// Nothing takes it back, and the text says what remains.
    #[serde(rename = "none")]
    Impossible(String),
}

impl UndoAction {
    pub(crate) fn restoring_service(name: &str, verb: ServiceVerb) -> Self {
        Self::Restore(Goal::Service(ServiceGoal::undoing(name, verb)))
    }

    pub(crate) fn restores_service(&self, name: &str, verb: ServiceVerb) -> bool {
        matches!(self, Self::Restore(Goal::Service(goal)) if goal.name == name && goal.verb == verb)
    }
}

impl Inverse {
    pub(crate) fn new(entry: usize, action: UndoAction) -> Self {
        Self {
            entry,
            action,
            spent: false,
        }
    }
}

pub(crate) fn root(dir: &Path) -> PathBuf {
    dir.join("changes")
}

/// An id is the relay's word, so one that could be a path has no folder.
pub(crate) fn folder(dir: &Path, id: &AttemptId) -> io::Result<PathBuf> {
    Id::Job
        .fits(&id.job)
        .then(|| root(dir).join(id.to_string()))
        .ok_or(io::ErrorKind::InvalidInput.into())
}

/// Two changes never run at once. The lock goes with the process that holds it.
pub(crate) fn lock(task: &Task, may_cancel: bool) -> Result<File, Problem> {
    let root = root(task.dir());
    let opened =
        private_file::create_dir(&root).and_then(|()| private_file::open(&root.join("lock")));
    let file = opened.map_err(no_backup)?;
    let locked = poll(
        if may_cancel {
            LOCK_TIMEOUT
        } else {
            Duration::MAX
        },
        || {
            if file.try_lock().is_ok() {
                return Some(Ok(()));
            }
            task.announce("waiting for another change to end");
            task.check_cancel().err().filter(|_| may_cancel).map(Err)
        },
    );
    let late = || {
        Problem::new(
            ErrorCode::Busy,
            format!(
                "another change has held the node for {}; `drover jobs` shows it",
                rough(LOCK_TIMEOUT)
            ),
        )
    };
    locked.ok_or_else(late)?.map(|()| file)
}

pub(crate) fn no_backup(error: io::Error) -> Problem {
    Problem::new(
        ErrorCode::NoBackup,
        format!("the node cannot keep a backup ({error}), so it went no further; check its disk"),
    )
}

pub(crate) fn last_phase(dir: &Path, id: &AttemptId) -> Option<String> {
    let folder = folder(dir, id)
        .ok()
        .filter(|folder| folder.join(FILE).exists())?;
    Some(Record::read(&folder).map_or_else(|_| "unknown".to_owned(), |record| record.phase))
}

impl Record {
    pub(crate) fn new(id: AttemptId) -> Self {
        Self {
            version: VERSION,
            job: id.job,
            step: id.step,
            began_ms: unix_ms(),
            boot: machine::boot_id(),
            ..Self::default()
        }
    }

    pub(crate) fn id(&self) -> AttemptId {
        AttemptId {
            job: self.job.clone(),
            step: self.step,
        }
    }

    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let record: Self = serde_json::from_slice(&fs::read(folder.join(FILE))?)?;
        if record.version > VERSION {
            Err(io::Error::other("a newer version of Drover wrote it"))
        } else {
            Ok(record)
        }
    }

    pub(crate) fn save(&self, dir: &Path) -> io::Result<()> {
        private_file::write(
            &folder(dir, &self.id())?.join(FILE),
            &serde_json::to_vec(self)?,
        )
    }

    /// Those whose folder's name starts so, newest first.
    pub(crate) fn all(dir: &Path, start: &str) -> Vec<Self> {
        let folders = fs::read_dir(root(dir)).into_iter().flatten().flatten();
        let wanted =
            folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(start));
        let mut records: Vec<Self> = wanted
            .flat_map(|folder| Self::read(&folder.path()))
            .collect();
        records.sort_by_key(|record| std::cmp::Reverse((record.began_ms, record.step)));
        records
    }

    pub(crate) fn has_rebooted(&self) -> bool {
        self.phase == REBOOTING && self.boot != machine::boot_id()
    }

    pub(crate) fn path_inverses(&self) -> impl Iterator<Item = &super::file::PathGoal> {
        self.inverses.iter().filter_map(|inverse| {
            if let UndoAction::Restore(Goal::Path(goal)) = &inverse.action {
                Some(goal)
            } else {
                None
            }
        })
    }

    /// Whether a file that it has changed is yet to be put back.
    pub(crate) fn lacks_a_file(&self) -> bool {
        self.inverses.iter().any(|inverse| {
            !inverse.spent && matches!(inverse.action, UndoAction::Restore(Goal::Path(_)))
        })
    }

    /// Whether the change has stopped this service, so that its undo starts it.
    pub(crate) fn has_stopped(&self, name: &str) -> bool {
        self.inverses
            .iter()
            .any(|inverse| inverse.action.restores_service(name, ServiceVerb::Start))
    }

    /// Whether the undo is to reload or restart this service.
    pub(crate) fn repeats_action_on(&self, name: &str) -> bool {
        self.inverses.iter().any(|inverse| matches!(&inverse.action, UndoAction::Repeat(Goal::Service(goal)) if goal.name == name))
    }

    /// Removes the temporary files that a killed process may have left.
    pub(crate) fn remove_temporary(&self) {
        self.path_inverses()
            .flat_map(|goal| PinnedPath::exactly(&goal.path))
            .for_each(|place| place.remove_temporary());
    }

    pub(crate) fn report(&self) -> Option<Report> {
        let (outcome, problem) = self.ended.as_ref()?;
        let outcome = Outcome::from_name(outcome).unwrap_or(Outcome::Uncertain);
        Some(Report {
            error: problem
                .as_ref()
                .map(|(code, message)| Problem::new(ErrorCode::from_wire(code), message)),
            value: self.account.to_json(),
            phase: if outcome == Outcome::Uncertain {
                self.phase.clone()
            } else {
                String::new()
            },
            ..Report::of(outcome)
        })
    }
}

/// To undo an undo is to have the job before it in place again.
pub(crate) fn mark_undone(task: &Task, job: &str, undone: bool) {
    for record in Record::all(task.dir(), job) {
        record
            .reverts
            .iter()
            .for_each(|earlier| mark_undone(task, earlier, !undone));
        drop(Record { undone, ..record }.save(task.dir()));
    }
}
