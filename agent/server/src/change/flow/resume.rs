//! Picks up a change whose supervisor is gone, in a new supervisor or in the lockout guard's own
//! process.

use std::{io, os::unix::ffi::OsStringExt, thread, time::Duration};

use drover_ops::change::State;
use drover_platform::current;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};

use super::{apply, undo};
use crate::{
    change::{
        context::{ChangeRun, guard_service},
        record,
        record::REBOOTING,
    },
    masks::Masks,
    task::{AgentChannel, Signals, Task, report_untouched},
    wire::{Settings, Spec},
};

/// A guard is not told the agent's settings, so it has a limit of its own.
const GUARD_PACKAGE_LOCK_WAIT_MS: u64 = 600_000;

/// Returns `None` if the change still has no outcome, as while the machine shuts down.
pub(crate) fn resume(task: &Task) -> Option<Report> {
    let found = record::lock(task, false).and_then(|lock| Ok((lock, ChangeRun::reopen(task)?)));
    let (_lock, mut change) = match found {
        Ok(found) => found,
        Err(problem) => {
            return Some(Report {
                outcome: Outcome::Uncertain.into(),
                phase: "unknown".to_owned(),
                ..report_untouched(problem)
            });
        }
    };
    if let Some(report) = change.record.report() {
        return Some(report);
    }
    if change.record.has_rebooted() {
        change.finish_entry(&Ok(()));
        return apply::conclude(change);
    }
    if change.record.phase == REBOOTING {
        return apply::await_reboot(change);
    }
    if current::init().is_shutting_down() {
        return None;
    }
    Some(settle_interrupted(change))
}

/// What is guarded is undone. Anything else may be half done in ways that only a person can judge.
fn settle_interrupted(mut change: ChangeRun<'_>) -> Report {
    change.record.remove_temporary();
    if let Some(entry) = change
        .record
        .account
        .steps
        .last_mut()
        .filter(|entry| entry.state == State::Planned)
    {
        entry.state = State::Interrupted;
    }
    let phase = change.record.phase.clone();
    if change.record.guarded {
        let why = format!("the change was interrupted while {phase}, and so never confirmed");
        return undo::undo_because(change, Problem::new(ErrorCode::Unconfirmed, why));
    }
    let why = format!(
        "the change was interrupted; look at the node, or take it back with `drover job {} --undo`",
        change.record.job
    );
    change.end(
        Outcome::Uncertain,
        Some(Problem::new(ErrorCode::Interrupted, why)),
    )
}

/// A guard has no agent to talk to.
struct NoAgent;

impl AgentChannel for NoAgent {
    fn signals(&self) -> Signals {
        Signals::default()
    }

    fn signal(&self, _change: &dyn Fn(&mut Signals)) {}

    fn print(&self, _bytes: &[u8]) {}
}

/// This is the whole life of a guard's process. The init system starts it again if it fails.
pub(crate) fn run_guard() -> io::Result<()> {
    let task = guard_task()?;
    let mut has_waited = false;
    loop {
        let lock = record::lock(&task, false).map_err(io::Error::other)?;
        match ChangeRun::reopen(&task)
            .ok()
            .filter(|change| change.record.ended.is_none())
        {
            None => guard_service::remove(&task),
            // It is started again at the next boot.
            Some(_) if current::init().is_shutting_down() => {}
            // The change asked for this reboot, so the agent gets its time to pick the change up.
            Some(change) if change.record.phase == REBOOTING && !has_waited => {
                drop(lock);
                thread::sleep(Duration::from_millis(change.record.revert_after_ms));
                has_waited = true;
                continue;
            }
            // The report is in the record, where the agent finds it.
            Some(change) => {
                settle_interrupted(change);
            }
        }
        return Ok(());
    }
}

/// Reads the arguments that [`guard_service::install`] has given the guard.
fn guard_task() -> io::Result<Task> {
    let arguments: Vec<_> = std::env::args_os().skip(2).collect();
    let [dir, job, step] = arguments
        .try_into()
        .map_err(|_| io::ErrorKind::InvalidInput)?;
    let spec = Spec {
        job: job.to_string_lossy().into_owned(),
        step: step.to_string_lossy().parse().map_err(io::Error::other)?,
        settings: Settings {
            dir: dir.into_vec(),
            package_lock_wait_ms: GUARD_PACKAGE_LOCK_WAIT_MS,
            ..Settings::default()
        },
        ..Spec::default()
    };
    // The undo must go ahead even if the list of secrets is damaged. Its report reaches the relay
    // only through a supervisor, which masks it.
    let masks = Masks::load(spec.settings.dir()).unwrap_or_default();
    Ok(Task::new(spec, masks, Box::new(NoAgent)))
}
