//! Waits until a service and its members are in the asked state, and sees that a start lasts.

use std::time::Duration;

use drover_ops::change::ServiceVerb;
use drover_platform::{
    poll,
    program::DEFAULT_TIMEOUT,
    services::{Service, ServiceManager},
};

use crate::change::inspect::members::Members;

/// A service that is going to fail at once has done so by then.
pub(crate) const CRASH_WINDOW: Duration = Duration::from_millis(1500);

#[derive(Debug, PartialEq)]
pub(crate) struct ServiceFailure {
    pub service: String,
    /// This is empty if the service's state says it all.
    pub detail: String,
}

impl ServiceFailure {
    pub(crate) fn of(service: &str, detail: &str) -> Self {
        Self {
            service: service.to_owned(),
            detail: detail.to_owned(),
        }
    }
}

pub(crate) fn is_reached(verb: ServiceVerb, service: &Service) -> bool {
    match verb {
        ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload => service.is_running(),
        ServiceVerb::Stop => service.is_stopped(),
        ServiceVerb::Enable => service.is_enabled(),
        ServiceVerb::Disable => !service.is_enabled(),
    }
}

pub(crate) fn until_reached(
    services: &dyn ServiceManager,
    verb: ServiceVerb,
    before: &Service,
    members: &Members,
) -> Result<(), ServiceFailure> {
    let starts = matches!(
        verb,
        ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload
    );
    let mut started = Vec::new();
    let now = until_good(services, &before.name, starts, |now| {
        is_reached(verb, now) || starts && now.has_done_its_work()
    })?;
    if starts {
        started.push(now);
    }
    for member in members.iter() {
        let Some(is_to_run) = member.is_to_run else {
            continue;
        };
        // The manager has waited only for the service that it was given.
        until_idle(services, &member.service.name)?;
        let now = until_good(services, &member.service.name, is_to_run, |now| {
            member.is_satisfied_by(now)
        })?;
        if member.is_reloaded && now.last_run.reload_failed {
            return Err(ServiceFailure::of(&now.name, "its own reload failed"));
        }
        if is_to_run {
            started.push(now);
        }
    }
    started.retain(|service| service.is_running() && !service.is_one_shot());
    check_lasting(services, &started, before)
}

/// Waits until the manager has done all that it was told to do with the service.
pub(crate) fn until_idle(services: &dyn ServiceManager, name: &str) -> Result<(), ServiceFailure> {
    let idle = poll(services.action_timeout(), || {
        services
            .read(name)
            .ok()
            .filter(|now| !now.has_pending_action)
    });
    if idle.is_none() {
        return Err(ServiceFailure::of(
            name,
            &format!("{} has not finished with it", services.name()),
        ));
    }
    Ok(())
}

fn until_good(
    services: &dyn ServiceManager,
    name: &str,
    is_to_run: bool,
    is_good: impl Fn(&Service) -> bool,
) -> Result<Service, ServiceFailure> {
    // A service that is to run and has stopped will not get better by waiting.
    let is_hopeless = |now: &Service| is_to_run && (now.is_stopped() || now.has_lost_daemon());
    let settled = poll(DEFAULT_TIMEOUT, || {
        services
            .read(name)
            .ok()
            .filter(|now| is_good(now) || is_hopeless(now))
    });
    match settled {
        Some(now) if is_good(&now) => Ok(now),
        Some(now) if now.last_run.was_skipped => {
            Err(ServiceFailure::of(name, "one of its conditions is not met"))
        }
        _ => Err(ServiceFailure::of(name, "")),
    }
}

fn check_lasting(
    services: &dyn ServiceManager,
    started: &[Service],
    before: &Service,
) -> Result<(), ServiceFailure> {
    if !started.is_empty() {
        std::thread::sleep(CRASH_WINDOW);
    }
    for first in started {
        let needs_daemon = first.has_daemon()
            || first.name == before.name && (before.has_daemon() || before.has_lost_daemon());
        let mut now = services.read(&first.name);
        if needs_daemon {
            now = now.map(Service::expecting_daemon);
        }
        if !now.is_ok_and(|now| now.is_running() && now.restarts == first.restarts) {
            return Err(ServiceFailure::of(&first.name, ""));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use drover_platform::services::Activity;

    use super::*;
    use crate::fake_services::{FakeServices, names, service};

    #[test]
    fn a_start_fails_in_the_name_of_the_member_that_is_down() {
        let mut group = service("group", Activity::Active);
        group.relations.parts = names(&["member"]);
        group.relations.starts = names(&["member"]);
        let services = FakeServices(vec![group.clone(), service("member", Activity::Failed)]);
        let members = Members::of(&services, &group, ServiceVerb::Start, None).unwrap();
        assert_eq!(
            until_reached(&services, ServiceVerb::Start, &group, &members),
            Err(ServiceFailure::of("member", ""))
        );
    }
}
