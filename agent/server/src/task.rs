//! What a look or a change has to work with. Both are blocking code, on a thread of their
//! supervisor.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use drover_proto::{
    ErrorCode,
    v1::{AttemptId, Problem},
};

use crate::{masks::Masks, wire::Spec};

const FIRST_POLL: Duration = Duration::from_micros(500);
const SLOWEST_POLL: Duration = Duration::from_millis(50);

/// What passes between the work and its agent.
#[derive(Clone, Default)]
pub(crate) struct Signals {
    pub phase: String,
    /// Why the work is to end.
    pub cancelled: Option<&'static str>,
    /// The machine wants this process gone.
    pub terminated: bool,
    pub wants_link: bool,
    pub linked: bool,
}

pub(crate) trait AgentChannel: Send + Sync {
    fn signals(&self) -> Signals;
    fn signal(&self, change: &dyn Fn(&mut Signals));
    /// For whoever reads the attempt live.
    fn print(&self, bytes: &[u8]);
}

pub(crate) struct Task {
    pub spec: Spec,
    pub masks: Masks,
    pub agent: Box<dyn AgentChannel>,
}

impl Task {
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

    /// Tells people what is going on. A change also has [`crate::change`] write its phase down.
    pub(crate) fn announce(&self, phase: &str) {
        self.agent
            .signal(&|signals| phase.clone_into(&mut signals.phase));
    }

    pub(crate) fn check_cancel(&self) -> Result<(), Problem> {
        self.agent
            .signals()
            .cancelled
            .map_or(Ok(()), |why| Err(Problem::new(ErrorCode::Cancelled, why)))
    }
}

/// Asks until there is an answer, at first often. `None` once `timeout` has run out.
pub(crate) fn poll<T>(timeout: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match ask() {
            None if started.elapsed() < timeout => {
                thread::sleep((started.elapsed() / 8).clamp(FIRST_POLL, SLOWEST_POLL))
            }
            answer => return answer,
        }
    }
}
