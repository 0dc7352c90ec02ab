//! What would make an action on a service fail or do nothing, found without trying it.

use std::collections::BTreeSet;

use drover_ops::change::ServiceVerb;
use drover_platform::services::{Service, ServiceKind, ServiceManager};
use drover_proto::{ErrorCode, v1::Problem};

use crate::change::inspect::members::Members;

/// Returns what the preview should add. An undo tries whatever has a chance.
pub(crate) fn check(
    services: &dyn ServiceManager,
    verb: ServiceVerb,
    service: &Service,
    members: &Members,
) -> Result<Vec<String>, Problem> {
    let mut notes = Vec::from_iter(services.check_possible(verb, service)?);
    let name = &service.name;
    let has_only_stopped_members = service.is_one_shot()
        && members.iter().any(|member| member.is_reloaded)
        && !members.services().any(Service::is_running);
    if verb == ServiceVerb::Reload
        && (!service.is_running() || has_only_stopped_members && !members.is_undo)
    {
        let why = format!("{name} is not running, so it cannot reload; start it instead");
        return Err(Problem::new(ErrorCode::ServiceRefused, why));
    }
    if !members.is_undo
        && let Some(other) = service_in_the_way(services, verb, service)?
    {
        let why = format!(
            "{} cannot start {name} while {other} runs; stop that in an earlier step",
            services.name()
        );
        return Err(Problem::new(ErrorCode::ServiceRefused, why));
    }
    if verb == ServiceVerb::Stop {
        for trigger in &service.relations.triggered_by {
            if services.read(trigger)?.is_running() {
                notes.push(format!(
                    "{trigger} will start it again when it is next needed"
                ));
            }
        }
    }
    Ok(notes)
}

/// A socket cannot start while its service runs. A restart would stop the socket and only then find
/// this out, unless it takes the service along.
pub(crate) fn service_in_the_way(
    services: &dyn ServiceManager,
    verb: ServiceVerb,
    socket: &Service,
) -> Result<Option<String>, Problem> {
    if socket.kind != ServiceKind::SharedSocket {
        return Ok(None);
    }
    let relations = &socket.relations;
    let taken_along = match verb {
        ServiceVerb::Start if !socket.is_running() => BTreeSet::new(),
        ServiceVerb::Restart => &relations.required_by | &relations.parts,
        _ => return Ok(None),
    };
    for name in relations.triggers.difference(&taken_along) {
        if services.read(name)?.is_running() {
            return Ok(Some(name.clone()));
        }
    }
    Ok(None)
}

/// A static service is not enabled, and yet it starts with whichever service wants it.
pub(crate) fn check_truly_disabled(service: &Service) -> Result<(), Problem> {
    if service.boot_state == "static"
        && let Some(other) = service.relations.started_by.first()
    {
        let why = format!(
            "{} cannot be disabled, since it starts with {other}; mask it with a command",
            service.name
        );
        return Err(Problem::new(ErrorCode::ServiceUnusable, why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use drover_platform::services::Activity;

    use super::*;
    use crate::fake_services::{FakeServices, names, service};

    #[test]
    fn a_socket_cannot_restart_under_its_service_unless_it_takes_that_along() {
        let services = FakeServices(vec![service("daemon", Activity::Active)]);
        let mut socket = service("socket", Activity::Active);
        socket.kind = ServiceKind::SharedSocket;
        socket.relations.triggers = names(&["daemon"]);
        let in_the_way =
            |verb, socket: &Service| service_in_the_way(&services, verb, socket).unwrap();

        assert_eq!(in_the_way(ServiceVerb::Start, &socket), None);
        assert_eq!(in_the_way(ServiceVerb::Restart, &socket).unwrap(), "daemon");
        socket.relations.required_by = names(&["daemon"]);
        assert_eq!(in_the_way(ServiceVerb::Restart, &socket), None);
    }
}
