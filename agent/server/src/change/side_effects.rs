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
    doing::Doing,
    firewall::Firewall,
    goal::Goal,
    leftovers::Leftovers,
    loaders,
    missing::Missing,
    record::Way,
    service::{self, ServiceGoal},
};
use crate::system::{
    inventory, nftables,
    systemd::{self, Unit},
};

/// Carries out `act`, which reaches `goal`, and adds the inverses for its side effects.
pub(super) fn record(
    doing: &mut Doing<'_>,
    goal: &Goal,
    act: impl FnOnce(&mut Doing<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match goal {
        Goal::Run(_) => {
            service::prepare_reloads(doing);
            of_command(doing, act)
        }
        Goal::Service(goal) if matches!(goal.verb, ServiceVerb::Enable | ServiceVerb::Disable) => {
            on_unit_links(doing, &goal.name(), act)
        }
        Goal::Service(goal) if goal.name() == nftables::UNIT => {
            on_firewall(doing, Cause::Service, act)
        }
        Goal::Service(goal) => on_other_units(doing, goal, act),
        Goal::Path(goal) if loaders::is_nftables_file(&goal.path) => {
            on_firewall(doing, Cause::File, act)
        }
        _ => act(doing),
    }
}

/// For a `run` step, or the change's check.
pub(super) fn of_command(
    doing: &mut Doing<'_>,
    act: impl FnOnce(&mut Doing<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    doing.record.ran_commands = true;
    if doing.record.guarded {
        on_firewall(doing, Cause::Command, act)
    } else {
        act(doing)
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
    doing: &mut Doing<'_>,
    cause: Cause,
    act: impl FnOnce(&mut Doing<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some(firewall) = Firewall::before_step(doing.task, cause == Cause::Service) else {
        return act(doing);
    };
    let at = doing.record.inverses.len();
    doing.prepare(Way::Back(Goal::Firewall(firewall)));
    let acted = act(doing);
    if let Some(Way::Back(Goal::Firewall(firewall))) =
        doing.record.inverses.get_mut(at).map(|it| &mut it.way)
    {
        let has_changed = firewall.after_step();
        if !has_changed && cause == Cause::Command {
            doing.record.inverses.remove(at);
        }
    }
    acted
}

/// systemd stops the units that need a stopped one, and starts those that a started one needs.
fn on_other_units(
    doing: &mut Doing<'_>,
    goal: &ServiceGoal,
    act: impl FnOnce(&mut Doing<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let before = inventory::active_units()?;
    let acted = act(doing);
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
        .partition(|unit| doing.record.has_stopped(unit));
    for unit in &resumed {
        doing.prepare_last(Way::Back(Goal::Service(ServiceGoal::undoing(
            unit,
            ServiceVerb::Stop,
        ))));
    }
    for unit in &stopped {
        doing.prepare_last(Way::Back(Goal::Service(ServiceGoal::undoing(
            unit,
            ServiceVerb::Start,
        ))));
    }
    if !stopped.is_empty() {
        doing.report(&format!(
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
        doing.prepare_last(Way::Back(Goal::Leftovers(Leftovers::of_units(
            cause, started,
        ))));
    }
    acted
}

/// To disable a unit, now or in the undo, deletes links that enabling it would not make again.
fn on_unit_links(
    doing: &mut Doing<'_>,
    unit: &str,
    act: impl FnOnce(&mut Doing<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let is_linked = Path::new(systemd::UNITS).join(unit).is_symlink();
    let Some(missing) = Missing::back_up(doing, &links_to(unit))? else {
        return act(doing);
    };
    doing.prepare(Way::Back(Goal::Missing(missing.clone())));
    let acted = act(doing);
    // If the unit's own file was such a link, the undo can enable the unit only after it is back.
    if is_linked && !Path::new(systemd::UNITS).join(unit).is_symlink() {
        doing.prepare(Way::Back(Goal::Missing(missing)));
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
