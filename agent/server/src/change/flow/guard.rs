//! The lockout guard: a protected change stands only if the node can still open a link.
//!
//! The supervisor waits for that link and undoes the change without it, whatever becomes of the
//! agent. Behind the supervisor stands the [`guard_service`].

use std::time::Duration;

use drover_platform::poll;
use drover_proto::{ErrorCode, time::rough, v1::Problem};

use crate::change::context::{ChangeRun, guard_service};

pub(crate) fn arm(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    if !change.record.guarded || !guard_service::is_available() {
        return Ok(());
    }
    change.enter_phase("arming the lockout guard")?;
    guard_service::install(change.task)
}

/// Fails unless the agent opens a new link in time.
pub(crate) fn confirm(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    if !change.record.guarded {
        return Ok(());
    }
    change.enter_phase("waiting for a new link")?;
    let task = change.task;
    let timeout = Duration::from_millis(change.record.revert_after_ms);
    task.agent.signal(&|signals| signals.wants_link = true);
    let linked = poll(timeout, || {
        if task.agent.signals().linked {
            return Some(Ok(()));
        }
        task.check_cancel().err().map(Err)
    });
    linked.unwrap_or_else(|| {
        let why = format!(
            "the node could open no new link to the relay within {}",
            rough(timeout)
        );
        Err(Problem::new(ErrorCode::LockedOut, why))
    })
}
