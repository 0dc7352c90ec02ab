//! What people have done to services and packages since a change ended, which its undo must not take back.

use drover_proto::v1::Problem;

use super::{
    drift,
    goal::Goal,
    record::{Record, Way},
    undo_order::{Move, order},
};
use crate::{
    system::{apt, systemd::Unit},
    task::Task,
};

/// The moves that take back a change which has ended. A service for which `stays_stopped` holds is not started just
/// to load its old files.
pub(super) fn moves_sparing(record: &Record, stays_stopped: fn(&Unit) -> bool) -> Vec<Move> {
    let mut moves = order(record);
    // What the change itself has stopped is nobody's later work.
    let is_spared = |name: &&String| {
        !record.has_stopped(name) && Unit::read(name).is_ok_and(|unit| !unit.only_runs_once() && stays_stopped(&unit))
    };
    for next in &mut moves {
        match &mut next.way {
            Way::Afterwards(Goal::Service(goal)) => {
                let ran = goal.members.iter().filter(|(_, ran)| **ran).map(|(name, _)| name).chain([&goal.unit]);
                goal.stopped_since = ran.filter(is_spared).cloned().collect();
            }
            Way::Back(Goal::Packages(goal)) => goal.ended_job = Some(record.job.clone()),
            _ => {}
        }
    }
    moves
}

/// Of the `dependencies` that `job` installed, those that somebody has asked for since, and those that they need.
pub(super) fn wanted_packages(task: &Task, job: &str, dependencies: &[String]) -> Result<Vec<String>, Problem> {
    if dependencies.is_empty() {
        return Ok(Vec::new());
    }
    let manual = apt::marked("showmanual")?;
    let is_asked_for = |name: &&String| manual.contains(*name) || drift::is_wanted_apart_from(task, name, job);
    let asked_for: Vec<String> = dependencies.iter().filter(is_asked_for).cloned().collect();
    if asked_for.is_empty() {
        return Ok(Vec::new());
    }
    Ok(apt::with_all_they_need(&asked_for)?.into_iter().filter(|name| dependencies.contains(name)).collect())
}
