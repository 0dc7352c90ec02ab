//! What a step alters beside its own subject, and what its own inverse would therefore miss or
//! destroy.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use drover_ops::change::ServiceVerb;
use drover_proto::v1::Problem;

use super::{
    firewall::Firewall,
    goal::Goal,
    leftovers::Leftovers,
    loaders,
    missing::Missing,
    record::UndoAction,
    run::ChangeRun,
    service::{self, ServiceGoal},
};
use crate::system::{
    inventory, nftables,
    systemd::{self, Unit},
};

/// Carries out `act`, which reaches `goal`, and adds the inverses for its side effects.
pub(super) fn record(
    change: &mut ChangeRun<'_>,
    goal: &Goal,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match goal {
        Goal::Run(_) => {
            service::prepare_reloads(change);
            of_command(change, act)
        }
        Goal::Service(goal) if matches!(goal.verb, ServiceVerb::Enable | ServiceVerb::Disable) => {
            on_unit_links(change, &goal.name(), act)
        }
        Goal::Service(goal) if goal.name() == nftables::UNIT => {
            on_firewall(change, Cause::Service, act)
        }
        Goal::Service(goal) => on_other_units(change, goal, act),
        Goal::Path(goal) if loaders::is_nftables_file(&goal.path) => {
            on_firewall(change, Cause::File, act)
        }
        _ => act(change),
    }
}

/// For a `run` step, or the change's check.
pub(super) fn of_command(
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
    change.add_inverse(UndoAction::Restore(Goal::Firewall(firewall)));
    let acted = act(change);
    if let Some(UndoAction::Restore(Goal::Firewall(firewall))) =
        change.record.inverses.get_mut(at).map(|it| &mut it.action)
    {
        let has_changed = firewall.after_step();
        if !has_changed && cause == Cause::Command {
            change.record.inverses.remove(at);
        }
    }
    acted
}

/// systemd stops the units that need a stopped one, and starts those that a started one needs.
fn on_other_units(
    change: &mut ChangeRun<'_>,
    goal: &ServiceGoal,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let before = inventory::active_units()?;
    let acted = act(change);
    let after = inventory::active_units()?;

    let mut changed: BTreeSet<&String> = before.symmetric_difference(&after).collect();
    let (mut stopped, mut started) = (Vec::new(), Vec::new());
    let mut causes = vec![goal.name()];
    changed.remove(&causes[0]);
    // Other units come and go by themselves, so only those count to which a chain of dependencies
    // leads.
    while !changed.is_empty()
        && let Some(cause) = causes.pop()
    {
        for unit in inventory::units_tied_to(&cause)?
            .into_iter()
            .filter(|unit| changed.remove(unit))
        {
            if before.contains(&unit) {
                &mut stopped
            } else {
                &mut started
            }
            .push(unit.clone());
            causes.push(unit);
        }
    }
    // A unit that this change had stopped must stop again, or the undo would leave it running on
    // the new files.
    let (resumed, mut started): (Vec<String>, Vec<String>) = started
        .into_iter()
        .partition(|unit| change.record.has_stopped(unit));
    for unit in &resumed {
        change.add_last_inverse(UndoAction::Restore(Goal::Service(ServiceGoal::undoing(
            unit,
            ServiceVerb::Stop,
        ))));
    }
    for unit in &stopped {
        change.add_last_inverse(UndoAction::Restore(Goal::Service(ServiceGoal::undoing(
            unit,
            ServiceVerb::Start,
        ))));
    }
    if !stopped.is_empty() {
        change.report(&format!(
            "With {}, systemd also stopped {}.",
            goal.unit,
            stopped.join(", ")
        ));
    }
    if !started.is_empty() {
        // The step's own inverse stops the members that it has started.
        let unit = Unit::read(&goal.unit)?;
        let members =
            &unit.related(&["ConsistsOf", "BoundBy"]) & &unit.related(&["Wants", "Requires"]);
        started.retain(|name| !members.contains(name));
    }
    if !started.is_empty() {
        let cause = format!("{} {}", goal.verb.name(), goal.unit);
        change.add_last_inverse(UndoAction::Restore(Goal::Leftovers(Leftovers::of_units(
            cause, started,
        ))));
    }
    acted
}

/// To disable a unit, now or in the undo, deletes links that enabling it would not make again.
fn on_unit_links(
    change: &mut ChangeRun<'_>,
    unit: &str,
    act: impl FnOnce(&mut ChangeRun<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let is_linked = Path::new(systemd::UNITS).join(unit).is_symlink();
    let Some(missing) = Missing::back_up(change, &links_to(unit))? else {
        return act(change);
    };
    change.add_inverse(UndoAction::Restore(Goal::Missing(missing.clone())));
    let acted = act(change);
    // If the unit's own file was such a link, the undo can enable the unit only after it is back.
    if is_linked && !Path::new(systemd::UNITS).join(unit).is_symlink() {
        change.add_inverse(UndoAction::Restore(Goal::Missing(missing)));
    }
    acted
}

/// The admin's links to a unit, and the folders that they are in.
fn links_to(unit: &str) -> BTreeSet<PathBuf> {
    let entries = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let mut paths = BTreeSet::new();
    for upper in entries(Path::new(systemd::UNITS)) {
        for path in entries(&upper).chain([upper.clone()]) {
            if fs::read_link(&path)
                .is_ok_and(|target| target.ends_with(unit) || path.ends_with(unit))
            {
                paths.extend([upper.clone(), path]);
            }
        }
    }
    paths
}
