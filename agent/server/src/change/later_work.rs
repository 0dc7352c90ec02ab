//! What people have done to services and packages since a change ended, which its undo must not
//! take back.

use drover_proto::v1::Problem;

use super::{
    drift,
    goal::Goal,
    record::{Record, UndoAction},
    service::strays,
    undo_order::{UndoMove, order},
};
use crate::{
    system::{apt, systemd::Unit},
    task::Task,
};

/// The moves that take back a change which has ended. A service for which `stays_stopped` holds is
/// not started just to load its old files. A daemon that has been started by hand cannot be made to
/// load them, so it remains.
pub(super) fn moves_sparing(record: &Record, stays_stopped: fn(&Unit) -> bool) -> Vec<UndoMove> {
    // What the change itself has stopped is nobody's later work.
    let is_spared = |unit: &Unit| {
        !record.has_stopped(unit.id()) && !unit.only_runs_once() && stays_stopped(unit)
    };
    let (mut moves, mut out_of_reach) = (order(record), Vec::new());
    for next in &mut moves {
        match &mut next.action {
            UndoAction::Repeat(Goal::Service(goal)) => {
                let ran = goal
                    .members
                    .iter()
                    .filter(|(_, ran)| **ran)
                    .map(|(name, _)| name)
                    .chain([&goal.unit]);
                for (name, unit) in ran.filter_map(|name| Some((name, Unit::read(name).ok()?))) {
                    let stray = strays::find(&unit).ok().flatten();
                    if is_spared(&unit) || stray.is_some() {
                        goal.stopped_since.push(name.clone());
                    }
                    out_of_reach.extend(stray.map(|pid| {
                        let what = format!(
                            "{}, with the files that it has loaded",
                            strays::describe(&unit, pid)
                        );
                        UndoMove {
                            inverse: next.inverse,
                            action: UndoAction::Impossible(what),
                        }
                    }));
                }
            }
            UndoAction::Restore(Goal::Packages(goal)) => goal.ended_job = Some(record.job.clone()),
            _ => {}
        }
    }
    moves.extend(out_of_reach);
    moves
}

/// Of the `dependencies` that `job` installed, those that somebody has asked for since, and those
/// that they need.
pub(super) fn wanted_packages(
    task: &Task,
    job: &str,
    dependencies: &[String],
) -> Result<Vec<String>, Problem> {
    if dependencies.is_empty() {
        return Ok(Vec::new());
    }
    let manual = apt::marked("showmanual")?;
    let is_asked_for =
        |name: &&String| manual.contains(*name) || drift::is_wanted_apart_from(task, name, job);
    let asked_for: Vec<String> = dependencies.iter().filter(is_asked_for).cloned().collect();
    if asked_for.is_empty() {
        return Ok(Vec::new());
    }
    Ok(apt::with_all_they_need(&asked_for)?
        .into_iter()
        .filter(|name| dependencies.contains(name))
        .collect())
}
