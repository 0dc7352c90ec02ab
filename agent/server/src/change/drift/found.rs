//! The drift that a change finds in what it touches. Its undo brings that back, and does not accept
//! it.
//!
//! Whether a service runs, and whether it starts at boot, drift apart. A change to the one does not
//! accept the other.

use std::collections::BTreeSet;

use drover_ops::change::ServiceVerb;
use serde::{Deserialize, Serialize};

use super::{Baseline, Condition, Observer, Subject, baseline_of};
use crate::{change::goal::Goal, task::Task};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aspect {
    Running,
    Boot,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FoundDrift {
    /// Those that no longer held when the change began.
    baselines: Vec<Baseline>,
    /// The drift of services with which the change has not dealt.
    unsettled: Vec<(Subject, Aspect)>,
}

impl FoundDrift {
    pub(crate) fn among(task: &Task, subjects: &BTreeSet<Subject>) -> Self {
        let (mut found, observer) = (Self::default(), Observer::new(task));
        for was in subjects
            .iter()
            .filter_map(|subject| baseline_of(task, subject))
        {
            let now = observer.observe(&was.subject).condition;
            if let Condition::Service {
                running: ran,
                boot: booted,
                down: were_down,
            } = &was.condition
                && let Condition::Service {
                    running,
                    boot,
                    down,
                } = &now
            {
                let aspects = [
                    (Aspect::Running, (ran, were_down) != (running, down)),
                    (Aspect::Boot, booted != boot),
                ];
                let drifted = aspects.into_iter().filter(|(_, differs)| *differs);
                found
                    .unsettled
                    .extend(drifted.map(|(aspect, _)| (was.subject.clone(), aspect)));
            }
            if was.condition != now {
                found.baselines.push(was);
            }
        }
        found
    }

    /// Call it when `job`, which found this, has been undone. Each of the undo's `subjects` that
    /// gets its earlier baseline back is taken off that list.
    pub(crate) fn reinstate(&self, task: &Task, job: &str, subjects: &mut Vec<(Subject, bool)>) {
        for was in &self.baselines {
            let is_undone = subjects.iter().any(|(subject, _)| *subject == was.subject);
            if is_undone
                && baseline_of(task, &was.subject).is_some_and(|now| now.job == job)
                && was.save(task).is_ok()
            {
                subjects.retain(|(subject, _)| *subject != was.subject);
            }
        }
    }

    /// Forgets what the goal decides.
    pub(crate) fn settle(&mut self, task: &Task, goal: &Goal) {
        let decided = match goal {
            Goal::Service(goal)
                if matches!(goal.verb, ServiceVerb::Enable | ServiceVerb::Disable) =>
            {
                Some(Aspect::Boot)
            }
            Goal::Service(_) => Some(Aspect::Running),
            _ => None,
        };
        self.unsettled.retain(|(subject, aspect)| {
            decided.is_some_and(|it| it != *aspect) || !goal.subjects(task).contains(subject)
        });
    }

    /// Gives a new baseline the old one's values for what is to stay drift.
    pub(super) fn keep_in(&self, task: &Task, new: &mut Baseline) {
        for (subject, aspect) in self
            .unsettled
            .iter()
            .filter(|(subject, _)| *subject == new.subject)
        {
            if let Some(Condition::Service {
                running: ran,
                boot: booted,
                down: were_down,
            }) = baseline_of(task, subject).map(|old| old.condition)
                && let Condition::Service {
                    running,
                    boot,
                    down,
                } = &mut new.condition
            {
                match aspect {
                    Aspect::Running => (*running, *down) = (ran, were_down),
                    Aspect::Boot => *boot = booted,
                }
            }
        }
    }
}
