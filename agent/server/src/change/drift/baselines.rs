//! The files in `baselines/`, one for each subject, and what they tell.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use drover_host::private_file;
use drover_proto::{ErrorCode, v1::Problem};
use serde::Deserialize;

use super::observe::Observer;
use crate::{
    change::{
        inspect::owners,
        record::{Baseline, Condition, Subject},
    },
    files,
    files::{Shape, Stamp},
    task::Task,
};

const NEWER: &str = "was written by a newer version of Drover; upgrade this agent";
const DAMAGED: &str = "is damaged; delete it on the node, and the one thing that it describes is \
                       no longer watched for drift";

pub(crate) fn folder(task: &Task) -> PathBuf {
    task.dir().join("baselines")
}

fn file_of(task: &Task, subject: &Subject) -> PathBuf {
    folder(task).join(files::digest(
        format!("{} {subject}", subject.kind()).as_bytes(),
    ))
}

pub(crate) fn is_watched(task: &Task, subject: &Subject) -> bool {
    file_of(task, subject).exists()
}

pub(crate) fn save(task: &Task, baseline: &Baseline) -> io::Result<()> {
    let path = file_of(task, &baseline.subject);
    if fs::read(&path).is_ok_and(|stored| is_newer(&stored)) {
        return Err(io::Error::other(format!("{} {NEWER}", path.display())));
    }
    private_file::write(&path, &serde_json::to_vec(baseline)?)
}

/// Only the version is read, since a newer format may differ in all else.
fn is_newer(stored: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    serde_json::from_slice::<Versioned>(stored).is_ok_and(|found| found.version > Baseline::VERSION)
}

fn parse(stored: &[u8]) -> io::Result<Baseline> {
    if is_newer(stored) {
        return Err(io::Error::other(NEWER));
    }
    let mut baseline: Baseline = serde_json::from_slice(stored)?;
    if let Condition::Path(stamp) = &mut baseline.condition {
        owners::renumber(stamp, &baseline.owner);
    }
    Ok(baseline)
}

/// Reads every baseline, in the order of their subjects.
pub(crate) fn all(task: &Task) -> Result<Vec<Baseline>, Problem> {
    let Ok(entries) = fs::read_dir(folder(task)) else {
        return Ok(Vec::new());
    };
    let mut baselines = Vec::new();
    for entry in entries.flatten() {
        // A name with a dot is one that is being written.
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        let path = entry.path();
        let stored = fs::read(&path).map_err(|error| files::io_problem("read", &path, error))?;
        let Ok(baseline) = parse(&stored) else {
            let why = if is_newer(&stored) { NEWER } else { DAMAGED };
            return Err(Problem::new(
                ErrorCode::BadHome,
                format!("{} {why}", path.display()),
            ));
        };
        baselines.push(baseline);
    }
    baselines.sort_by(|a, b| a.subject.cmp(&b.subject));
    Ok(baselines)
}

/// Returns `None` if the subject is not watched. A damaged baseline counts as none, so that a
/// change can replace it, and [`all`] reports it until then.
pub(crate) fn of(task: &Task, subject: &Subject) -> Option<Baseline> {
    parse(&fs::read(file_of(task, subject)).ok()?).ok()
}

/// Whether a path is watched, and is not as the last change left it.
pub(crate) fn differs(task: &Task, path: &Path, now: &Stamp) -> bool {
    of(task, &Subject::Path(path.to_owned()))
        .is_some_and(|was| matches!(was.condition, Condition::Path(stamp) if stamp != *now))
}

/// Whether a file holds just what a change wrote there whole.
pub(crate) fn is_as_written(task: &Task, path: &Path, now: &Stamp) -> bool {
    let was = of(task, &Subject::Path(path.to_owned())).filter(|was| was.is_written);
    matches!(was, Some(Baseline { condition: Condition::Path(was), .. }) if was.shape == now.shape)
}

/// Whether the last change left a secret in the file. Somebody may have put another in its place,
/// which no mask knows.
pub(crate) fn was_left_secret(task: &Task, subject: &Subject) -> bool {
    of(task, subject).is_some_and(|was| was.is_secret)
}

/// Whether a path is just as `job` left it when it ended.
pub(crate) fn is_as_left_by(task: &Task, job: &str, subject: &Subject) -> bool {
    of(task, subject).is_some_and(|was| {
        was.job == job && was.condition == Observer::new(task).observe(subject).condition
    })
}

/// Whether `job` was the last to change a subject, and somebody has altered that since.
pub(crate) fn has_drifted_from(task: &Task, job: &str, subject: &Subject) -> bool {
    of(task, subject).is_some_and(|was| was.job == job) && !is_as_left_by(task, job, subject)
}

/// Lists the watched services that are as a change left them.
pub(crate) fn undrifted_services(task: &Task) -> Vec<Subject> {
    // A damaged baseline must not fail a change. Drift then shows whatever the change does to
    // services.
    let Ok(watched) = all(task) else {
        return Vec::new();
    };
    let observer = Observer::new(task);
    watched
        .into_iter()
        .filter(|was| matches!(was.subject, Subject::Service(_)))
        .filter(|was| observer.observe(&was.subject).condition == was.condition)
        .map(|was| was.subject)
        .collect()
}

/// Whether a job other than this one has asked for the package to be installed.
pub(crate) fn is_wanted_apart_from(task: &Task, package: &str, job: &str) -> bool {
    of(task, &Subject::Package(package.to_owned())).is_some_and(|was| {
        was.job != job && was.condition == Condition::Package { installed: true }
    })
}

/// Lists each watched link that is still as a change left it, with that change's job.
pub(crate) fn links(task: &Task) -> Result<Vec<(PathBuf, String)>, Problem> {
    let link_of = |was: Baseline| match (was.subject, was.condition) {
        (
            Subject::Path(path),
            Condition::Path(Stamp {
                shape: Shape::Link { target },
                ..
            }),
        ) => fs::read_link(&path)
            .is_ok_and(|now| now == target)
            .then_some((path, was.job)),
        _ => None,
    };
    Ok(all(task)?.into_iter().filter_map(link_of).collect())
}

/// The baseline from before an acceptance can come back only if no later change has taken another.
pub(crate) fn check_last_changed_by(
    task: &Task,
    subject: &Subject,
    job: &str,
) -> Result<(), Problem> {
    match of(task, subject).filter(|was| was.job != job) {
        Some(was) => Err(Problem::new(
            ErrorCode::ChangedSince,
            format!("{} has changed it since, so that stays normal", was.job),
        )),
        None => Ok(()),
    }
}
