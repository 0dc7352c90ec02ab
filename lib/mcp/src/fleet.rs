//! The operators' API, as tools use it.

use std::{collections::BTreeSet, time::Duration};

use drover_client::job::{FollowError, Follower, RetryPolicy, Update};
use drover_proto::{
    ErrorCode,
    limits::MAX_REPLY_BYTES,
    v1::{
        CancelRequest, Empty, Kind, ListNodesRequest, MatchRequest, Node, Person, Problem,
        operator_client::OperatorClient,
    },
};
use drover_render::Board;
use tonic::{Status, body::Body};
use tower::util::BoxCloneSyncService;

use crate::request::JobRequest;

/// MCP clients give up on a call after a minute, so the relay is not waited for long.
const RETRY_POLICY: RetryPolicy = RetryPolicy {
    transient: &[ErrorCode::Unreachable],
    submit_timeout: Duration::from_secs(20),
    reconnect_timeout: Duration::from_secs(20),
    min_delay: Duration::from_millis(500),
    max_delay: Duration::from_millis(500),
};

/// A gRPC channel to the relay that adds the caller's credential and limits to each request.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// The relay, as one caller sees it.
#[derive(Clone)]
pub struct Fleet(pub Channel);

/// A job, and what is known of it so far.
pub struct FollowedJob {
    follower: Follower<OperatorClient<Channel>>,
    pub board: Board,
}

impl Fleet {
    pub fn rpc(&self) -> OperatorClient<Channel> {
        OperatorClient::new(self.0.clone()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub async fn me(&self) -> Result<Person, Problem> {
        Ok(self.rpc().who_am_i(Empty {}).await?.into_inner())
    }

    pub async fn nodes(&self, selector: &str) -> Result<Vec<Node>, Problem> {
        let request = ListNodesRequest {
            selector: selector.to_owned(),
            allow_empty: false,
        };
        Ok(self.rpc().list_nodes(request).await?.into_inner().nodes)
    }

    /// The nodes that a job for this kind would have.
    pub async fn matches(&self, selector: &str, kind: Kind) -> Result<Vec<Node>, Problem> {
        let request = MatchRequest {
            selector: selector.to_owned(),
            kind: kind.into(),
        };
        let matched = self.rpc().match_nodes(request).await?.into_inner();
        let ids: BTreeSet<String> = matched.ids.into_iter().collect();
        let mut nodes = self.nodes(selector).await?;
        nodes.retain(|node| ids.contains(&node.id));
        Ok(nodes)
    }

    pub async fn cancel(&self, job: &str) -> Result<(), Problem> {
        let job = job.to_owned();
        self.rpc().cancel(CancelRequest { job }).await?;
        Ok(())
    }

    /// Returns once the relay has accepted the job.
    pub async fn submit(&self, id: &str, request: &JobRequest) -> Result<FollowedJob, Problem> {
        let mut follower = Follower::submit(self.rpc(), request.submission(id)?, RETRY_POLICY);
        match follower.accepted().await {
            Ok(()) => Ok(FollowedJob::new(follower)),
            Err(FollowError::Refused(problem)) => Err(problem),
            Err(FollowError::TimedOut { last, .. }) => Err(Problem::new(
                ErrorCode::Unreachable,
                format!("{last}. The job {id} may or may not have started; ask about it first"),
            )),
        }
    }

    pub fn follow(&self, id: &str) -> FollowedJob {
        FollowedJob::new(Follower::watch(self.rpc(), id, RETRY_POLICY))
    }

    /// Fetches the job as it is now.
    pub async fn snapshot(&self, id: &str) -> Result<Board, Problem> {
        let follower = Follower::watch(self.rpc(), id, RETRY_POLICY).snapshot_only();
        let mut followed = FollowedJob::new(follower);
        followed.until(|_| false).await?;
        let mut board = followed.board;
        // The end of a snapshot is not the end of the job.
        board.closed = board
            .job
            .as_ref()
            .is_some_and(|job| job.finished_unix_ms.is_some());
        Ok(board)
    }
}

impl FollowedJob {
    fn new(follower: Follower<OperatorClient<Channel>>) -> Self {
        Self {
            follower,
            board: Board::default(),
        }
    }

    /// Returns once `holds` does, or the job has ended. Dropping it loses nothing.
    pub async fn until(&mut self, holds: impl Fn(&Board) -> bool + Send) -> Result<(), Problem> {
        while !self.board.closed && !holds(&self.board) {
            match self.follower.next().await {
                Ok(update) => self.record(update),
                Err(FollowError::Refused(last) | FollowError::TimedOut { last, .. }) => {
                    return Err(last);
                }
            }
        }
        Ok(())
    }

    fn record(&mut self, update: Update) {
        match update {
            Update::Job(job) => self.board.job = Some(*job),
            Update::Results(results) => {
                for result in results {
                    self.board.record(result);
                }
            }
            Update::Rollout(rollout) => self.board.rollout = Some(*rollout),
            Update::End => self.board.closed = true,
            Update::Disconnected(_) | Update::Reconnected => {}
        }
    }
}
