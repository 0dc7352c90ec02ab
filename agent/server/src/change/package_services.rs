//! What a package's scripts do to services. They start and restart them, and apt succeeds whatever
//! comes of that.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::ServiceVerb;
use drover_proto::{ErrorCode, v1::Problem};

use super::{
    drift::{self, Subject},
    goal::Goal,
    record::UndoAction,
    run::ChangeRun,
    service::{ServiceGoal, watch::WATCH},
};
use crate::{
    system::{
        inventory,
        systemd::{self, Unit},
    },
    task::Task,
};

/// The services as they were before apt ran.
#[derive(Default)]
pub(super) struct Services {
    stamps: BTreeMap<String, String>,
    running: BTreeSet<String>,
    /// Those that drift watches, and that were as a change had left them.
    undrifted: Vec<Subject>,
}

impl Services {
    pub(super) fn survey(task: &Task) -> Result<Self, Problem> {
        if !systemd::is_present() {
            return Ok(Self::default());
        }
        Ok(Self {
            stamps: systemd::service_stamps()?,
            running: inventory::active_units()?,
            undrifted: drift::undrifted_services(task),
        })
    }

    /// A removal is meant to end services, which may well fail as they stop.
    pub(super) fn verify(
        &self,
        change: &mut ChangeRun<'_>,
        is_removal: bool,
    ) -> Result<(), Problem> {
        if !systemd::is_present() {
            return Ok(());
        }
        if is_removal {
            // Until then systemd still has the unit that it made for a removed init script.
            systemd::reread_units()?;
        }
        change.record.subjects.extend(
            self.undrifted
                .iter()
                .map(|subject| (subject.clone(), false)),
        );
        if change.undoing {
            return Ok(());
        }
        let stamps = systemd::service_stamps()?;
        let touched = stamps
            .keys()
            .filter(|name| self.stamps.get(*name) != stamps.get(*name));
        for (name, state) in down_among(touched)? {
            if self.running.contains(name) && !is_removal {
                change.record.broken_services.push(name.clone());
                change.add_last_inverse(UndoAction::Restore(Goal::Service(ServiceGoal::undoing(
                    name,
                    ServiceVerb::Start,
                ))));
            } else {
                // A new service often cannot start until it has been configured.
                change.report(&format!("After apt had ended, {name} was {state}."));
            }
        }
        Ok(())
    }
}

/// Call it after the last step, since a later one may give a service the settings that its new
/// version needs.
pub(super) fn require_recovery(change: &ChangeRun<'_>) -> Result<(), Problem> {
    let Some((name, state)) = down_among(&change.record.broken_services)?
        .into_iter()
        .next()
    else {
        return Ok(());
    };
    let why = format!(
        "{name} ran until a package restarted it, and is now {state}; `drover look SEL logs \
         {name}` says why"
    );
    Err(Problem::new(ErrorCode::ServiceFailed, why))
}

/// The daemons that are down or keep crashing, each with its state.
fn down_among<'a>(
    names: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<(&'a String, String)>, Problem> {
    let mut daemons = Vec::new();
    for name in names {
        let unit = Unit::read(name)?;
        if unit.exists() && !unit.is_one_shot() {
            daemons.push((name, unit));
        }
    }
    if daemons.iter().any(|(_, unit)| !unit.is_stopped()) {
        std::thread::sleep(WATCH);
    }
    let mut down = Vec::new();
    for (name, first) in daemons {
        let now = Unit::read(name)?;
        if now.is_down() {
            down.push((name, now.run_state()));
        } else if now.restarts() != first.restarts() {
            down.push((name, "crashing and being started again".to_owned()));
        }
    }
    Ok(down)
}
