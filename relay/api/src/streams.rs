//! The service that carries shells, copies and forwards.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use drover_core::{
    commands::{Audit, AuditAttach},
    dispatch::StepId,
};
use drover_ops::operations::{Call, streams::SHELL};
use drover_proto::{
    ErrorCode, header,
    ids::{JobId, NodeId},
    v1::{Flow, Problem, ReplayPiece, ReplayRequest, flow::Part, streams_server::Streams},
};
use drover_store::SharedState;
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming, codegen::BoxStream};

use crate::{
    auth::{Authenticated, job_of_call},
    services::Api,
};

#[tonic::async_trait]
impl Streams for Api {
    type OpenStream = BoxStream<Flow>;
    type ReplayStream = BoxStream<ReplayPiece>;

    async fn open(
        &self,
        request: Request<Streaming<Flow>>,
    ) -> Result<Response<Self::OpenStream>, Status> {
        let operator = Authenticated::with_role(&request)?;
        let job = job_of_call(header::get(&request, header::JOB));
        let node = NodeId::from(header::get(&request, header::NODE));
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

        let sent = Arc::<AtomicU64>::default();
        let ended = CancellationToken::new();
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
            .active
            .flows
            .open(&self.state, &node, &job, from_operator)
            .await?;
        let mut attachment = AuditedAttachment::begin(
            &self.state,
            operator.name(),
            job,
            &node,
            sent,
            ended.drop_guard(),
        )?;
        Ok(Response::new(Box::pin(
            from_node.inspect_ok(move |frame| attachment.count(frame)),
        )))
    }

    async fn replay(
        &self,
        request: Request<ReplayRequest>,
    ) -> Result<Response<Self::ReplayStream>, Status> {
        let operator = Authenticated::with_role(&request)?;
        let job = job_of_call(&request.get_ref().job);
        self.may_replay(&operator, &job).await?;
        let pieces = self.read_recording(&job).await?;
        self.state.apply(Audit {
            actor: operator.name(),
            action: "replay",
            subject: &job,
            detail: String::new(),
        })?;
        Ok(Response::new(pieces))
    }
}

impl Api {
    /// The call, if it is a stream's, the node has been sent it, and no result has come.
    pub(crate) fn running_stream(
        &self,
        job: &JobId,
        node: &NodeId,
    ) -> Result<Option<Call>, Problem> {
        let body = self
            .state
            .read(|core| core.sent_body(node, &StepId::whole_job(job)))?;
        Ok(body
            .and_then(|body| Call::decode(&body).ok())
            .filter(Call::is_stream))
    }
}

fn size(frame: &Flow) -> u64 {
    frame.part.as_ref().map_or(0, Part::encoded_len) as u64
}

/// One operator's time on one node's stream, as the audit log has it.
struct AuditedAttachment {
    state: SharedState,
    operator: String,
    job: JobId,
    node_name: String,
    sent: Arc<AtomicU64>,
    received: u64,
    /// An operator who is sent nothing more, as when revoked, can send nothing more either.
    _ends_input: DropGuard,
}

impl AuditedAttachment {
    fn begin(
        state: &SharedState,
        operator: &str,
        job: JobId,
        node: &NodeId,
        sent: Arc<AtomicU64>,
        ends_input: DropGuard,
    ) -> Result<Self, Problem> {
        let node_name = state.apply(AuditAttach {
            actor: operator,
            job: &job,
            node,
        })?;
        Ok(Self {
            state: state.clone(),
            operator: operator.to_owned(),
            job,
            node_name,
            sent,
            received: 0,
            _ends_input: ends_input,
        })
    }

    fn count(&mut self, frame: &Flow) {
        self.received += size(frame);
    }
}

impl Drop for AuditedAttachment {
    fn drop(&mut self) {
        let sent = self.sent.load(Ordering::Relaxed);
        let detail = format!(
            "on {}: {sent} bytes sent, {} received",
            self.node_name, self.received
        );
        self.state.tell(Audit {
            actor: &self.operator,
            action: "detach",
            subject: &self.job,
            detail,
        });
    }
}
