//! Brings a stored goal back to life.

use super::accept::{AcceptGoal, UnacceptGoal};
use crate::change::{context::Goal, record::StoredGoal};

impl StoredGoal {
    pub(crate) fn into_goal(self) -> Box<dyn Goal> {
        match self {
            Self::Path(goal) => Box::new(goal),
            Self::Service(goal) => Box::new(goal),
            Self::Packages(goal) => Box::new(goal),
            Self::DatabaseReversal(goal) => Box::new(goal),
            Self::Run(goal) => Box::new(goal),
            Self::Agent(goal) => Box::new(goal),
            Self::Missing(goal) => Box::new(goal),
            Self::Leftovers(goal) => Box::new(goal),
            Self::Firewall(goal) => Box::new(goal),
            Self::MadeFolder(goal) => Box::new(goal),
            Self::Accept(subject) => Box::new(AcceptGoal(subject)),
            Self::Unaccept(subject, job) => Box::new(UnacceptGoal { subject, job }),
        }
    }
}
