//! What a step alters beside its own subject, and what its own inverse would therefore miss or
//! destroy.

use std::collections::BTreeSet;

use drover_ops::change::ServiceVerb;
use drover_platform::{current, nftables, services::ServiceManager};
use drover_proto::v1::Problem;

use super::loaders;
use crate::change::{
    context::{ChangeRun, Goal, GoalKind},
    record::{Firewall, Leftovers, Missing, ServiceGoal, StoredGoal, UndoAction},
    steps::service,
};

/// Carries out `act`, which reaches `goal`, and adds the inverses for its side effects.
pub(crate) fn record(
    change: &mut ChangeRun<'_>,
    goal: &dyn Goal,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match goal.kind() {
        GoalKind::Command => {
            service::prepare_reloads(change);
            of_command(change, act)
        }
        GoalKind::Service(goal) => {
            let name = change.task.services.main_name(&goal.name);
            if goal.sets_boot_state() {
                on_boot_links(change, &name, act)
            } else if name == nftables::SERVICE {
                on_firewall(change, Cause::Service, act)
            } else {
                on_other_services(change, goal, name, act)
            }
        }
        GoalKind::Path(goal) if loaders::is_nftables_file(&goal.path) => {
            on_firewall(change, Cause::File, act)
        }
        _ => act(change),
    }
}

/// Does the same for a `run` step, or the change's check.
pub(crate) fn of_command(
    change: &mut ChangeRun<'_>,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    change.record.ran_commands = true;
    if change.record.guarded {
        on_firewall(change, Cause::Command, act)
    } else {
        act(change)
    }
}

#[derive(PartialEq)]
enum Cause {
    Command,
    Service,
    /// It alters no rule until the next boot.
    File,
}

fn on_firewall(
    change: &mut ChangeRun<'_>,
    cause: Cause,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some(firewall) = Firewall::before_step(change.task, cause == Cause::Service) else {
        return act(change);
    };
    let at = change.record.inverses.len();
    change.add_inverse(UndoAction::Restore(StoredGoal::Firewall(firewall)));
    let acted = act(change);
    if let Some(UndoAction::Restore(StoredGoal::Firewall(firewall))) =
        change.record.inverses.get_mut(at).map(|it| &mut it.action)
    {
        let has_changed = firewall.after_step();
        if !has_changed && cause == Cause::Command {
            change.record.inverses.remove(at);
        }
    }
    acted
}

/// The manager stops the services that need a stopped one, and starts those that a started one
/// needs.
fn on_other_services(
    change: &mut ChangeRun<'_>,
    goal: &ServiceGoal,
    main_name: String,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let services = change.task.services;
    let before = services.active()?;
    let acted = act(change);
    let changed = &before ^ &services.active()?;
    let (stopped, started): (Vec<String>, Vec<String>) = caused_by(services, main_name, changed)?
        .into_iter()
        .partition(|name| before.contains(name));
    // A service that this change had stopped must stop again, or the undo would leave it running on
    // the new files.
    let (resumed, mut started): (Vec<String>, Vec<String>) = started
        .into_iter()
        .partition(|name| change.record.has_stopped(name));
    for name in &resumed {
        change.add_last_inverse(UndoAction::restoring_service(name, ServiceVerb::Stop));
    }
    for name in &stopped {
        change.add_last_inverse(UndoAction::restoring_service(name, ServiceVerb::Start));
    }
    if !stopped.is_empty() {
        change.report(&format!(
            "With {}, {} also stopped {}.",
            goal.name,
            services.name(),
            stopped.join(", ")
        ));
    }
    if !started.is_empty() {
        // The step's own inverse stops the members that it has started.
        let relations = services.read(&goal.name)?.relations;
        started.retain(|name| !(relations.parts.contains(name) && relations.starts.contains(name)));
    }
    if !started.is_empty() {
        let cause = format!("{} {}", goal.verb.name(), goal.name);
        change.add_last_inverse(UndoAction::Restore(StoredGoal::Leftovers(
            Leftovers::of_services(cause, started),
        )));
    }
    acted
}

/// Other services come and go by themselves, so only those of `changed` count to which a chain of
/// dependencies leads from `first`.
fn caused_by(
    services: &dyn ServiceManager,
    first: String,
    mut changed: BTreeSet<String>,
) -> Result<Vec<String>, Problem> {
    changed.remove(&first);
    let mut caused = Vec::new();
    let mut causes = vec![first];
    while !changed.is_empty()
        && let Some(cause) = causes.pop()
    {
        for name in services.tied_to(&cause)? {
            if changed.remove(&name) {
                caused.push(name.clone());
                causes.push(name);
            }
        }
    }
    Ok(caused)
}

/// To disable a service, now or in the undo, deletes links that enabling it would not make again.
fn on_boot_links(
    change: &mut ChangeRun<'_>,
    service: &str,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let files = current::service_files();
    let definition = files.admin_folder().join(service);
    let is_linked = definition.is_symlink();
    let Some(missing) = Missing::back_up(change, &files.links_to(service))? else {
        return act(change);
    };
    change.add_inverse(UndoAction::Restore(StoredGoal::Missing(missing.clone())));
    let acted = act(change);
    // If the service's own file was such a link, the undo can enable the service only after it is
    // back.
    if is_linked && !definition.is_symlink() {
        change.add_inverse(UndoAction::Restore(StoredGoal::Missing(missing)));
    }
    acted
}

#[cfg(test)]
mod tests {
    use drover_platform::services::Activity;

    use super::*;
    use crate::fake_services::{FakeServices, names, service};

    #[test]
    fn a_service_that_changed_by_itself_is_no_side_effect() {
        let starting = |name, others| {
            let mut service = service(name, Activity::Active);
            service.relations.starts = names(others);
            service
        };
        let services = FakeServices(vec![
            starting("web", &["app", "steady"]),
            starting("app", &["cache", "web"]),
            starting("steady", &["behind"]),
        ]);
        let changed = names(&["web", "app", "cache", "behind", "backup"]);
        assert_eq!(
            caused_by(&services, "web".to_owned(), changed).unwrap(),
            ["app", "cache"]
        );
    }
}
