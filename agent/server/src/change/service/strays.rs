//! Daemons that were started by hand. systemd knows nothing of one, so it would report success and leave it as it is.

use std::path::Path;

use drover_proto::{change::ServiceVerb, v1::Problem};

use super::Members;
use crate::system::{
    proc::{self, name_of},
    systemd::{self, Unit},
};

/// What people start by hand stays in one of these, if it is in any service.
const LOGIN_SERVICES: [&str; 9] =
    ["ssh", "sshd", "getty", "serial-getty", "console-getty", "user", "cron", "atd", "rc-local"];

pub(super) fn check_none(verb: ServiceVerb, unit: &Unit, members: &Members) -> Result<(), Problem> {
    if matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable) {
        return Ok(());
    }
    for unit in members.units().chain([unit]) {
        // A namesake may be a second instance. If it is in the way of a start, that fails by itself.
        let stray = if verb == ServiceVerb::Stop { find(unit)? } else { unit.stray_process() };
        if let Some(pid) = stray {
            let next = if verb == ServiceVerb::Stop { "" } else { ", and then start the unit" };
            let why = format!("{}; stop it the way it was started{next}", describe(unit, pid));
            return Err(Problem::new("service_refused", why));
        }
    }
    Ok(())
}

pub(in crate::change) fn describe(unit: &Unit, pid: u32) -> String {
    format!("the daemon of {} runs outside systemd, as process {pid} ({})", unit.id(), name_of(pid))
}

/// By the unit's PID file, or else a namesake of its daemon that listens on a port or has a PID file in the usual place.
pub(in crate::change) fn find(unit: &Unit) -> Result<Option<u32>, Problem> {
    if unit.is_running() {
        return Ok(None);
    }
    let name = unit.daemon_name()?;
    let in_files =
        [format!("/run/{name}.pid"), format!("/run/{name}d.pid")].map(|file| proc::named_in(Path::new(&file)));
    let mut namesakes =
        in_files.into_iter().flatten().filter(|pid| name_of(*pid) == name).chain(proc::listeners_named(&name));
    Ok(unit.stray_process().or_else(|| namesakes.find(|pid| is_unmanaged(*pid, unit))))
}

fn is_unmanaged(pid: u32, unit: &Unit) -> bool {
    let Some(service) = systemd::service_of(pid) else { return true };
    if service == unit.id() {
        return unit.is_stopped();
    }
    let stem = service.split(['@', '.']).next().unwrap_or_default();
    LOGIN_SERVICES.contains(&stem) || systemd::own_service() == Some(service)
}
