//! The services that belong to another, and which the manager stops, restarts or reloads with it.
//!
//! Debian's `postgresql.service` does nothing itself. It is active even when every cluster has
//! failed.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::ServiceVerb;
use drover_platform::services::{Service, ServiceKind, ServiceManager};
use drover_proto::v1::Problem;

pub(crate) struct Members {
    members: Vec<Member>,
    pub is_undo: bool,
}

pub(crate) struct Member {
    /// This is how it was found before the action.
    pub service: Service,
    /// Whether it is to run afterwards, if the action decides that.
    pub is_to_run: Option<bool>,
    /// Whether the manager passes a reload on to it.
    pub is_reloaded: bool,
}

impl Members {
    /// `ran` is given for an undo, and says which members ran before the change.
    pub(crate) fn of(
        services: &dyn ServiceManager,
        group: &Service,
        verb: ServiceVerb,
        ran: Option<&BTreeMap<String, bool>>,
    ) -> Result<Self, Problem> {
        let mut found = Self {
            members: Vec::new(),
            is_undo: ran.is_some(),
        };
        if matches!(verb, ServiceVerb::Enable | ServiceVerb::Disable) {
            return Ok(found);
        }
        for name in candidates(group, verb, ran) {
            let service = services.read(&name)?;
            let cannot_run = !service.exists || service.is_masked && !service.is_running();
            let would_run_again =
                service.only_runs_once() && found.is_undo && verb != ServiceVerb::Stop;
            if cannot_run || would_run_again {
                continue;
            }
            let is_started = group.relations.starts.contains(&name)
                && matches!(verb, ServiceVerb::Start | ServiceVerb::Restart);
            let is_to_run = match ran.map(|ran| ran.get(&name)) {
                Some(Some(true)) => Some(true),
                _ if verb == ServiceVerb::Stop => Some(false),
                // An undo stops only what the change may have started.
                Some(Some(false)) if is_started => Some(false),
                None if is_started => Some(true),
                _ => service.is_running().then_some(true),
            };
            let is_reloaded =
                verb == ServiceVerb::Reload && group.relations.reloads.contains(&name);
            found.members.push(Member {
                service,
                is_to_run,
                is_reloaded,
            });
        }
        Ok(found)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = &Service> {
        self.iter().map(|member| &member.service)
    }

    /// Says of each whether it was found running.
    pub(crate) fn states(&self) -> BTreeMap<String, bool> {
        self.services()
            .map(|service| (service.name.clone(), service.is_running()))
            .collect()
    }

    /// Names those that were not found in the state that they are to have.
    pub(crate) fn out_of_state(&self) -> Vec<String> {
        self.iter()
            .filter(|member| !member.is_satisfied_by(&member.service))
            .map(|member| member.service.name.clone())
            .collect()
    }
}

fn candidates(
    group: &Service,
    verb: ServiceVerb,
    ran: Option<&BTreeMap<String, bool>>,
) -> BTreeSet<String> {
    let mut names = group.relations.parts.clone();
    if verb == ServiceVerb::Reload {
        names.extend(group.relations.reloads.iter().cloned());
    }
    // The manager may forget a stopped service that no other refers to.
    if let Some(ran) = ran {
        names.extend(ran.keys().cloned());
    }
    if group.kind == ServiceKind::UnfiredTimer {
        // Whatever has started its service, it was not the change.
        names.retain(|name| !group.relations.triggers.contains(name));
    }
    names
}

impl Member {
    /// `now` is the same service, as it is or was at some time.
    pub(crate) fn is_satisfied_by(&self, now: &Service) -> bool {
        match self.is_to_run {
            Some(true) => now.is_running() || now.has_done_its_work() || now.last_run.was_skipped,
            Some(false) => now.is_stopped(),
            None => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_platform::services::Activity;

    use super::*;
    use crate::fake_services::{FakeServices, names, service};

    /// A group that starts `up` and `down`, and to which `spare` belongs as well.
    fn members(verb: ServiceVerb, ran: Option<&BTreeMap<String, bool>>) -> Vec<String> {
        let mut group = service("group", Activity::Active);
        group.relations.parts = names(&["up", "down", "spare", "gone"]);
        group.relations.starts = names(&["up", "down", "gone"]);
        let services = FakeServices(vec![
            service("up", Activity::Active),
            service("down", Activity::Failed),
            service("spare", Activity::Inactive),
        ]);
        Members::of(&services, &group, verb, ran)
            .unwrap()
            .out_of_state()
    }

    #[test]
    fn a_group_has_started_only_when_the_members_that_it_starts_have() {
        assert_eq!(members(ServiceVerb::Start, None), ["down"]);
        assert_eq!(members(ServiceVerb::Stop, None), ["up"]);
        assert!(members(ServiceVerb::Enable, None).is_empty());
    }

    #[test]
    fn an_undo_wants_each_member_as_it_was_before_the_change() {
        let ran = [("up", false), ("down", false), ("spare", true)];
        let ran = ran.map(|(name, ran)| (name.to_owned(), ran)).into();
        assert_eq!(members(ServiceVerb::Restart, Some(&ran)), ["spare", "up"]);
    }
}
