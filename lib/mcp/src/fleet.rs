//! The operators' API, as tools use it.

use std::{collections::BTreeSet, time::Duration};

use drover_proto::{
    ErrorCode,
    limits::MAX_REPLY_BYTES,
    v1::{
        CancelRequest, Empty, JobEvent, Kind, ListNodesRequest, MatchRequest, Node, Outcome,
        Person, Problem, SubmitRequest, WatchRequest, job_event::Event,
        operator_client::OperatorClient, rollout::Stage,
    },
};
use drover_render::{Board, board::open_review};
use tokio::time::{Instant, sleep};
use tonic::{Status, Streaming, body::Body};
use tower::util::BoxCloneSyncService;

use crate::Order;

/// How long the relay may be away before that is an error.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);

/// A way to the relay that says who is calling.
pub type Line = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

#[derive(Clone)]
pub struct Fleet(pub Line);

/// A job, and what is known of it so far.
pub struct Following {
    fleet: Fleet,
    id: String,
    events: Option<Streaming<JobEvent>>,
    snapshot: bool,
    pub board: Board,
}

impl Fleet {
    pub fn rpc(&self) -> OperatorClient<Line> {
        OperatorClient::new(self.0.clone()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub async fn me(&self) -> Result<Person, Problem> {
        Ok(self.rpc().who_am_i(Empty {}).await?.into_inner())
    }

    pub async fn nodes(&self, selector: &str) -> Result<Vec<Node>, Problem> {
        Ok(self
            .rpc()
            .list_nodes(ListNodesRequest {
                selector: selector.to_owned(),
            })
            .await?
            .into_inner()
            .nodes)
    }

    /// The nodes that a job for this kind would have.
    pub async fn matches(&self, selector: &str, kind: Kind) -> Result<Vec<Node>, Problem> {
        let request = MatchRequest {
            selector: selector.to_owned(),
            kind: kind.into(),
        };
        let ids: BTreeSet<String> = self
            .rpc()
            .match_nodes(request)
            .await?
            .into_inner()
            .ids
            .into_iter()
            .collect();
        Ok(self
            .nodes(selector)
            .await?
            .into_iter()
            .filter(|node| ids.contains(&node.id))
            .collect())
    }

    pub async fn cancel(&self, job: &str) -> Result<(), Problem> {
        self.rpc()
            .cancel(CancelRequest {
                job: job.to_owned(),
            })
            .await
            .map(drop)
            .map_err(Problem::from)
    }

    /// A submission whose reply is lost is made again under the same id, which starts nothing
    /// twice.
    pub async fn submit(&self, id: &str, order: &Order) -> Result<Following, Problem> {
        let request = order.submission(id)?;
        let begun = Instant::now();
        let mut again = false;
        loop {
            match self
                .rpc()
                .submit(SubmitRequest {
                    again,
                    ..request.clone()
                })
                .await
                .map_err(Problem::from)
            {
                Ok(events) => {
                    return Ok(Following {
                        events: Some(events.into_inner()),
                        ..self.follow(id)
                    });
                }
                Err(problem) if problem.code() != ErrorCode::Unreachable => return Err(problem),
                Err(problem) if begun.elapsed() > PATIENCE => {
                    let doubt = format!(
                        "{problem}. The job {id} may or may not have started; ask about it first"
                    );
                    return Err(Problem::new(ErrorCode::Unreachable, doubt));
                }
                Err(_) => again = true,
            }
            sleep(RETRY).await;
        }
    }

    pub fn follow(&self, id: &str) -> Following {
        Following {
            fleet: self.clone(),
            id: id.to_owned(),
            events: None,
            snapshot: false,
            board: Board::default(),
        }
    }

    /// The job as it is now.
    pub async fn snapshot(&self, id: &str) -> Result<Board, Problem> {
        let mut following = Following {
            snapshot: true,
            ..self.follow(id)
        };
        following.until(|_| false).await?;
        following.board.closed = following
            .board
            .job
            .as_ref()
            .is_some_and(|job| job.finished_unix_ms.is_some());
        Ok(following.board)
    }
}

impl Following {
    /// Returns once `holds` does, or the job has ended. Dropping it loses nothing.
    pub async fn until(&mut self, holds: impl Fn(&Board) -> bool + Send) -> Result<(), Problem> {
        let mut lost_at = None;
        while !self.board.closed && !holds(&self.board) {
            match self.step().await {
                Ok(()) => lost_at = None,
                Err(problem)
                    if problem.code() != ErrorCode::Unreachable
                        || lost_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE =>
                {
                    return Err(problem);
                }
                Err(_) => {
                    self.events = None;
                    sleep(RETRY).await;
                }
            }
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<(), Problem> {
        let Some(events) = &mut self.events else {
            let request = WatchRequest {
                job: self.id.clone(),
                after: self.board.cursor,
                snapshot: self.snapshot,
            };
            self.events = Some(self.fleet.rpc().watch(request).await?.into_inner());
            return Ok(());
        };
        let cut = || {
            Problem::new(
                ErrorCode::Unreachable,
                "the relay has stopped answering; ask about the job again",
            )
        };
        match events.message().await?.ok_or_else(cut)?.event {
            Some(Event::Job(job)) => self.board.job = Some(job),
            Some(Event::Results(batch)) => batch
                .results
                .into_iter()
                .for_each(|result| self.board.record(result)),
            Some(Event::Rollout(rollout)) => self.board.rollout = Some(rollout),
            Some(Event::End(_)) => self.board.closed = true,
            None => {}
        }
        Ok(())
    }
}

/// Whether the job goes no further without a person.
pub fn is_pending(board: &Board) -> bool {
    let Some(job) = board.job.as_ref().filter(|_| !board.closed) else {
        return false;
    };
    if job.rollout.is_some() {
        return board.stage() == Some(Stage::Pending);
    }
    let is_held = |outcome| {
        matches!(
            outcome,
            Outcome::Waiting | Outcome::Refused | Outcome::Undelivered
        )
    };
    open_review(job).is_some()
        && board.count(is_held) == board.nodes()
        && board.count(|it| it == Outcome::Waiting) > 0
}
