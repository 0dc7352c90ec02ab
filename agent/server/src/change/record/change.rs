//! The record of one change: its phase, its backups, and how to take it back.
//!
//! Each has a folder, `changes/JOB.STEP`, which holds `record.json` and one file for each backup.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use drover_host::private_file;
use drover_ops::change::{ChangeReport, ServiceVerb};
use drover_platform::machine;
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::unix_ms,
    v1::{AttemptId, Outcome, Problem, Report},
};
use serde::{Deserialize, Serialize};

use super::{
    baseline::{FoundDrift, Subject},
    goals::StoredGoal,
    inverse::{Inverse, UndoAction},
    path_goal::PathGoal,
};
use crate::{
    files::{PinnedPath, Shape},
    task::Task,
};

const VERSION: u32 = 1;
pub(crate) const FILE: &str = "record.json";
pub(crate) const REBOOTING: &str = "rebooting";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub version: u32,
    pub job: String,
    pub step: u32,
    pub began_ms: u64,
    /// The boot in which it began.
    pub boot: String,
    pub phase: String,
    /// It is protected, so the lockout guard watches it.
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
    /// What its report shows.
    pub account: ChangeReport,
    /// These are in the order of what they take back.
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

pub(crate) fn root(dir: &Path) -> PathBuf {
    dir.join("changes")
}

/// An id is the relay's word, so one that could be a path has no folder.
pub(crate) fn folder(dir: &Path, id: &AttemptId) -> io::Result<PathBuf> {
    if !Id::Job.fits(&id.job) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok(root(dir).join(id.to_string()))
}

pub(crate) fn no_backup(error: io::Error) -> Problem {
    Problem::new(
        ErrorCode::NoBackup,
        format!("the node cannot keep a backup ({error}), so it went no further; check its disk"),
    )
}

/// Returns `None` if the attempt has no record, and so has changed nothing.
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

    /// Reads those whose folder's name starts so, newest first. One that cannot be read is of no
    /// use to an undo, and is left out.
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

    pub(crate) fn path_inverses(&self) -> impl Iterator<Item = &PathGoal> {
        self.inverses.iter().filter_map(|inverse| {
            if let UndoAction::Restore(StoredGoal::Path(goal)) = &inverse.action {
                Some(goal)
            } else {
                None
            }
        })
    }

    /// Whether a file that it has changed is yet to be put back.
    pub(crate) fn lacks_a_file(&self) -> bool {
        self.inverses.iter().any(|inverse| {
            !inverse.spent && matches!(inverse.action, UndoAction::Restore(StoredGoal::Path(_)))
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
        self.inverses.iter().any(|inverse| match &inverse.action {
            UndoAction::Repeat(StoredGoal::Service(goal)) => goal.name == name,
            _ => false,
        })
    }

    /// Removes the temporary files that a killed process may have left.
    pub(crate) fn remove_temporary(&self) {
        for goal in self.path_inverses() {
            if let Ok(place) = PinnedPath::exactly(&goal.path) {
                place.remove_temporary();
            }
        }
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
    for mut record in Record::all(task.dir(), job) {
        for earlier in &record.reverts {
            mark_undone(task, earlier, !undone);
        }
        record.undone = undone;
        // The undo has happened whether or not the disk takes this. A later one checks each inverse
        // against the node.
        let _ = record.save(task.dir());
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_stored_record_is_read_and_written_under_the_same_names() {
        let stored: serde_json::Value = include_str!("record-v1.json").parse().unwrap();
        let record: Record = serde_json::from_value(stored.clone()).unwrap();
        let written = serde_json::to_value(&record).unwrap();
        for (name, value) in stored.as_object().unwrap() {
            assert_eq!(written[name], *value, "{name}");
        }
    }
}
