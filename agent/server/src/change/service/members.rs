//! The units that belong to a service, and which systemd stops, restarts or reloads with it.
//!
//! Debian's `postgresql.service` does nothing itself. It is active even when every cluster has
//! failed.

use std::collections::BTreeMap;

use drover_ops::change::ServiceVerb;
use drover_proto::v1::Problem;

use super::watch::Failure;
use crate::system::systemd::{self, Unit};

pub(crate) struct Members {
    members: Vec<Member>,
    is_undo: bool,
}

pub(super) struct Member {
    /// As it was found before the action.
    pub unit: Unit,
    /// Whether it is to run afterwards. `None` if the action does not decide that.
    pub is_to_run: Option<bool>,
    /// Whether systemd passes a reload on to it.
    pub is_reloaded: bool,
}

impl Members {
    /// `ran` is given for an undo, and says which members ran before the change.
    pub(crate) fn of(
        unit: &Unit,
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
        let (wanted, mut reloaded) = (
            unit.related(&["Wants", "Requires"]),
            unit.related(&["PropagatesReloadTo"]),
        );
        if verb != ServiceVerb::Reload {
            reloaded.clear();
        }
        let mut names = unit.related(&["ConsistsOf", "BoundBy"]);
        names.extend(reloaded.iter().cloned());
        // systemd forgets a stopped unit that no other refers to.
        names.extend(ran.into_iter().flat_map(BTreeMap::keys).cloned());
        if unit.is_timer_that_never_fired() {
            // Whatever has started its service, it was not the change.
            names = &names - &unit.related(&["Triggers"]);
        }
        for name in names {
            let member = Unit::read(&name)?;
            if !member.exists()
                || member.is_masked() && !member.is_running()
                || member.only_runs_once() && found.is_undo && verb != ServiceVerb::Stop
            {
                continue;
            }
            let is_started =
                wanted.contains(&name) && matches!(verb, ServiceVerb::Start | ServiceVerb::Restart);
            let is_to_run = match ran.map(|ran| ran.get(&name)) {
                Some(Some(true)) => Some(true),
                _ if verb == ServiceVerb::Stop => Some(false),
                // An undo stops only what the change may have started.
                Some(Some(false)) if is_started => Some(false),
                None if is_started => Some(true),
                _ => member.is_running().then_some(true),
            };
            found.members.push(Member {
                unit: member,
                is_to_run,
                is_reloaded: reloaded.contains(&name),
            });
        }
        Ok(found)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub(super) fn units(&self) -> impl Iterator<Item = &Unit> {
        self.iter().map(|member| &member.unit)
    }

    /// Whether each was found running.
    pub(super) fn states(&self) -> BTreeMap<String, bool> {
        self.units()
            .map(|unit| (unit.id().to_owned(), unit.is_running()))
            .collect()
    }

    /// The names of those that were not found in the state that they are to have.
    pub(crate) fn out_of_state(&self) -> Vec<String> {
        let out_of_state = self
            .iter()
            .filter(|member| !member.is_content_with(&member.unit));
        out_of_state
            .map(|member| member.unit.id().to_owned())
            .collect()
    }

    /// After an undo's action on the service, starts or stops each member that was in another state
    /// before the change.
    pub(super) fn restore(&self) -> Result<(), Failure> {
        if !self.is_undo {
            return Ok(());
        }
        for member in self.iter() {
            let Some(is_to_run) = member.is_to_run else {
                continue;
            };
            let name = member.unit.id();
            let verb = if is_to_run {
                ServiceVerb::Start
            } else {
                ServiceVerb::Stop
            };
            if is_to_run && !member.unit.is_running() {
                systemd::forgive(name);
            }
            // A start would replace a job that systemd has passed on to it and not yet done.
            if is_to_run {
                super::watch::without_job(name)?;
            }
            systemd::order(verb, name).map_err(|problem| Failure::of(name, &problem.message))?;
            if !is_to_run && !member.unit.is_stopped() {
                // systemd calls a task that is stopped halfway failed.
                systemd::forgive(name);
            }
        }
        Ok(())
    }
}

impl Member {
    /// `now` is the same unit, as it is or was at some time.
    pub(super) fn is_content_with(&self, now: &Unit) -> bool {
        match self.is_to_run {
            Some(true) => now.is_running() || now.has_done_its_work() || now.was_skipped(),
            Some(false) => now.is_stopped(),
            None => true,
        }
    }
}
