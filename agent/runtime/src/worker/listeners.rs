//! `listen` on a device, so that its browser can reach a port of the operator's. A server has a
//! supervisor for that. A device has none, and listens on loopback alone.

use std::{collections::BTreeMap, net::IpAddr};

use drover_ops::operations::{
    Call,
    streams::{Listen, split_address},
};
use drover_proto::{
    ErrorCode,
    limits::STREAM_WINDOW_BYTES,
    v1::{AttemptId, Outcome, Problem, Report},
};
use drover_streams::{IncomingStream, ResumableStream, serve_first_session, tunnel, tunnel::Role};
use futures_util::future::BoxFuture;
use tokio::{net::TcpListener, sync::mpsc};

use crate::executor::Attempt;

/// Where to send the streams of each `listen` that is running.
#[derive(Default)]
pub(crate) struct Listeners(BTreeMap<AttemptId, mpsc::Sender<IncomingStream>>);

impl Listeners {
    /// A bridged node stands for another machine, whose browser could not reach the port.
    pub(crate) fn start(
        &mut self,
        attempt: Attempt,
        call: Call,
        is_bridged: bool,
    ) -> BoxFuture<'static, Report> {
        let (sender, incoming) = mpsc::channel(1);
        self.0.retain(|_, sender| !sender.is_closed());
        self.0.insert(attempt.id.clone(), sender);
        Box::pin(async move {
            let listener = match bind(&call, is_bridged).await {
                Ok(listener) => listener,
                Err(problem) => return Report::with_problem(Outcome::Refused, problem),
            };
            let stream = ResumableStream::new(STREAM_WINDOW_BYTES);
            let cancelling = async {
                attempt.cancel.cancelled().await;
                stream.close(Problem::new(ErrorCode::Cancelled, "it was cancelled"));
                std::future::pending().await
            };
            tokio::select! {
                report = tunnel::serve(&stream, Role::Accept(listener)) => report,
                never = serve_first_session(&stream, incoming) => match never {},
                never = cancelling => never,
            }
        })
    }

    pub(crate) fn find(&self, attempt: &AttemptId) -> Option<mpsc::Sender<IncomingStream>> {
        self.0.get(attempt).cloned()
    }
}

async fn bind(call: &Call, is_bridged: bool) -> Result<TcpListener, Problem> {
    let Listen { address } = call.parse()?;
    if is_bridged {
        return Err(Problem::new(
            ErrorCode::Unsupported,
            "a bridged app cannot listen; use a server on its network",
        ));
    }
    let (host, _) = split_address(&address)?;
    if host != "localhost" && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return Err(Problem::invalid(
            "a device listens on loopback alone; leave the address out",
        ));
    }
    tunnel::bind(&address).await
}
