//! One job's events as a single stream, however often the connection breaks.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    v1::{Job, NodeResult, Problem, Rollout, SubmitRequest, WatchRequest, job_event::Event},
};
use tokio::time::{Instant, sleep_until};
use tokio_stream::StreamExt;

use super::{api::JobApi, retry::RetryPolicy};

/// What has happened to a job, or to the connection on which it is followed.
#[derive(Debug, PartialEq)]
pub enum Update {
    /// The relay has the job. This comes again each time that the watch is resumed.
    Job(Box<Job>),
    Results(Vec<NodeResult>),
    Rollout(Box<Rollout>),
    /// The job has ended, or the snapshot is complete. Nothing follows.
    End,
    /// The relay is out of reach, and is being tried again. This comes once for each outage.
    Disconnected(Problem),
    Reconnected,
}

#[derive(Debug, PartialEq)]
pub enum FollowError {
    /// The relay answered with an error that trying again would not mend.
    Refused(Problem),
    /// The relay stayed out of reach for `timeout`. Unless it had confirmed the job, nobody knows
    /// whether that has started.
    TimedOut {
        last: Problem,
        timeout: Duration,
        is_confirmed: bool,
    },
}

/// Submits a job or finds it, and yields its updates in order, with no result missed or repeated.
pub struct Follower<A: JobApi> {
    api: A,
    policy: RetryPolicy,
    id: String,
    /// This is sent until the relay has the job. Its `again` is set once it has been sent.
    submission: Option<SubmitRequest>,
    is_confirmed: bool,
    /// The highest sequence number that has been yielded.
    cursor: u64,
    /// The watch ends with the job's present state, instead of waiting for the job to end.
    snapshot: bool,
    events: Option<A::Events>,
    outage_began: Option<Instant>,
    retry_at: Option<Instant>,
}

impl<A: JobApi> Follower<A> {
    /// Follows a job that exists. Nothing is sent until the first update is asked for.
    pub fn watch(api: A, id: &str, policy: RetryPolicy) -> Self {
        Self {
            api,
            policy,
            id: id.to_owned(),
            submission: None,
            is_confirmed: false,
            cursor: 0,
            snapshot: false,
            events: None,
            outage_began: None,
            retry_at: None,
        }
    }

    /// Starts a job, and follows it. Nothing is sent until the first update is asked for.
    pub fn submit(api: A, request: SubmitRequest, policy: RetryPolicy) -> Self {
        let follower = Self::watch(api, &request.job, policy);
        Self {
            submission: Some(request),
            ..follower
        }
    }

    /// Ends with the job's present state, instead of waiting for the job to end.
    pub fn snapshot_only(self) -> Self {
        Self {
            snapshot: true,
            ..self
        }
    }

    /// Carries on from an earlier follower, which saw the job and its results up to `cursor`.
    pub fn resume_after(self, cursor: u64) -> Self {
        Self {
            submission: None,
            is_confirmed: true,
            cursor,
            ..self
        }
    }

    /// Waits only until the relay has accepted the submission. The policy's timeout counts from
    /// this call, so it includes the time that the first try takes to fail.
    pub async fn accepted(&mut self) -> Result<(), FollowError> {
        self.outage_began = Some(Instant::now());
        while let Err(problem) = self.open().await {
            self.schedule_retry(problem)?;
        }
        self.outage_began = None;
        self.submission = None;
        Ok(())
    }

    /// Waits for the next update. Dropping the future loses nothing, so it may be used in
    /// `select!`.
    pub async fn next(&mut self) -> Result<Update, FollowError> {
        loop {
            let update = match self.try_next().await {
                Ok(update) => update,
                Err(problem) => self.schedule_retry(problem)?,
            };
            if let Some(update) = update {
                return Ok(update);
            }
        }
    }

    /// Opens the stream if there is none, and otherwise reads one event from it.
    async fn try_next(&mut self) -> Result<Option<Update>, Problem> {
        let Some(events) = &mut self.events else {
            self.open().await?;
            return Ok(self.outage_began.take().map(|_| Update::Reconnected));
        };
        match events.next().await {
            Some(message) => Ok(message?.event.map(|event| self.record(event))),
            None => Err(Problem::new(ErrorCode::Unreachable, "it closed the stream")),
        }
    }

    async fn open(&mut self) -> Result<(), Problem> {
        if let Some(retry_at) = self.retry_at {
            sleep_until(retry_at).await;
            self.retry_at = None;
        }
        let events = match &mut self.submission {
            Some(submission) => {
                let request = submission.clone();
                // This is set before the call, because the caller may drop it halfway.
                submission.again = true;
                self.api.submit(request).await?
            }
            None => {
                let request = WatchRequest {
                    job: self.id.clone(),
                    after: self.cursor,
                    snapshot: self.snapshot,
                };
                self.api.watch(request).await?
            }
        };
        self.events = Some(events);
        Ok(())
    }

    fn record(&mut self, event: Event) -> Update {
        match event {
            Event::Job(job) => {
                self.is_confirmed = true;
                // A submission's own stream lasts as long as the job, so a snapshot needs a watch.
                if self.submission.take().is_some() && self.snapshot {
                    self.events = None;
                }
                Update::Job(Box::new(job))
            }
            Event::Results(batch) => {
                for result in &batch.results {
                    self.cursor = self.cursor.max(result.sequence);
                }
                Update::Results(batch.results)
            }
            Event::Rollout(rollout) => Update::Rollout(Box::new(rollout)),
            Event::End(_) => Update::End,
        }
    }

    /// Decides when to try again, or gives up. The first failure of an outage is also an update.
    fn schedule_retry(&mut self, problem: Problem) -> Result<Option<Update>, FollowError> {
        self.events = None;
        if !self.policy.transient.contains(&problem.code()) {
            return Err(FollowError::Refused(problem));
        }
        let is_new = self.outage_began.is_none();
        let outage = self.outage_began.get_or_insert_with(Instant::now).elapsed();
        let timeout = if self.is_confirmed {
            self.policy.reconnect_timeout
        } else {
            self.policy.submit_timeout
        };
        if outage >= timeout {
            self.outage_began = None;
            return Err(FollowError::TimedOut {
                last: problem,
                timeout,
                is_confirmed: self.is_confirmed,
            });
        }
        self.retry_at = Some(Instant::now() + self.policy.delay_after(outage));
        Ok(is_new.then_some(Update::Disconnected(problem)))
    }
}
