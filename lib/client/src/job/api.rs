//! The calls that following a job needs.

use drover_proto::v1::{
    CancelRequest, Decision, JobEvent, Problem, SubmitRequest, WatchRequest,
    operator_client::OperatorClient,
};
use tokio_stream::Stream;
use tonic::{Status, Streaming, body::Body, client::GrpcService};

/// The operators' calls about jobs, each tried once.
///
/// It is implemented for a gRPC client on any channel, such as the relay's in-process one. A caller
/// that dials and signs each call by itself, as the CLI does, implements it too.
pub trait JobApi {
    type Events: Stream<Item = Result<JobEvent, Status>> + Unpin;

    fn submit(&self, request: SubmitRequest)
    -> impl Future<Output = Result<Self::Events, Problem>>;
    fn watch(&self, request: WatchRequest) -> impl Future<Output = Result<Self::Events, Problem>>;
    fn cancel(&self, request: CancelRequest) -> impl Future<Output = Result<(), Problem>>;
    fn decide(&self, decision: Decision) -> impl Future<Output = Result<(), Problem>>;
}

impl<C> JobApi for OperatorClient<C>
where
    C: GrpcService<Body, ResponseBody = Body, Error = Status> + Clone,
{
    type Events = Streaming<JobEvent>;

    async fn submit(&self, request: SubmitRequest) -> Result<Self::Events, Problem> {
        Ok(Self::submit(&mut self.clone(), request).await?.into_inner())
    }

    async fn watch(&self, request: WatchRequest) -> Result<Self::Events, Problem> {
        Ok(Self::watch(&mut self.clone(), request).await?.into_inner())
    }

    async fn cancel(&self, request: CancelRequest) -> Result<(), Problem> {
        Self::cancel(&mut self.clone(), request).await?;
        Ok(())
    }

    async fn decide(&self, decision: Decision) -> Result<(), Problem> {
        Self::decide(&mut self.clone(), decision).await?;
        Ok(())
    }
}
