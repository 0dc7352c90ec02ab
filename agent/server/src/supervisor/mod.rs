//! The supervisor: a process that owns one attempt's pipes, timeout and result.

mod command;
mod exec;
mod input;
mod output;
mod peers;
mod shell;
pub(crate) mod step;
mod streams;
mod tree;
mod typed;

use std::{io, path::Path, time::Duration};

use command::{Purpose, Running};
use drover_host::private_file;
use drover_ops::operations::command::{Command, RUN};
use drover_proto::{
    ErrorCode,
    limits::RAW_READER_GRACE,
    v1::{Empty, Outcome, Report},
};
use prost::Message;
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
pub(crate) use tree::Cgroups;

use crate::{
    task::Signals,
    wire::{self, Spec, WireMessage},
};

/// How long output that history does not hold waits for a reader, once the command has ended.
const OUTPUT_LINGER: Duration = Duration::from_secs(10);

type Shared = watch::Sender<State>;

#[derive(Default)]
struct State {
    /// Stdout and stderr.
    outputs: [output::Output; 2],
    /// The furthest that any reader has acknowledged of each.
    read: [u64; 2],
    input: input::Input,
    readers: u32,
    agents: u32,
    signals: Signals,
    report: Option<Report>,
    /// The report is safe elsewhere.
    released: bool,
}

impl State {
    fn written(&self) -> [u64; 2] {
        self.outputs.each_ref().map(output::Output::written)
    }
}

/// For a command the runtime starts no thread, which keeps forking it safe.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(
    listener: std::os::unix::net::UnixListener,
    report_path: &Path,
    cgroups: &Cgroups,
) -> io::Result<()> {
    nix::sys::prctl::set_name(c"drover-command")?;
    let shared = Shared::default();
    watch_for_termination(shared.clone())?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let mut spec = receive_spec(&listener, &shared).await;
    let (calls, callers) = mpsc::channel(1);
    let peers =
        AbortOnDropHandle::new(tokio::spawn(peers::accept(listener, shared.clone(), calls)));

    if let Some(spec) = spec.take_if(|spec| streams::serves(spec)) {
        return streams::serve(spec, callers, &shared, cgroups, report_path).await;
    }
    drop(callers);
    if let Some(spec) = spec.take_if(|spec| spec.operation != RUN.name) {
        if let Some(report) = typed::serve(spec, &shared).await {
            hand_over(&report, report_path, &shared).await;
        }
        return Ok(());
    }
    let order =
        spec.and_then(|spec| Some((serde_json::from_str::<Command>(&spec.params).ok()?, spec)));
    let linger = if order.as_ref().is_some_and(|(command, _)| command.raw) {
        RAW_READER_GRACE
    } else {
        OUTPUT_LINGER
    };
    let mut running =
        order.map(|(command, spec)| Running::start(command, Purpose::Job, &spec, cgroups, &shared));
    let report = match &mut running {
        Some(Ok(running)) => running.finish(&shared).await,
        Some(Err(error)) => Report::because(
            Outcome::Refused,
            ErrorCode::CannotStart,
            format!("the node could not start a process: {error}"),
        ),
        None => Report::because(
            Outcome::Undelivered,
            ErrorCode::NeverStarted,
            "the agent stopped just before starting it; it is safe to run again",
        ),
    };
    hand_over(&report, report_path, &shared).await;

    let mut changes = shared.subscribe();
    tokio::select! {
        _ = changes.wait_for(|state| !report.is_truncated() || state.read == state.written() || state.signals.terminated) => {}
        () = unread_for(&shared, linger) => {}
    }
    drop(peers);
    shared.send_modify(|state| state.outputs = Default::default());
    if let Some(Ok(running)) = running {
        tokio::select! {
            () = running.outlast_children() => {}
            _ = changes.wait_for(|state| state.signals.terminated) => {}
        }
    }
    Ok(())
}

fn watch_for_termination(shared: Shared) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminate.recv().await;
        let why = "its supervisor was told to stop, as when the machine shuts down";
        shared.send_modify(|state| {
            (state.signals.cancelled, state.signals.terminated) = (Some(why), true)
        });
    });
    Ok(())
}

/// Takes the command from the agent that had this supervisor started, which connected first.
async fn receive_spec(listener: &UnixListener, shared: &Shared) -> Option<Spec> {
    let (mut incoming, mut outgoing) = wire::split(listener.accept().await.ok()?.0).ok()?;
    outgoing.send(WireMessage::Listening(Empty {})).await.ok()?;
    let WireMessage::Start(spec) = incoming.next().await? else {
        return None;
    };
    tokio::spawn(peers::serve_agent(incoming, outgoing, shared.clone()));
    Some(*spec)
}

/// Returns once an agent has released the report, or it is in a file for the next agent.
/// On a full disk it stays in memory until one comes.
async fn hand_over(report: &Report, path: &Path, shared: &Shared) {
    shared.send_modify(|state| state.report = Some(report.clone()));
    let mut changes = shared.subscribe();
    while changes
        .wait_for(|state| state.released || state.agents == 0)
        .await
        .is_ok_and(|state| !state.released)
    {
        let written = private_file::write(path, &report.encode_to_vec());
        // Without its folder the node itself is gone, and no agent will come.
        if written
            .err()
            .is_none_or(|error| error.kind() == io::ErrorKind::NotFound)
        {
            return;
        }
        if changes
            .wait_for(|state| state.agents > 0 || state.signals.terminated)
            .await
            .is_ok_and(|state| state.agents == 0)
        {
            return;
        }
    }
}

/// Resolves with the reason once the work is to end.
async fn cancelled(shared: &Shared) -> &'static str {
    let mut changes = shared.subscribe();
    let state = changes
        .wait_for(|state| state.signals.cancelled.is_some())
        .await;
    state
        .ok()
        .and_then(|state| state.signals.cancelled)
        .unwrap_or_default()
}

/// Returns once there has been no reader for `limit`.
async fn unread_for(shared: &Shared, limit: Duration) {
    let mut changes = shared.subscribe();
    loop {
        drop(changes.wait_for(|state| state.readers == 0).await);
        if timeout(limit, changes.wait_for(|state| state.readers > 0))
            .await
            .is_err()
        {
            return;
        }
    }
}
