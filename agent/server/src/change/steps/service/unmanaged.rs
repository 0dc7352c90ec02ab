//! Daemons that were started by hand. The service manager knows nothing of one, so it would report
//! success and leave it as it is.

use std::path::Path;

use drover_ops::change::ServiceVerb;
use drover_platform::{
    processes,
    services::{Service, ServiceManager},
};
use drover_proto::{ErrorCode, v1::Problem};

use crate::change::inspect::members::Members;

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

pub(crate) fn check_none(
    services: &dyn ServiceManager,
    verb: ServiceVerb,
    group: &Service,
    members: &Members,
) -> Result<(), Problem> {
    if matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable) {
        return Ok(());
    }
    for service in members.services().chain([group]) {
        // One that only listens may be a second instance. If it is in the way of a start, that
        // fails by itself.
        let daemon = if verb == ServiceVerb::Stop {
            find(services, service)?
        } else {
            by_pid_file(services, service)
        };
        if let Some(pid) = daemon {
            let next = if verb == ServiceVerb::Stop {
                ""
            } else {
                ", and then start the unit"
            };
            let why = format!(
                "{}; stop it the way it was started{next}",
                describe(services, service, pid)
            );
            return Err(Problem::new(ErrorCode::ServiceRefused, why));
        }
    }
    Ok(())
}

pub(crate) fn describe(services: &dyn ServiceManager, service: &Service, pid: u32) -> String {
    format!(
        "the daemon of {} runs outside {}, as process {pid} ({})",
        service.name,
        services.name(),
        processes::name_of(pid)
    )
}

/// Finds one by a PID file, or else as a namesake of the service's daemon that listens on a port.
pub(crate) fn find(
    services: &dyn ServiceManager,
    service: &Service,
) -> Result<Option<u32>, Problem> {
    let named = by_pid_file(services, service);
    if named.is_some() || service.is_running() {
        return Ok(named);
    }
    let listeners = processes::listeners_named(&services.daemon_name(service)?);
    Ok(listeners
        .into_iter()
        .find(|pid| is_unmanaged(services, *pid, service)))
}

/// A service need not name its daemon's PID file. cron's, for one, is `/run/crond.pid`.
fn by_pid_file(services: &dyn ServiceManager, service: &Service) -> Option<u32> {
    if !service.is_stopped() {
        return None;
    }
    let stem = service.name.strip_suffix(".service")?;
    if let Some(pid) = service.pid_file.as_deref().and_then(processes::named_in) {
        return Some(pid);
    }
    let names = [stem.to_owned(), format!("{stem}d")];
    names
        .iter()
        .filter_map(|name| processes::named_in(Path::new(&format!("/run/{name}.pid"))))
        .find(|pid| {
            names.contains(&processes::name_of(*pid)) && is_unmanaged(services, *pid, service)
        })
}

fn is_unmanaged(services: &dyn ServiceManager, pid: u32, service: &Service) -> bool {
    let Some(owner) = services.owner_of(pid) else {
        return true;
    };
    if owner == service.name {
        return service.is_stopped();
    }
    let stem = owner.split(['@', '.']).next().unwrap_or_default();
    LOGIN_SERVICES.contains(&stem) || services.owner_of(std::process::id()) == Some(owner)
}
