//! The lockout guard: a protected change stands only if the node can still open a link.
//!
//! The supervisor waits for that link and undoes the change without it, whatever becomes of the
//! agent. Behind it stands a service, which waits for the change's lock. It gets the lock when
//! the supervisor dies or the machine has rebooted, and then undoes a change that has not ended.

use std::{
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    thread,
    time::Duration,
};

use drover_platform::{current, poll, processes};
use drover_proto::{ErrorCode, time::rough, v1::Problem};

use super::{apply, record, record::Record, run::ChangeRun};
use crate::{
    files,
    masks::Masks,
    task::{AgentChannel, Signals, Task},
    wire::{Settings, Spec},
};

/// The first argument of a binary that is to become a guard. The node's folder, the job and the
/// step follow.
pub(crate) const ARGUMENT: &str = "guard-change";

/// Two nodes on one machine may take part in the same job.
fn name(task: &Task) -> String {
    format!(
        "{}-{}",
        task.id(),
        &files::digest(task.dir().as_os_str().as_bytes())[..8]
    )
}

pub(crate) fn arm(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    if !change.record.guarded || !current::init().can_install_services() {
        return Ok(());
    }
    change.enter_phase("arming the lockout guard")?;
    let task = change.task;
    let program = processes::own_program_file()
        .map_err(|error| Problem::new(ErrorCode::GuardFailed, error))?;

    let argv = [
        program,
        ARGUMENT.to_owned(),
        task.dir().to_string_lossy().into_owned(),
        task.spec.job.clone(),
        task.spec.step.to_string(),
    ];
    let unarmed = |problem| {
        Problem::new(
            ErrorCode::GuardFailed,
            format!("the lockout guard could not be armed, so nothing was done: {problem}"),
        )
    };
    current::init()
        .install_guard(&name(task), &argv)
        .map_err(unarmed)
}

pub(crate) fn disarm(task: &Task, record: &Record) {
    if record.guarded && current::init().can_install_services() {
        current::init().remove_guard(&name(task));
    }
}

pub(crate) fn confirm(change: &mut ChangeRun<'_>) -> Result<(), Problem> {
    if !change.record.guarded {
        return Ok(());
    }
    change.enter_phase("waiting for a new link")?;
    let (task, timeout) = (
        change.task,
        Duration::from_millis(change.record.revert_after_ms),
    );
    task.agent.signal(&|signals| signals.wants_link = true);
    let linked = poll(timeout, || {
        task.agent
            .signals()
            .linked
            .then_some(Ok(()))
            .or_else(|| task.check_cancel().err().map(Err))
    });
    linked.unwrap_or_else(|| {
        Err(Problem::new(
            ErrorCode::LockedOut,
            format!(
                "the node could open no new link to the relay within {}",
                rough(timeout)
            ),
        ))
    })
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

/// The whole life of a guard's process. The init system starts it again if it fails.
pub(crate) fn run_guard() -> io::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(2).collect();
    let [dir, job, step] = arguments
        .try_into()
        .map_err(|_| io::ErrorKind::InvalidInput)?;
    let spec = Spec {
        job: job.to_string_lossy().into_owned(),
        step: step.to_string_lossy().parse().map_err(io::Error::other)?,
        settings: Settings {
            dir: dir.into_vec(),
            package_lock_wait_ms: 600_000,
            ..Settings::default()
        },
        ..Spec::default()
    };
    // The undo must go ahead even if the list of secrets is damaged. Its report reaches the relay
    // only through a supervisor, which masks it.
    let masks = Masks::load(spec.settings.dir()).unwrap_or_default();
    let task = Task::new(spec, masks, Box::new(NoAgent));
    let mut has_waited = false;
    loop {
        let lock = record::lock(&task, false).map_err(io::Error::other)?;
        match ChangeRun::reopen(&task)
            .ok()
            .filter(|change| change.record.ended.is_none())
        {
            None => current::init().remove_guard(&name(&task)),
            // It is started again at the next boot.
            Some(_) if current::init().is_shutting_down() => {}
            // A reboot that the change asked for: the agent gets its time to pick the change up.
            Some(change) if change.record.phase == record::REBOOTING && !has_waited => {
                drop(lock);
                thread::sleep(Duration::from_millis(change.record.revert_after_ms));
                has_waited = true;
                continue;
            }
            Some(change) => drop(apply::settle_interrupted(change)),
        }
        return Ok(());
    }
}
