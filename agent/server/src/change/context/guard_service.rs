//! The service that stands behind a protected change. It waits for the change's lock, gets it when
//! the supervisor dies or the machine has rebooted, and then undoes a change that has not ended.

use std::os::unix::ffi::OsStrExt;

use drover_platform::{current, processes};
use drover_proto::{ErrorCode, v1::Problem};

use crate::{files, task::Task};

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

pub(crate) fn is_available() -> bool {
    current::init().can_install_services()
}

pub(crate) fn install(task: &Task) -> Result<(), Problem> {
    let program = processes::own_program_file()
        .map_err(|error| Problem::new(ErrorCode::GuardFailed, error))?;
    let argv = [
        program,
        ARGUMENT.to_owned(),
        task.dir().to_string_lossy().into_owned(),
        task.spec.job.clone(),
        task.spec.step.to_string(),
    ];
    current::init()
        .install_guard(&name(task), &argv)
        .map_err(|problem| {
            let why =
                format!("the lockout guard could not be armed, so nothing was done: {problem}");
            Problem::new(ErrorCode::GuardFailed, why)
        })
}

pub(crate) fn remove(task: &Task) {
    current::init().remove_guard(&name(task));
}
