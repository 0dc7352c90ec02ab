//! What people have done to services and packages since a change ended, which its undo must not
//! take back.

use drover_platform::services::{Service, ServiceManager};

use super::{order, order::UndoMove};
use crate::change::{
    record::{Record, ServiceGoal, StoredGoal, UndoAction},
    steps::service::unmanaged,
};

/// Gives the moves that take back a change which has ended. A service for which `stays_stopped`
/// holds is not started just to load its old files. A daemon that has been started by hand cannot
/// be made to load them, so it remains.
pub(crate) fn moves_sparing(
    services: &dyn ServiceManager,
    record: &Record,
    stays_stopped: fn(&Service) -> bool,
) -> Vec<UndoMove> {
    // What the change itself has stopped is nobody's later work.
    let is_spared = |service: &Service| {
        !record.has_stopped(&service.name) && !service.only_runs_once() && stays_stopped(service)
    };
    let mut moves = order::order(record);
    let mut out_of_reach = Vec::new();
    for next in &mut moves {
        match &mut next.action {
            UndoAction::Repeat(StoredGoal::Service(goal)) => {
                for remains in spare_services(services, goal, is_spared) {
                    out_of_reach.push(UndoMove {
                        inverse: next.inverse,
                        action: UndoAction::Impossible(remains),
                    });
                }
            }
            UndoAction::Restore(StoredGoal::Packages(goal)) => {
                goal.ended_job = Some(record.job.clone())
            }
            _ => {}
        }
    }
    moves.extend(out_of_reach);
    moves
}

/// Tells the goal which of its services to leave alone. Returns a description of each daemon that
/// has been started by hand.
fn spare_services(
    services: &dyn ServiceManager,
    goal: &mut ServiceGoal,
    is_spared: impl Fn(&Service) -> bool,
) -> Vec<String> {
    let members_that_ran = goal
        .members
        .iter()
        .filter(|(_, ran)| **ran)
        .map(|(name, _)| name);
    let mut remains = Vec::new();
    for name in members_that_ran.chain([&goal.name]) {
        // If the manager does not answer, the goal's own plan fails and says so.
        let Ok(service) = services.read(name) else {
            continue;
        };
        let by_hand = unmanaged::find(services, &service).unwrap_or(None);
        if is_spared(&service) || by_hand.is_some() {
            goal.stopped_since.push(name.clone());
        }
        if let Some(pid) = by_hand {
            let daemon = unmanaged::describe(services, &service, pid);
            remains.push(format!("{daemon}, with the files that it has loaded"));
        }
    }
    remains
}
