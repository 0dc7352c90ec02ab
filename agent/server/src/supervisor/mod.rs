//! The supervisor: a process that owns one attempt's pipes, timeout and result.
//!
//! [`run`] is its whole life. It has no log, since it outlives the agent, so the agent logs what it
//! hears of it.

mod peers;
mod report;
mod shell;
mod streams;
mod typed;

use std::{io, path::Path, time::Duration};

use drover_ops::operations::command::{Command, RUN};
use drover_platform::{processes, processes::TreeSpawner};
use drover_proto::{
    ErrorCode,
    limits::RAW_READER_GRACE,
    v1::{Empty, Outcome, Report},
};
use tokio::{net::UnixListener, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    command::{
        Purpose, Running,
        state::{Shared, State, unread_for, until, watch_for_termination},
    },
    wire,
    wire::{Spec, WireMessage},
};

/// How long output that history does not hold waits for a reader, once the command has ended.
const OUTPUT_LINGER: Duration = Duration::from_secs(10);

/// For a command the runtime starts no thread, which keeps forking it safe.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(
    listener: std::os::unix::net::UnixListener,
    report_path: &Path,
    spawner: &dyn TreeSpawner,
) -> io::Result<()> {
    processes::set_own_name(c"drover-command")?;
    let shared = Shared::default();
    watch_for_termination(shared.clone())?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    let spec = receive_spec(&listener, &shared).await;
    let (calls, callers) = mpsc::channel(1);
    let peers =
        AbortOnDropHandle::new(tokio::spawn(peers::accept(listener, shared.clone(), calls)));
    let supervisor = Supervisor {
        shared,
        spawner,
        report_path,
        peers,
    };
    let Some(spec) = spec else {
        drop(callers);
        supervisor.report_never_started().await;
        return Ok(());
    };
    if streams::serves(&spec) {
        return streams::serve(spec, callers, &supervisor.shared, spawner, report_path).await;
    }
    drop(callers);
    if spec.operation != RUN.name {
        if let Some(report) = typed::serve(spec, &supervisor.shared).await {
            supervisor.hand_over(&report).await;
        }
        return Ok(());
    }
    match serde_json::from_str(&spec.params) {
        Ok(command) => supervisor.serve_command(command, spec).await,
        Err(_) => supervisor.report_never_started().await,
    }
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

struct Supervisor<'a> {
    shared: Shared,
    spawner: &'a dyn TreeSpawner,
    /// Where the report goes if no agent is there to take it.
    report_path: &'a Path,
    /// The task that takes connections.
    peers: AbortOnDropHandle<()>,
}

impl Supervisor<'_> {
    async fn hand_over(&self, report: &Report) {
        report::hand_over(report, self.report_path, &self.shared).await;
    }

    async fn report_never_started(&self) {
        let why = "the agent stopped just before starting it; it is safe to run again";
        self.hand_over(&Report::because(
            Outcome::Undelivered,
            ErrorCode::NeverStarted,
            why,
        ))
        .await;
    }

    async fn serve_command(self, command: Command, spec: Spec) {
        let linger = if command.raw {
            RAW_READER_GRACE
        } else {
            OUTPUT_LINGER
        };
        let started = Running::start(command, Purpose::Job, &spec, self.spawner, &self.shared);
        // The spec holds a second copy of the command, which may be a long script.
        drop(spec);
        let mut running = match started {
            Ok(running) => running,
            Err(error) => {
                let why = format!("the node could not start a process: {error}");
                return self
                    .hand_over(&Report::because(
                        Outcome::Refused,
                        ErrorCode::CannotStart,
                        why,
                    ))
                    .await;
            }
        };
        let report = running.finish().await;
        self.hand_over(&report).await;
        if report.is_truncated() {
            let is_read = |state: &State| state.read == state.written() || state.signals.terminated;
            tokio::select! {
                () = until(&self.shared, is_read) => {}
                () = unread_for(&self.shared, linger) => {}
            }
        }
        drop(self.peers);
        self.shared
            .send_modify(|state| state.outputs = Default::default());
        running.outlast_children().await;
    }
}
