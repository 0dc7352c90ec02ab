//! The service that carries shells, copies and forwards.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use drover_ops::operations::{Call, streams::SHELL};
use drover_proto::{
    ErrorCode, header,
    v1::{
        AttemptId, Flow, Problem, ReplayPiece, ReplayRequest, flow::Part, streams_server::Streams,
    },
};
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

use super::Api;
use crate::{gate::Operator, hub::Hub};

#[tonic::async_trait]
impl Streams for Api {
    type OpenStream = BoxStream<Flow>;
    type ReplayStream = BoxStream<ReplayPiece>;

    async fn open(
        &self,
        request: Request<Streaming<Flow>>,
    ) -> Result<Response<Self::OpenStream>, Status> {
        let operator = Operator::of(&request)?;
        let [job, node] =
            [header::JOB, header::NODE].map(|name| header::get(&request, name).to_owned());
        self.may_attach(&operator, &job, &node).await?;
        let call = self.running_stream(&job, &node)?.ok_or_else(|| {
            Problem::new(
                ErrorCode::Ended,
                "the job is no shell, copy, forward or view that is running there; `drover job` \
                 shows it",
            )
        })?;
        if call.operation.name == SHELL.name {
            self.start_recording(&job, &node).await?;
        }

        let (sent, ended) = (Arc::<AtomicU64>::default(), CancellationToken::new());
        let counted = sent.clone();
        let from_operator = request.into_inner().map_ok(move |frame| {
            counted.fetch_add(size(&frame), Ordering::Relaxed);
            Flow {
                recorder: false,
                ..frame
            }
        });
        let from_operator = Box::pin(from_operator.take_until(ended.clone().cancelled_owned()));
        let from_node = self
            .flows
            .open(
                &self.hub,
                &node,
                AttemptId {
                    job: job.clone(),
                    step: 0,
                },
                from_operator,
            )
            .await?;
        let mut visit = Visit::begin(
            &self.hub,
            operator.name(),
            job,
            &node,
            sent,
            ended.drop_guard(),
        )?;
        Ok(Response::new(Box::pin(
            from_node.inspect_ok(move |frame| visit.count(frame)),
        )))
    }

    async fn replay(
        &self,
        request: Request<ReplayRequest>,
    ) -> Result<Response<Self::ReplayStream>, Status> {
        let operator = Operator::of(&request)?;
        let job = self.may_replay(&operator, &request.get_ref().job).await?;
        let pieces = self.read_recording(&job.id).await?;
        self.hub
            .with(|state| state.audit(operator.name(), "replay", &job.id, String::new()))?;
        Ok(Response::new(pieces))
    }
}

impl Api {
    /// The call, if it is a stream's, the node has been sent it, and no result has come.
    pub(super) fn running_stream(&self, job: &str, node: &str) -> Result<Option<Call>, Problem> {
        let body = self.hub.with(|state| {
            state.dispatcher.body(
                node,
                &AttemptId {
                    job: job.to_owned(),
                    step: 0,
                },
            )
        })?;
        Ok(body
            .and_then(|body| Call::decode(&body).ok())
            .filter(Call::is_stream))
    }
}

fn size(frame: &Flow) -> u64 {
    frame.part.as_ref().map_or(0, Part::encoded_len) as u64
}

/// One operator's time on one node's stream, as the audit log has it.
struct Visit {
    hub: Hub,
    operator: String,
    job: String,
    node_name: String,
    sent: Arc<AtomicU64>,
    received: u64,
    /// An operator who is sent nothing more, as when revoked, can send nothing more either.
    _ends_input: DropGuard,
}

impl Visit {
    fn begin(
        hub: &Hub,
        operator: &str,
        job: String,
        node: &str,
        sent: Arc<AtomicU64>,
        guard: DropGuard,
    ) -> Result<Self, Problem> {
        let node_name = hub.with(|state| {
            let name = state
                .registry
                .get(node)
                .map_or(node, |member| &member.record.name)
                .to_owned();
            state.audit(operator, "attach", &job, format!("on {name}"));
            name
        })?;
        Ok(Self {
            hub: hub.clone(),
            operator: operator.to_owned(),
            job,
            node_name,
            sent,
            received: 0,
            _ends_input: guard,
        })
    }

    fn count(&mut self, frame: &Flow) {
        self.received += size(frame);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let sent = self.sent.load(Ordering::Relaxed);
        let detail = format!(
            "on {}: {sent} bytes sent, {} received",
            self.node_name, self.received
        );
        drop(
            self.hub
                .with(|state| state.audit(&self.operator, "detach", &self.job, detail)),
        );
    }
}
