//! The order in which a change's inverses are carried out.
//!
//! They go last first. What complicates this is that a service must load its files after they are
//! back.

use drover_ops::change::{Run, ServiceVerb};

use crate::{
    change::{
        context::Goal,
        record::{Inverse, MadeFolder, Record, ServiceGoal, StoredGoal, UndoAction},
    },
    files::Shape,
};

/// One act of an undo. An inverse can have two, of which the later decides how it has gone.
#[derive(Clone)]
pub(crate) struct UndoMove {
    /// The place of its inverse among the record's inverses.
    pub inverse: usize,
    pub action: UndoAction,
}

impl UndoMove {
    pub(crate) fn goal(&self) -> Option<Box<dyn Goal>> {
        match &self.action {
            UndoAction::Restore(goal) | UndoAction::Repeat(goal) => Some(goal.clone().into_goal()),
            UndoAction::Impossible(_) => None,
        }
    }
}

/// Gives the moves for the inverses that have not been carried out yet.
pub(crate) fn order(record: &Record) -> Vec<UndoMove> {
    let (mut moves, repeats) = due_moves(record);
    moves.reverse();
    let mut last = start_after_files(record, &mut moves);
    for repeat in without_duplicates(repeats) {
        let Some(at) = drain_around(record, &repeat, &moves) else {
            last.push(repeat);
            continue;
        };
        if moves[at + 1..].iter().any(may_need_loading) {
            last.push(repeat.clone());
        }
        moves.insert(at, repeat);
    }
    // Reloading the firewall's service drops the rules that are not in its file, so these are put
    // back once more.
    if !last.is_empty() {
        last.extend(
            moves
                .iter()
                .filter(|it| matches!(it.action, UndoAction::Restore(StoredGoal::Firewall(_))))
                .cloned(),
        );
    }
    moves.extend(last);
    moves
}

/// Gives the moves that restore something, and apart from them those that repeat an action, each in
/// the order of the change.
fn due_moves(record: &Record) -> (Vec<UndoMove>, Vec<UndoMove>) {
    let mut moves = Vec::new();
    let mut repeats = Vec::new();
    // An undo that left a file behind has had the services load that, so they must load it again
    // once it is back.
    let lacks_a_file = record.lacks_a_file();
    let loads = |inverse: &Inverse| {
        matches!(
            inverse.action,
            UndoAction::Repeat(_) | UndoAction::Restore(StoredGoal::Service(_))
        )
    };
    for (at, inverse) in record
        .inverses
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.spent || lacks_a_file && loads(it))
    {
        let next = UndoMove {
            inverse: at,
            action: spare_contents(inverse.action.clone()),
        };
        match &inverse.action {
            UndoAction::Repeat(StoredGoal::Service(goal))
                if was_not_running(record, &goal.name, at) => {}
            UndoAction::Repeat(_) => repeats.push(next),
            _ => moves.push(next),
        }
    }
    (moves, repeats)
}

/// Whether an inverse ahead of `before` stops the service, because the change had started it.
fn was_not_running(record: &Record, name: &str, before: usize) -> bool {
    record.inverses[..before]
        .iter()
        .any(|inverse| inverse.action.restores_service(name, ServiceVerb::Stop))
}

fn may_need_loading(next: &UndoMove) -> bool {
    matches!(
        next.action,
        UndoAction::Restore(
            StoredGoal::Path(_)
                | StoredGoal::Packages(_)
                | StoredGoal::Missing(_)
                | StoredGoal::Run(_)
        )
    )
}

/// Has a service that the change stopped start on its old files. Its start waits for the files that
/// come back next. Commands may need it running, so for files that come back after those, this
/// returns a restart to end with.
fn start_after_files(record: &Record, moves: &mut [UndoMove]) -> Vec<UndoMove> {
    let is_file = |next: &UndoMove| {
        matches!(
            next.action,
            UndoAction::Restore(StoredGoal::Path(_) | StoredGoal::MadeFolder(_))
        )
    };
    let mut restarts = Vec::new();
    for mut at in (0..moves.len()).rev() {
        let UndoMove {
            inverse,
            action: UndoAction::Restore(StoredGoal::Service(goal)),
        } = moves[at].clone()
        else {
            continue;
        };
        if goal.verb != ServiceVerb::Start {
            continue;
        }
        while moves.get(at + 1).is_some_and(is_file) {
            moves.swap(at, at + 1);
            at += 1;
        }
        if moves[at..].iter().any(is_file) && !was_not_running(record, &goal.name, inverse) {
            let restart = ServiceGoal {
                verb: ServiceVerb::Restart,
                ..goal
            };
            restarts.push(UndoMove {
                inverse,
                action: UndoAction::Repeat(StoredGoal::Service(restart)),
            });
        }
    }
    restarts
}

/// A service that the change reloaded twice needs only the last reload again.
fn without_duplicates(mut repeats: Vec<UndoMove>) -> Vec<UndoMove> {
    let all = repeats.clone();
    repeats.retain(|repeat| {
        !all.iter()
            .any(|later| match (&repeat.action, &later.action) {
                (
                    UndoAction::Repeat(StoredGoal::Service(one)),
                    UndoAction::Repeat(StoredGoal::Service(other)),
                ) => {
                    later.inverse > repeat.inverse
                        && one.name == other.name
                        && one.verb == other.verb
                }
                _ => false,
            })
    });
    repeats
}

/// A plan may put a restart between two commands, as between a drain and an undrain. The restart is
/// then repeated before the first of them is undone. This finds the place of that undo among
/// `moves`.
fn drain_around(record: &Record, repeat: &UndoMove, moves: &[UndoMove]) -> Option<usize> {
    let step = record
        .account
        .steps
        .get(record.inverses[repeat.inverse].entry)?
        .step;
    let mut later: Vec<&str> = record
        .commands
        .range(step + 1..)
        .map(|(_, command)| command.trim())
        .collect();
    let mut earlier = Vec::new();
    let mut has_put_back = false;
    for (at, next) in moves.iter().enumerate() {
        if let UndoAction::Restore(StoredGoal::Run(Run {
            command: undo,
            undo: forward,
            ..
        })) = &next.action
        {
            if next.inverse > repeat.inverse {
                later.extend(forward.as_deref().map(str::trim));
            } else if has_put_back {
                earlier.push((at, undo.trim()));
            }
        }
        has_put_back |= next.inverse < repeat.inverse && may_need_loading(next);
    }
    if later.is_empty() {
        return None;
    }
    // A command whose undo is the very command that follows the restart is surely the drain.
    let matching = earlier.iter().find(|(_, undo)| later.contains(undo));
    matching.or(earlier.first()).map(|(at, _)| *at)
}

/// A record's inverse for a new folder is the only one that removes a path without saying what it
/// expects there.
fn spare_contents(action: UndoAction) -> UndoAction {
    match action {
        UndoAction::Restore(StoredGoal::Path(goal))
            if goal.want.shape == Shape::Absent && goal.expect.is_none() =>
        {
            UndoAction::Restore(StoredGoal::MadeFolder(MadeFolder(goal)))
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{change::record::PathGoal, files::Stamp};

    fn file() -> UndoAction {
        let goal = PathGoal {
            expect: Some(Stamp::default()),
            ..PathGoal::default()
        };
        UndoAction::Restore(StoredGoal::Path(goal))
    }

    fn reload() -> UndoAction {
        UndoAction::Repeat(StoredGoal::Service(ServiceGoal::undoing(
            "web",
            ServiceVerb::Reload,
        )))
    }

    /// Gives the places of the inverses in the order in which they are carried out.
    fn order_of(actions: Vec<UndoAction>) -> Vec<usize> {
        let inverses = actions.into_iter().map(|action| Inverse::new(0, action));
        let record = Record {
            inverses: inverses.collect(),
            ..Record::default()
        };
        order(&record).iter().map(|next| next.inverse).collect()
    }

    #[test]
    fn a_service_is_reloaded_once_and_after_its_files_are_back() {
        assert_eq!(
            order_of(vec![file(), reload(), file(), reload()]),
            [2, 0, 3]
        );
    }

    #[test]
    fn a_service_that_the_change_stopped_starts_on_its_old_files() {
        let start = UndoAction::restoring_service("web", ServiceVerb::Start);
        assert_eq!(order_of(vec![file(), start, file()]), [2, 0, 1]);
    }

    #[test]
    fn a_service_that_the_change_started_is_not_reloaded() {
        let stop = UndoAction::restoring_service("web", ServiceVerb::Stop);
        assert_eq!(order_of(vec![stop, file(), reload()]), [1, 0]);
    }
}
