//! The supervisor: a process that owns one attempt's pipes, timeout and result.
//!
//! [`run`] is its whole life. It has no log, since it outlives the agent, so the agent logs what it
//! hears of it.

mod peers;
mod report;
mod shell;
mod streams;
mod threaded;

use std::{io, path::Path, time::Duration};

use drover_ops::{
    operations,
    operations::{Call, ServerOperation, command::Command, streams::Shell},
};
use drover_platform::{processes, processes::TreeSpawner};
use drover_proto::{
    ErrorCode,
    limits::RAW_READER_GRACE,
    time::millis,
    v1::{Empty, Outcome, Problem, Report},
};
use drover_streams::IncomingStream;
use tokio::{net::UnixListener, sync::mpsc, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    command::{
        Purpose, Running,
        state::{Shared, State, terminated, unread_for, until, watch_for_termination},
        tree::TreeOwner,
    },
    transfer::Transfer,
    wire,
    wire::{RESUME, Spec, WireMessage},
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
    match spec {
        Some(spec) => supervisor.serve(spec, callers).await,
        None => {
            drop(callers);
            supervisor.report_never_started().await;
        }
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
    /// `callers` are the connections that want the attempt's stream.
    async fn serve(self, mut spec: Spec, callers: mpsc::Receiver<IncomingStream>) {
        let started = Instant::now();
        let shared = &self.shared;
        if spec.operation == RESUME {
            drop(callers);
            return self
                .finish(threaded::resume(spec, shared).await, started)
                .await;
        }
        let operation = match read_operation(&mut spec) {
            Ok(operation) => operation,
            Err(problem) => {
                drop(callers);
                return self
                    .hand_over(&Report::with_problem(Outcome::Refused, problem))
                    .await;
            }
        };
        // Where there is no stream, dropping the callers turns each of them away at once.
        let report = match operation {
            ServerOperation::Run(command) => {
                drop(callers);
                return self.serve_command(command, spec).await;
            }
            ServerOperation::Look(look) => {
                drop(callers);
                threaded::serve_look(look, spec, shared).await
            }
            ServerOperation::Drift(_) => {
                drop(callers);
                threaded::serve_drift(spec, shared).await
            }
            ServerOperation::Change(change) => {
                drop(callers);
                threaded::serve_change(change, spec, shared).await
            }
            ServerOperation::Shell(shell) => return self.serve_shell(shell, spec, callers).await,
            ServerOperation::Upload(upload) => {
                Some(streams::copy(Transfer::Upload(upload), spec, callers, shared).await)
            }
            ServerOperation::Download(download) => {
                Some(streams::copy(Transfer::Download(download), spec, callers, shared).await)
            }
            ServerOperation::Forward(forward) => {
                Some(streams::forward(forward, callers, shared).await)
            }
            ServerOperation::Listen(listen) => Some(streams::listen(listen, callers, shared).await),
        };
        self.finish(report, started).await;
    }

    /// Work that gives no report is left for the agent to resume.
    async fn finish(&self, report: Option<Report>, started: Instant) {
        if let Some(mut report) = report {
            report.duration_ms = millis(started.elapsed());
            self.hand_over(&report).await;
        }
    }

    async fn serve_shell(&self, shell: Shell, spec: Spec, callers: mpsc::Receiver<IncomingStream>) {
        let started = Instant::now();
        let (report, spared) =
            shell::serve(&shell, &spec, callers, &self.shared, self.spawner).await;
        self.finish(Some(report), started).await;
        // This process stays as the parent of what the shell has spared, and tidies up when that
        // ends.
        if let Some(mut processes) = spared {
            tokio::select! {
                () = processes.until_gone() => {}
                () = terminated(&self.shared) => {}
            }
        }
    }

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

/// Takes the parameters out of the spec, since they may be larger than all the files in a change.
fn read_operation(spec: &mut Spec) -> Result<ServerOperation, Problem> {
    let params =
        serde_json::from_str(&std::mem::take(&mut spec.params)).map_err(Problem::invalid)?;
    let operation = operations::lookup_on_server(&spec.operation)?;
    // The agent has checked the call, and doing so again would build its schema in every
    // supervisor.
    ServerOperation::from_call(&Call { operation, params })
}
