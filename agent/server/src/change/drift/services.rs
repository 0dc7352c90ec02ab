//! Whether a service runs, and whether it starts at boot, drift apart. A change to the one does not accept the other.

use std::collections::BTreeSet;

use drover_proto::change::ServiceVerb;
use serde::{Deserialize, Serialize};

use super::{Baseline, Condition, Observer, Subject, baseline_of};
use crate::{change::goal::Goal, task::Task};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Aspect {
    Running,
    Boot,
}

/// The drift that a change has found in its services, and has not dealt with.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ServiceDrift(Vec<(Subject, Aspect)>);

impl ServiceDrift {
    pub(in crate::change) fn among(task: &Task, subjects: &BTreeSet<Subject>) -> Self {
        let mut found = Vec::new();
        for subject in subjects.iter().filter(|subject| matches!(subject, Subject::Service(_))) {
            if let Some(Baseline {
                condition: Condition::Service { running: ran, boot: booted, down: were_down }, ..
            }) = baseline_of(task, subject)
                && let Condition::Service { running, boot, down } = Observer::new(task).observe(subject).condition
            {
                found.extend(((ran, were_down) != (running, down)).then(|| (subject.clone(), Aspect::Running)));
                found.extend((booted != boot).then(|| (subject.clone(), Aspect::Boot)));
            }
        }
        Self(found)
    }

    /// Forgets what the goal decides.
    pub(in crate::change) fn settle(&mut self, goal: &Goal) {
        let decided = match goal {
            Goal::Service(goal) if matches!(goal.verb, ServiceVerb::Enable | ServiceVerb::Disable) => {
                Some(Aspect::Boot)
            }
            Goal::Service(_) => Some(Aspect::Running),
            _ => None,
        };
        self.0
            .retain(|(subject, aspect)| decided.is_some_and(|it| it != *aspect) || !goal.subjects().contains(subject));
    }

    /// Gives a new baseline the old one's values for what is to stay drift.
    pub(super) fn keep_in(&self, task: &Task, new: &mut Baseline) {
        for (subject, aspect) in self.0.iter().filter(|(subject, _)| *subject == new.subject) {
            if let Some(Condition::Service { running: ran, boot: booted, down: were_down }) =
                baseline_of(task, subject).map(|old| old.condition)
                && let Condition::Service { running, boot, down } = &mut new.condition
            {
                match aspect {
                    Aspect::Running => (*running, *down) = (ran, were_down),
                    Aspect::Boot => *boot = booted,
                }
            }
        }
    }
}
