//! Serves a copy or a forward, which so outlives the agent as a command does.

use std::thread;

use drover_ops::operations::streams::{Forward, Listen};
use drover_proto::{
    ErrorCode,
    limits::STREAM_WINDOW_BYTES,
    v1::{Problem, Report},
};
use drover_streams::{Caller, Tether, cut_short, host, tunnel};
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
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |tether| {
        Ok(tunnel::serve(tether, tunnel::Role::Dial(forward.address)).await)
    })
    .await
}

pub(super) async fn listen(
    listen: Listen,
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |tether| {
        let listener = tunnel::bind(&listen.address).await?;
        Ok(tunnel::serve(tether, tunnel::Role::Accept(listener)).await)
    })
    .await
}

pub(super) async fn copy(
    transfer: Transfer,
    spec: Spec,
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
) -> Report {
    serve(callers, shared, async |tether| {
        copy_on_thread(transfer, spec, tether.clone()).await
    })
    .await
}

/// Runs `work` on a stream that callers carry, and that a cancel closes.
async fn serve(
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
    work: impl AsyncFnOnce(&Tether) -> Result<Report, Problem>,
) -> Report {
    let tether = Tether::new(STREAM_WINDOW_BYTES);
    let cancelling = async {
        tether.close(Problem::new(ErrorCode::Cancelled, cancelled(shared).await));
        std::future::pending().await
    };
    tokio::select! {
        report = work(&tether) => report.unwrap_or_else(cut_short),
        never = host(&tether, callers) => match never {},
        never = cancelling => never,
    }
}

async fn copy_on_thread(transfer: Transfer, spec: Spec, tether: Tether) -> Result<Report, Problem> {
    let (done, report) = oneshot::channel();
    let runtime = Handle::current();
    thread::Builder::new()
        .spawn(move || {
            // Sending fails only if the supervisor is ending, and waits for no report.
            let _ = done.send(transfer::serve(&transfer, &spec, &tether, &runtime));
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
