//! Serves a shell, a copy or a forward, which so outlives the agent as a command does.

use std::{io, path::Path, thread};

use drover_ops::operations::{
    Call, streams,
    streams::{FORWARD, LISTEN, SHELL, Tunnel},
};
use drover_platform::processes::TreeSpawner;
use drover_proto::{
    ErrorCode,
    limits::STREAM_WINDOW_BYTES,
    time::millis,
    v1::{Outcome, Problem, Report},
};
use drover_streams::{Caller, Tether, cut_short, host, tunnel, tunnel::Role};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{report::hand_over, shell};
use crate::{
    command::{
        state::{Shared, cancelled, terminated},
        tree::TreeOwner,
    },
    transfer,
    wire::Spec,
};

pub(super) fn serves(spec: &Spec) -> bool {
    streams::ALL
        .iter()
        .any(|operation| operation.name == spec.operation)
}

pub(super) async fn serve(
    spec: Spec,
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
    spawner: &dyn TreeSpawner,
    report_path: &Path,
) -> io::Result<()> {
    let started = Instant::now();
    let call = Call::new(&spec.operation, serde_json::from_str(&spec.params)?);
    let (mut report, spared) = match call {
        Ok(call) if call.operation.name == SHELL.name => match call.parse() {
            Ok(params) => shell::serve(&params, &spec, callers, shared, spawner).await,
            Err(problem) => (cut_short(problem), None),
        },
        Ok(call) => (
            serve_one_caller(call, spec, callers, shared)
                .await
                .unwrap_or_else(cut_short),
            None,
        ),
        Err(problem) => (Report::with_problem(Outcome::Refused, problem), None),
    };
    report.duration_ms = millis(started.elapsed());
    hand_over(&report, report_path, shared).await;
    // This process stays as the parent of what a shell has spared, and tidies up when that ends.
    if let Some(mut processes) = spared {
        tokio::select! {
            () = processes.until_gone() => {}
            () = terminated(shared) => {}
        }
    }
    Ok(())
}

async fn serve_one_caller(
    call: Call,
    spec: Spec,
    callers: mpsc::Receiver<Caller>,
    shared: &Shared,
) -> Result<Report, Problem> {
    let tether = Tether::new(STREAM_WINDOW_BYTES);
    let work = async {
        let role = match call.operation.name {
            name if name == FORWARD.name => Role::Dial(call.parse::<Tunnel>()?.address),
            name if name == LISTEN.name => {
                Role::Accept(tunnel::bind(&call.parse::<Tunnel>()?.address).await?)
            }
            _ => return copy(call, spec, tether.clone()).await,
        };
        Ok(tunnel::serve(&tether, role).await)
    };
    let cancelling = async {
        tether.close(Problem::new(ErrorCode::Cancelled, cancelled(shared).await));
        std::future::pending().await
    };
    tokio::select! {
        report = work => report,
        never = host(&tether, callers) => match never {},
        never = cancelling => never,
    }
}

async fn copy(call: Call, spec: Spec, tether: Tether) -> Result<Report, Problem> {
    let (done, report) = oneshot::channel();
    let runtime = Handle::current();
    thread::Builder::new()
        .spawn(move || {
            // Sending fails only if the supervisor is ending, and waits for no report.
            let _ = done.send(transfer::serve(&call, &spec, &tether, &runtime));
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
