//! Takes what has drifted as the new normal. The new baseline is taken when the change ends, as for
//! any other.

use drover_ops::change::{Entry, steps::Accept};
use drover_proto::v1::Problem;

use crate::{
    change::{
        context::{Goal, Goals, Plan, Request, Scope, Step, StepExecutor, entry_of},
        drift,
        drift::baselines,
        record::{StoredGoal, Subject, UndoAction},
    },
    task::Task,
};

pub(crate) struct AcceptGoal(pub Subject);

/// It takes back what `job` has accepted.
pub(crate) struct UnacceptGoal {
    pub subject: Subject,
    pub job: String,
}

impl StepExecutor for Accept {
    fn goals(&self, request: &Request<'_>, _step: &Step) -> Result<Goals, Problem> {
        let mut goals = Goals::new();
        for pair in drift::compare(request.task, &self.only)?.drifted {
            goals.push(Box::new(AcceptGoal(pair.was.subject)));
        }
        Ok(goals)
    }

    fn may_show_private(&self) -> bool {
        true
    }
}

impl Goal for AcceptGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        let Self(subject) = self;
        let mut entry = self.outline(task);
        let drifted = drift::compare(task, &[subject.to_string()])?.drifted;
        let Some(pair) = drifted.iter().find(|pair| pair.was.subject == *subject) else {
            return Ok(Plan::reached(entry.summary));
        };
        entry.notes = pair.differences();
        entry.diff = pair.diff(task);
        Ok(Plan::to(
            entry,
            format!("{:?}", pair.now.condition),
            |change| {
                let job = change.record.job.clone();
                change.add_inverse(UndoAction::Restore(StoredGoal::Unaccept(
                    subject.clone(),
                    job,
                )));
                change.took_effect();
                Ok(())
            },
        ))
    }

    fn outline(&self, _task: &Task) -> Entry {
        entry_of(format!("accept {}", self.0))
    }

    fn scope(&self) -> Scope {
        Scope::System
    }

    fn depends_on(&self) -> Option<Scope> {
        None
    }

    fn subjects(&self, _task: &Task) -> Vec<Subject> {
        vec![self.0.clone()]
    }
}

impl Goal for UnacceptGoal {
    fn plan<'a>(&'a self, task: &'a Task) -> Result<Plan<'a>, Problem> {
        baselines::check_last_changed_by(task, &self.subject, &self.job)?;
        Ok(Plan::to(self.outline(task), String::new(), |change| {
            change.add_inverse(UndoAction::Restore(StoredGoal::Accept(
                self.subject.clone(),
            )));
            Ok(())
        }))
    }

    fn outline(&self, _task: &Task) -> Entry {
        entry_of(format!("count {} as drift again", self.subject))
    }

    fn scope(&self) -> Scope {
        Scope::System
    }

    fn depends_on(&self) -> Option<Scope> {
        None
    }

    fn subjects(&self, _task: &Task) -> Vec<Subject> {
        vec![self.subject.clone()]
    }
}
