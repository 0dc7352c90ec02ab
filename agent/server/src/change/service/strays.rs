//! Daemons that were started by hand. systemd knows nothing of one, so it would report success and leave it as it is.

use drover_proto::{change::ServiceVerb, v1::Problem};

use super::Members;
use crate::system::{
    proc::{listeners_named, name_of},
    systemd::{self, Unit},
};

pub(super) fn check_none(verb: ServiceVerb, unit: &Unit, members: &Members) -> Result<(), Problem> {
    if matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable) {
        return Ok(());
    }
    for unit in members.units().chain([unit]) {
        let stray = match unit.stray_process() {
            // A namesake may be a second instance. If it is in the way of a start, that fails by itself.
            None if verb == ServiceVerb::Stop && !unit.is_running() => namesake(unit)?,
            named_in_pid_file => named_in_pid_file,
        };
        if let Some(pid) = stray {
            let next = if verb == ServiceVerb::Stop { "" } else { ", and then start the unit" };
            let why = format!(
                "the daemon of {} runs outside systemd, as process {pid} ({}); stop it the way it was started{next}",
                unit.id(),
                name_of(pid)
            );
            return Err(Problem::new("service_refused", why));
        }
    }
    Ok(())
}

/// A process that serves under the name of the unit's daemon, and is the daemon of no service.
fn namesake(unit: &Unit) -> Result<Option<u32>, Problem> {
    for pid in listeners_named(&unit.daemon_name()?) {
        let service = systemd::service_of(pid).map(|name| Unit::read(&name)).transpose()?;
        let is_managed = service.is_some_and(|service| {
            service.id() == unit.id() && !unit.is_stopped()
                || service.main_pid().is_some_and(|main| name_of(main) == name_of(pid))
        });
        if !is_managed {
            return Ok(Some(pid));
        }
    }
    Ok(None)
}
