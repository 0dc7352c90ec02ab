//! Daemons that were started by hand. systemd knows nothing of one, so it would report success and
//! leave it as it is.

use std::path::Path;

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};

use super::Members;
use crate::system::{
    proc::{self, name_of},
    systemd::{self, Unit},
};

/// What people start by hand stays in one of these, if it is in any service.
const LOGIN_SERVICES: [&str; 9] = [
    "ssh",
    "sshd",
    "getty",
    "serial-getty",
    "console-getty",
    "user",
    "cron",
    "atd",
    "rc-local",
];

pub(super) fn check_none(verb: ServiceVerb, unit: &Unit, members: &Members) -> Result<(), Problem> {
    if matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable) {
        return Ok(());
    }
    for unit in members.units().chain([unit]) {
        // One that only listens may be a second instance. If it is in the way of a start, that
        // fails by itself.
        let stray = if verb == ServiceVerb::Stop {
            find(unit)?
        } else {
            by_pid_file(unit)
        };
        if let Some(pid) = stray {
            let next = if verb == ServiceVerb::Stop {
                ""
            } else {
                ", and then start the unit"
            };
            let why = format!(
                "{}; stop it the way it was started{next}",
                describe(unit, pid)
            );
            return Err(Problem::new(ErrorCode::ServiceRefused, why));
        }
    }
    Ok(())
}

pub(in crate::change) fn describe(unit: &Unit, pid: u32) -> String {
    format!(
        "the daemon of {} runs outside systemd, as process {pid} ({})",
        unit.id(),
        name_of(pid)
    )
}

/// By a PID file, or else a namesake of the unit's daemon that listens on a port.
pub(in crate::change) fn find(unit: &Unit) -> Result<Option<u32>, Problem> {
    match by_pid_file(unit) {
        None if !unit.is_running() => Ok(proc::listeners_named(&unit.daemon_name()?)
            .into_iter()
            .find(|pid| is_unmanaged(*pid, unit))),
        found => Ok(found),
    }
}

/// A unit need not name its daemon's PID file. cron's, for one, is `/run/crond.pid`.
fn by_pid_file(unit: &Unit) -> Option<u32> {
    let stem = unit
        .id()
        .strip_suffix(".service")
        .filter(|_| unit.is_stopped())?;
    let names = [stem.to_owned(), format!("{stem}d")];
    let mut usual = names
        .iter()
        .filter_map(|name| proc::named_in(Path::new(&format!("/run/{name}.pid"))));
    let named = proc::named_in(unit.pid_file());
    named.or_else(|| usual.find(|pid| names.contains(&name_of(*pid)) && is_unmanaged(*pid, unit)))
}

fn is_unmanaged(pid: u32, unit: &Unit) -> bool {
    let Some(service) = systemd::service_of(pid) else {
        return true;
    };
    if service == unit.id() {
        return unit.is_stopped();
    }
    let stem = service.split(['@', '.']).next().unwrap_or_default();
    LOGIN_SERVICES.contains(&stem) || systemd::own_service() == Some(service)
}
