//! What a package's scripts do to services. They start and restart them, and the package manager
//! succeeds whatever comes of that.

use std::collections::{BTreeMap, BTreeSet};

use drover_ops::change::ServiceVerb;
use drover_platform::services::ServiceManager;
use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    change::{
        context::ChangeRun,
        drift::baselines,
        record::{Subject, UndoAction},
        steps::service::watch::CRASH_WINDOW,
    },
    task::Task,
};

/// The services as they were before the package manager ran.
#[derive(Default)]
pub(crate) struct ServiceSurvey {
    stamps: BTreeMap<String, String>,
    running: BTreeSet<String>,
    /// Drift watches these, and they were as a change had left them.
    undrifted: Vec<Subject>,
}

impl ServiceSurvey {
    pub(crate) fn take(task: &Task) -> Result<Self, Problem> {
        let services = task.services;
        if !services.is_present() {
            return Ok(Self::default());
        }
        Ok(Self {
            stamps: services.run_stamps()?,
            running: services.active()?,
            undrifted: baselines::undrifted_services(task),
        })
    }

    /// A removal is meant to end services, which may well fail as they stop.
    pub(crate) fn verify(
        &self,
        change: &mut ChangeRun<'_>,
        is_removal: bool,
    ) -> Result<(), Problem> {
        let services = change.task.services;
        if !services.is_present() {
            return Ok(());
        }
        if is_removal {
            // Until then the manager still has the service that it made for a removed init script.
            services.reread_definitions()?;
        }
        change.record.subjects.extend(
            self.undrifted
                .iter()
                .map(|subject| (subject.clone(), false)),
        );
        if change.undoing {
            return Ok(());
        }
        let stamps = services.run_stamps()?;
        let touched = stamps
            .keys()
            .filter(|name| self.stamps.get(*name) != stamps.get(*name));
        for (name, state) in down_among(services, touched)? {
            if self.running.contains(name) && !is_removal {
                change.record.broken_services.push(name.clone());
                change.add_last_inverse(UndoAction::restoring_service(name, ServiceVerb::Start));
            } else {
                // A new service often cannot start until it has been configured.
                let manager = change.task.packages.terms().name;
                change.report(&format!("After {manager} had ended, {name} was {state}."));
            }
        }
        Ok(())
    }
}

/// Call it after the last step, since a later one may give a service the settings that its new
/// version needs.
pub(crate) fn require_recovery(change: &ChangeRun<'_>) -> Result<(), Problem> {
    let Some((name, state)) = down_among(change.task.services, &change.record.broken_services)?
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

/// Finds the daemons that are down or keep crashing, each with its state.
fn down_among<'a>(
    services: &dyn ServiceManager,
    names: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<(&'a String, String)>, Problem> {
    let mut daemons = Vec::new();
    for name in names {
        let service = services.read(name)?;
        if service.exists && !service.is_one_shot() {
            daemons.push((name, service));
        }
    }
    if daemons.iter().any(|(_, service)| !service.is_stopped()) {
        std::thread::sleep(CRASH_WINDOW);
    }
    let mut down = Vec::new();
    for (name, first) in daemons {
        let now = services.read(name)?;
        if now.is_down() {
            down.push((name, now.run_state()));
        } else if now.restarts != first.restarts {
            down.push((name, "crashing and being started again".to_owned()));
        }
    }
    Ok(down)
}
