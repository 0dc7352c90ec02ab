//! How long a client keeps trying, and the calls about a job that are safe to repeat.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    v1::{CancelRequest, Decision, Problem},
};
use tokio::time::{Instant, sleep};

use super::api::JobApi;

/// What a relay answers to a decision that it has already acted on.
const ALREADY_DECIDED: [ErrorCode; 4] = [
    ErrorCode::Ended,
    ErrorCode::Denied,
    ErrorCode::Halted,
    ErrorCode::OtherRound,
];

/// When to try again, and when to give up. A person at a terminal can wait for much longer than an
/// MCP client does.
#[derive(Debug, Clone, Copy)]
pub struct RetryPolicy {
    /// The errors that following a job waits out. Any other ends it at once.
    pub transient: &'static [ErrorCode],
    /// How long to keep trying while the relay has not confirmed the job. It should be short, since
    /// trying again may start the job.
    pub submit_timeout: Duration,
    /// How long to keep trying once the relay has confirmed the job.
    pub reconnect_timeout: Duration,
    pub min_delay: Duration,
    pub max_delay: Duration,
}

impl RetryPolicy {
    /// The longer the relay has been away, the less often it is asked.
    pub(super) fn delay_after(&self, outage: Duration) -> Duration {
        (outage / 10).clamp(self.min_delay, self.max_delay)
    }
}

/// Cancels a job, and keeps asking until the relay answers. The caller decides when to stop
/// waiting.
pub async fn cancel(api: impl JobApi, id: &str, policy: &RetryPolicy) -> Result<(), Problem> {
    loop {
        match api.cancel(CancelRequest { job: id.to_owned() }).await {
            Err(problem) if problem.code() == ErrorCode::Unreachable => {
                sleep(policy.min_delay).await
            }
            answer => return answer,
        }
    }
}

/// Approves, denies, pauses or resumes a job. It keeps trying for a while, since deciding twice is
/// the same as deciding once.
pub async fn decide(
    api: impl JobApi,
    decision: Decision,
    policy: &RetryPolicy,
) -> Result<(), Problem> {
    let mut first_failure = None;
    loop {
        let Err(problem) = api.decide(decision.clone()).await else {
            return Ok(());
        };
        // An earlier try may have been heard, and the change be over by now.
        if first_failure.is_some() && ALREADY_DECIDED.contains(&problem.code()) {
            return Ok(());
        }
        if problem.code() != ErrorCode::Unreachable {
            return Err(problem);
        }
        if first_failure.get_or_insert_with(Instant::now).elapsed() > policy.submit_timeout {
            let id = &decision.job;
            let message = format!(
                "{problem}. The relay may or may not have the decision; `drover job {id}` will tell"
            );
            return Err(Problem::new(ErrorCode::Unreachable, message));
        }
        sleep(policy.min_delay).await;
    }
}
