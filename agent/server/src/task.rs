//! What a look or a change has to work with. Both are blocking code, on a thread of their
//! supervisor.

use std::path::Path;

use drover_platform::{current, packages::PackageManager, services::ServiceManager};
use drover_proto::{
    ErrorCode,
    v1::{AttemptId, Outcome, Problem, Report},
};

use crate::{masks::Masks, wire::Spec};

/// What passes between the work and its agent.
#[derive(Clone, Default)]
pub(crate) struct Signals {
    pub phase: String,
    /// Why the work is to end.
    pub cancelled: Option<&'static str>,
    /// The machine wants this process gone.
    pub terminated: bool,
    /// The lockout guard wants the agent to open a new link.
    pub wants_link: bool,
    /// The agent has opened that link.
    pub linked: bool,
}

/// The work's way to its agent, which may be away.
pub(crate) trait AgentChannel: Send + Sync {
    fn signals(&self) -> Signals;
    fn signal(&self, change: &dyn Fn(&mut Signals));
    /// Sends output to whoever reads the attempt live.
    fn print(&self, bytes: &[u8]);
}

pub(crate) struct Task {
    pub spec: Spec,
    pub masks: Masks,
    pub agent: Box<dyn AgentChannel>,
    pub services: &'static dyn ServiceManager,
    pub packages: &'static dyn PackageManager,
}

impl Task {
    pub(crate) fn new(spec: Spec, masks: Masks, agent: Box<dyn AgentChannel>) -> Self {
        Self {
            spec,
            masks,
            agent,
            services: current::services(),
            packages: current::packages(),
        }
    }

    pub(crate) fn id(&self) -> AttemptId {
        AttemptId {
            job: self.spec.job.clone(),
            step: self.spec.step,
        }
    }

    pub(crate) fn dir(&self) -> &Path {
        self.spec.settings.dir()
    }

    /// Whether the job may show what only some of this machine's users may read.
    pub(crate) fn may_read_private(&self) -> bool {
        self.spec
            .node_context
            .as_ref()
            .is_some_and(|node_context| node_context.may_read_private)
    }

    /// Tells people what is going on. A change writes its phase down first.
    pub(crate) fn announce(&self, phase: &str) {
        self.agent
            .signal(&|signals| phase.clone_into(&mut signals.phase));
    }

    pub(crate) fn check_cancel(&self) -> Result<(), Problem> {
        match self.agent.signals().cancelled {
            Some(why) => Err(Problem::new(ErrorCode::Cancelled, why)),
            None => Ok(()),
        }
    }
}

/// Gives the outcome for a problem that came before anything was changed.
pub(crate) fn outcome_of(problem: &Problem) -> Outcome {
    match problem.code() {
        ErrorCode::Unsupported
        | ErrorCode::SecretFile
        | ErrorCode::OwnData
        | ErrorCode::StalePreview
        | ErrorCode::Protected
        | ErrorCode::NoBackup
        | ErrorCode::Private => Outcome::Refused,
        ErrorCode::Cancelled => Outcome::Cancelled,
        ErrorCode::TimedOut => Outcome::TimedOut,
        _ => Outcome::Failed,
    }
}

/// Reports a problem that came before anything was changed.
pub(crate) fn report_untouched(problem: Problem) -> Report {
    Report::with_problem(outcome_of(&problem), problem)
}
