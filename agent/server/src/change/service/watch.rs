//! Waits until a service and its members are in the asked state, and sees that a start lasts.

use std::time::Duration;

use drover_ops::change::ServiceVerb;

use super::{Members, is_reached};
use crate::{
    system::{
        program::DEFAULT_TIMEOUT,
        systemd::{JOB_TIMEOUT, Unit},
    },
    task::poll,
};

/// A service that is going to fail at once has done so by then.
pub(crate) const WATCH: Duration = Duration::from_millis(1500);

pub(super) struct Failure {
    pub unit: String,
    /// Empty if the unit's state says it all.
    pub detail: String,
}

impl Failure {
    pub(super) fn of(unit: &str, detail: &str) -> Self {
        Self {
            unit: unit.to_owned(),
            detail: detail.to_owned(),
        }
    }
}

pub(super) fn until_reached(
    verb: ServiceVerb,
    before: &Unit,
    members: &Members,
) -> Result<(), Failure> {
    let name = before.id();
    let starts = matches!(
        verb,
        ServiceVerb::Start | ServiceVerb::Restart | ServiceVerb::Reload
    );
    let mut started = Vec::new();
    let unit = settle(name, starts, |unit| {
        is_reached(verb, unit) || starts && unit.has_done_its_work()
    })?;
    if starts {
        started.push(unit);
    }
    for member in members.iter() {
        let Some(is_to_run) = member.is_to_run else {
            continue;
        };
        // systemctl waits only for the unit that it was given.
        without_job(member.unit.id())?;
        let unit = settle(member.unit.id(), is_to_run, |unit| {
            member.is_content_with(unit)
        })?;
        if member.is_reloaded && unit.last_reload_failed() {
            return Err(Failure::of(unit.id(), "its own reload failed"));
        }
        if is_to_run {
            started.push(unit);
        }
    }
    started.retain(|unit| unit.is_running() && !unit.is_one_shot());
    check_lasting(&started, before)
}

pub(super) fn without_job(name: &str) -> Result<(), Failure> {
    let done = poll(JOB_TIMEOUT, || {
        Unit::read(name).ok().filter(|unit| !unit.has_job())
    });
    done.map(drop)
        .ok_or_else(|| Failure::of(name, "systemd has not finished with it"))
}

/// A unit that is to run and has stopped will not get better by waiting.
fn settle(name: &str, is_to_run: bool, is_good: impl Fn(&Unit) -> bool) -> Result<Unit, Failure> {
    match poll(DEFAULT_TIMEOUT, || {
        Unit::read(name).ok().filter(|unit| {
            is_good(unit) || is_to_run && (unit.is_stopped() || unit.has_lost_daemon())
        })
    }) {
        Some(unit) if is_good(&unit) => Ok(unit),
        Some(unit) if unit.was_skipped() => {
            Err(Failure::of(name, "one of its conditions is not met"))
        }
        _ => Err(Failure::of(name, "")),
    }
}

fn check_lasting(started: &[Unit], before: &Unit) -> Result<(), Failure> {
    if !started.is_empty() {
        std::thread::sleep(WATCH);
    }
    for first in started {
        let needs_daemon = first.has_daemon()
            || first.id() == before.id() && (before.has_daemon() || before.has_lost_daemon());
        let now = Unit::read(first.id()).map(|now| {
            if needs_daemon {
                now.expecting_daemon()
            } else {
                now
            }
        });
        if !now.is_ok_and(|now| now.is_running() && now.restarts() == first.restarts()) {
            return Err(Failure::of(first.id(), ""));
        }
    }
    Ok(())
}
