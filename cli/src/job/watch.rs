//! Records a job's updates on its board, and tells the person when the relay is lost.

use std::time::Duration;

use drover_client::job::{self, FollowError, Follower, RetryPolicy, Update};
use drover_proto::{
    ErrorCode,
    time::rough,
    v1::{Job, NodeResult, Problem, Rollout},
};
use drover_render::Board;
use tokio::sync::watch::Sender;

use super::source::Source;
use crate::{client::Client, show};

pub(super) const RETRY_DELAY: Duration = Duration::from_millis(300);
pub(super) const RETRY_POLICY: RetryPolicy = RetryPolicy {
    transient: &[ErrorCode::Unreachable, ErrorCode::UntrustedRelay],
    submit_timeout: Duration::from_secs(30),
    reconnect_timeout: Duration::from_secs(600),
    min_delay: RETRY_DELAY,
    max_delay: Duration::from_secs(3),
};
/// How long a CLI that is about to exit tries to cancel its job.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Watcher<'a> {
    pub client: &'a Client,
    pub board: &'a Sender<Board>,
    /// It watches until the job ends, rather than only until it knows the job's present state.
    pub wait: bool,
    /// This is called with each result before that is recorded.
    pub on_result: &'a dyn Fn(&Board, &NodeResult),
}

impl<'a> Watcher<'a> {
    /// Makes a watcher that does nothing with a result but record it.
    pub(super) fn quiet(client: &'a Client, board: &'a Sender<Board>, wait: bool) -> Self {
        Self {
            client,
            board,
            wait,
            on_result: &|_, _| {},
        }
    }

    /// It may be run again on the same board, and then carries on from what that has.
    pub(super) async fn run(&self, source: &Source) -> Result<(), Problem> {
        let mut follower = self.follower(source);
        loop {
            match follower
                .next()
                .await
                .map_err(|error| explain(error, source.id()))?
            {
                Update::Job(job) => self.record_job(*job, source),
                Update::Results(results) => self.board.send_modify(|board| {
                    for result in results {
                        (self.on_result)(board, &result);
                        board.record(result);
                    }
                }),
                Update::Rollout(rollout) => self
                    .board
                    .send_modify(|board| board.rollout = Some(*rollout)),
                Update::Disconnected(problem) => {
                    show::note(&format!("Lost the relay ({problem}). Trying again."))
                }
                Update::Reconnected => show::note("Reconnected."),
                Update::End => return Ok(()),
            }
        }
    }

    fn follower(&self, source: &Source) -> Follower<&'a Client> {
        let mut follower = match source {
            Source::New(request) => Follower::submit(self.client, request.clone(), RETRY_POLICY),
            Source::Existing { id, .. } => Follower::watch(self.client, id, RETRY_POLICY),
        };
        if !self.wait {
            follower = follower.snapshot_only();
        }
        let board = self.board.borrow();
        if board.job.is_some() {
            follower = follower.resume_after(board.cursor);
        }
        follower
    }

    /// The board keeps the job as it was first seen, so that its warnings are shown once.
    fn record_job(&self, job: Job, source: &Source) {
        if self.board.borrow().job.is_some() {
            return;
        }
        show::warn(&job.warnings);
        if source.is_new() && job.rollout.is_none() {
            show::review::announce(&job);
        }
        self.board.send_modify(|board| {
            // Its real stage follows the results that led to it.
            board.rollout = job.rollout.as_ref().map(|_| Rollout::default());
            board.job = Some(job);
        });
    }
}

fn explain(error: FollowError, id: &str) -> Problem {
    match error {
        FollowError::Refused(problem) => problem,
        FollowError::TimedOut {
            last,
            timeout,
            is_confirmed,
        } => {
            let state = if is_confirmed {
                "The job goes on"
            } else {
                "The relay may or may not have the job"
            };
            let why = format!(
                "gave up after {}: {last}. {state}; `drover job {id} --wait` will tell",
                rough(timeout)
            );
            Problem::new(ErrorCode::Unreachable, why)
        }
    }
}

/// Cancels a job, and keeps asking until the relay answers.
pub(super) async fn cancel(client: &Client, id: &str) -> Result<(), Problem> {
    job::cancel(client, id, &RETRY_POLICY).await
}

/// Waits until something holds of the board.
pub(super) async fn until(board: &Sender<Board>, holds: impl FnMut(&Board) -> bool) {
    // This fails only once the sender is gone, and the sender is borrowed here.
    let _ = board.subscribe().wait_for(holds).await;
}
