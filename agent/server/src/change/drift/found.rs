//! Keeps the drift that a change has found, so that neither the change nor its undo accepts it by
//! the way.

use std::collections::BTreeSet;

use super::{baselines, observe::Observer};
use crate::{
    change::record::{Aspect, Baseline, Condition, FoundDrift, Subject},
    task::Task,
};

impl FoundDrift {
    pub(crate) fn among(task: &Task, subjects: &BTreeSet<Subject>) -> Self {
        let mut found = Self::default();
        let observer = Observer::new(task);
        for was in subjects
            .iter()
            .filter_map(|subject| baselines::of(task, subject))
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
                if ran != running || were_down != down {
                    found.unsettled.push((was.subject.clone(), Aspect::Running));
                }
                if booted != boot {
                    found.unsettled.push((was.subject.clone(), Aspect::Boot));
                }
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
                && baselines::of(task, &was.subject).is_some_and(|now| now.job == job)
                && baselines::save(task, was).is_ok()
            {
                subjects.retain(|(subject, _)| *subject != was.subject);
            }
        }
    }

    /// Forgets the drift of these subjects in the `decided` aspect, or in both if none is given.
    pub(crate) fn settle(&mut self, subjects: &[Subject], decided: Option<Aspect>) {
        self.unsettled.retain(|(subject, aspect)| {
            decided.is_some_and(|decided| decided != *aspect) || !subjects.contains(subject)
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
            }) = baselines::of(task, subject).map(|old| old.condition)
                && let Condition::Service {
                    running,
                    boot,
                    down,
                } = &mut new.condition
            {
                match aspect {
                    Aspect::Running => {
                        *running = ran;
                        *down = were_down;
                    }
                    Aspect::Boot => *boot = booted,
                }
            }
        }
    }
}
