//! Submits a job and keeps its board up to date, across lost connections.

use std::time::Duration;

use drover_proto::{
    ErrorCode,
    time::rough,
    v1::{
        CancelRequest, JobEvent, NodeResult, Problem, Rollout, SubmitRequest, WatchRequest,
        job_event::Event,
    },
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tonic::Streaming;

use super::{Board, Source};
use crate::{client::Client, show};

/// How long to keep trying to reach the relay about a job that it has confirmed.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(600);
/// The same for one that it has not. It is short, since trying again may start the job.
pub(super) const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);
pub(super) const RETRY: Duration = Duration::from_millis(300);

pub(super) struct Watcher<'a> {
    pub client: &'a Client,
    pub board: &'a watch::Sender<Board>,
    /// Until the job ends, rather than for its present state.
    pub wait: bool,
    pub on_result: &'a dyn Fn(&Board, &NodeResult),
}

impl Watcher<'_> {
    pub(super) async fn run(&self, source: &Source) -> Result<(), Problem> {
        let mut again = false;
        let mut lost_at = None;
        loop {
            let problem = match self.open(source, again).await {
                Ok(events) => {
                    if lost_at.take().is_some() {
                        show::note("Reconnected.");
                    }
                    match self.read(events, matches!(source, Source::New(_))).await {
                        Ok(true) => return Ok(()),
                        Ok(false) => continue,
                        Err(problem) => problem,
                    }
                }
                Err(problem) => problem,
            };
            if !matches!(
                problem.code(),
                ErrorCode::Unreachable | ErrorCode::UntrustedRelay
            ) {
                return Err(problem);
            }
            let since = *lost_at.get_or_insert_with(|| {
                show::note(&format!("Lost the relay ({problem}). Trying again."));
                Instant::now()
            });
            self.check_patience(since, source.id(), &problem)?;
            again = true;
            sleep(RETRY.max(since.elapsed() / 10).min(10 * RETRY)).await;
        }
    }

    fn check_patience(&self, since: Instant, id: &str, problem: &Problem) -> Result<(), Problem> {
        let (patience, state) = match self.board.borrow().job {
            Some(_) => (RECONNECT_PATIENCE, "The job goes on"),
            None => (SUBMIT_PATIENCE, "The relay may or may not have the job"),
        };
        if since.elapsed() < patience {
            return Ok(());
        }
        let why = format!(
            "gave up after {}: {problem}. {state}; `drover job {id} --wait` will tell",
            rough(patience)
        );
        Err(Problem::new(ErrorCode::Unreachable, why))
    }

    async fn open(&self, source: &Source, again: bool) -> Result<Streaming<JobEvent>, Problem> {
        let confirmed = self.board.borrow().job.is_some();
        let after = self.board.borrow().cursor;
        if let (Source::New(request), false) = (source, confirmed) {
            return self
                .client
                .call(async |rpc| {
                    rpc.submit(SubmitRequest {
                        again,
                        ..request.clone()
                    })
                    .await
                })
                .await;
        }
        let request = WatchRequest {
            job: source.id().to_owned(),
            after,
            snapshot: !self.wait,
        };
        self.client
            .call(async |rpc| rpc.watch(request.clone()).await)
            .await
    }

    /// False if the stream was left early, for a snapshot to follow.
    async fn read(
        &self,
        mut events: Streaming<JobEvent>,
        submitted: bool,
    ) -> Result<bool, Problem> {
        loop {
            match events
                .message()
                .await?
                .ok_or_else(|| Problem::new(ErrorCode::Unreachable, "it closed the stream"))?
                .event
            {
                Some(Event::Job(job)) if self.board.borrow().job.is_none() => {
                    show::warn(&job.warnings);
                    if submitted && job.rollout.is_none() {
                        show::review::announce(&job);
                    }
                    self.board.send_modify(|board| {
                        // Its real stage follows the results that led to it.
                        board.rollout = job.rollout.as_ref().map(|_| Rollout::default());
                        board.job = Some(job);
                    });
                    if submitted && !self.wait {
                        return Ok(false);
                    }
                }
                Some(Event::Results(batch)) => self.board.send_modify(|board| {
                    for result in batch.results {
                        (self.on_result)(board, &result);
                        board.record(result);
                    }
                }),
                Some(Event::Rollout(rollout)) => self
                    .board
                    .send_modify(|board| board.rollout = Some(rollout)),
                Some(Event::End(_)) => return Ok(true),
                Some(Event::Job(_)) | None => {}
            }
        }
    }
}

/// Keeps asking until the relay answers.
pub(super) async fn cancel(client: &Client, id: &str) -> Result<(), Problem> {
    loop {
        match client
            .call(async |rpc| rpc.cancel(CancelRequest { job: id.to_owned() }).await)
            .await
        {
            Err(problem) if problem.code() == ErrorCode::Unreachable => sleep(RETRY).await,
            answer => return answer.map(drop),
        }
    }
}
