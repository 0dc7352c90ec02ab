//! Serves a copy or a forward, which so outlives the agent as a command does.

use std::thread;

use drover_ops::operations::streams::{Forward, Listen};
use drover_proto::{
    ErrorCode,
    limits::STREAM_WINDOW_BYTES,
    v1::{Problem, Report},
};
use drover_streams::{IncomingStream, ResumableStream, cut_short, serve_first_session, tunnel};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use crate::{
    command::state::{Shared, cancelled},
    transfer,
    transfer::Transfer,
    wire::Spec,
};

pub(super) async fn forward(
    forward: Forward,
    callers: mpsc::Receiver<IncomingStream>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |stream| {
        Ok(tunnel::serve(stream, tunnel::Role::Dial(forward.address)).await)
    })
    .await
}

pub(super) async fn listen(
    listen: Listen,
    callers: mpsc::Receiver<IncomingStream>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |stream| {
        let listener = tunnel::bind(&listen.address).await?;
        Ok(tunnel::serve(stream, tunnel::Role::Accept(listener)).await)
    })
    .await
}

pub(super) async fn copy(
    transfer: Transfer,
    spec: Spec,
    callers: mpsc::Receiver<IncomingStream>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |stream| {
        copy_on_thread(transfer, spec, stream.clone()).await
    })
    .await
}

/// Runs `work` on a stream that callers carry, and that a cancel closes.
async fn serve(
    callers: mpsc::Receiver<IncomingStream>,
    shared: &Shared,
    work: impl AsyncFnOnce(&ResumableStream) -> Result<Report, Problem>,
) -> Report {
    let stream = ResumableStream::new(STREAM_WINDOW_BYTES);
    let cancelling = async {
        stream.close(Problem::new(ErrorCode::Cancelled, cancelled(shared).await));
        std::future::pending().await
    };
    tokio::select! {
        report = work(&stream) => report.unwrap_or_else(cut_short),
        never = serve_first_session(&stream, callers) => match never {},
        never = cancelling => never,
    }
}

async fn copy_on_thread(
    transfer: Transfer,
    spec: Spec,
    stream: ResumableStream,
) -> Result<Report, Problem> {
    let (done, report) = oneshot::channel();
    let runtime = Handle::current();
    thread::Builder::new()
        .spawn(move || {
            // Sending fails only if the supervisor is ending, and waits for no report.
            let _ = done.send(transfer::serve(&transfer, &spec, &stream, &runtime));
        })
        .map_err(|error| {
            Problem::new(
                ErrorCode::CannotStart,
                format!("the node could not start a thread: {error}"),
            )
        })?;
    let crashed = |_| {
        Report::uncertain(
            "copying",
            ErrorCode::AgentFault,
            "the copy failed midway; run it again to be sure of it",
        )
    };
    Ok(report.await.unwrap_or_else(crashed))
}
