//! The agent's side of an attempt: have a supervisor started, and collect its report.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        net::{SocketAddr, UnixListener, UnixStream},
    },
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_ops::operations::{Call, Lookup, command::Command};
use drover_platform::{current, processes, processes::TrimOnDrop};
use drover_proto::{
    ErrorCode, ids,
    time::millis,
    v1::{AttemptId, Empty, Flow, Kind, Outcome, PipeDown, PipeUp, Problem, Report},
};
use drover_runtime::{Attempt, Context, Executor, LanPort, ledger::PHASE_RUNNING};
use futures_util::future::{BoxFuture, OptionFuture};
use prost::Message;
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::{
    change,
    launcher::Launcher,
    options::Options,
    trial, wire,
    wire::{RESUME, Settings, Spec, WireMessage, WireReader, WireWriter},
};

/// How long to keep trying for a supervisor that can pick a change up, as while the machine shuts
/// down.
const RESUME_TIMEOUT: Duration = Duration::from_secs(120);
const RESUME_RETRY: Duration = Duration::from_secs(1);

/// The supervisor's end of its socket, and the first connection to it.
struct Sockets {
    listener: UnixListener,
    incoming: WireReader,
    outgoing: WireWriter,
}

/// The executor of a server. It has a supervisor started for each attempt, and collects its report.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    capacity: u32,
    settings: Settings,
    /// Where a supervisor leaves its report when no agent is there to take it.
    reports: PathBuf,
    launcher: Launcher,
    /// Supervisors that still hold a report which this agent has been given.
    unreleased: Mutex<BTreeMap<AttemptId, WireWriter>>,
}

impl Executor for Server {
    const KIND: Kind = Kind::Server;
    const LOOKUP: Lookup = drover_ops::operations::lookup_on_server;
    type Options = Options;

    fn stands_alone(options: &Options) -> bool {
        options.lan.lan
    }

    fn lan_port(options: &Options) -> Option<LanPort> {
        options.lan.address().map(LanPort::Own)
    }

    async fn open(options: Options, context: Context) -> anyhow::Result<Self> {
        let dir = context.dir.canonicalize()?;
        let settings = Settings {
            dir: dir.as_os_str().as_bytes().to_vec(),
            service: current::services().owner_of(std::process::id()),
            keep_backups_ms: millis(options.keep_backups),
            keep_backups_bytes: u64::from(options.keep_backups_mib) << 20,
            package_lock_wait_ms: millis(options.package_lock_wait),
            program: trial::program()
                .and_then(|path| path.to_str())
                .map(str::to_owned),
        };
        trial::forget(&dir);
        let reports = dir.join("reports");
        private_file::create_dir(&reports)?;

        Ok(Self(Arc::new(Shared {
            capacity: options.max_commands,
            settings,
            reports,
            launcher: Launcher::default(),
            unreleased: Mutex::default(),
        })))
    }

    fn capacity(&self) -> u32 {
        self.0.capacity
    }

    fn operations(&self) -> Vec<&'static str> {
        drover_ops::operations::ServerOperation::NAMES.to_vec()
    }

    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        if let Err(problem) = check_before_start(&attempt, &call) {
            return Box::pin(std::future::ready(Report::with_problem(
                Outcome::Refused,
                problem,
            )));
        }
        // These are bound and connected before this returns, so that a pipe finds the socket and
        // comes second.
        let sockets = self.sockets(&attempt.id);
        let server = self.clone();
        Box::pin(async move {
            let operation = call.operation.name;
            let if_lost = report_of_lost_supervisor(&call);
            let params = serde_json::Value::Object(call.params).to_string();
            match server.supervise(&attempt, operation, params, sockets).await {
                Ok(Some(report)) => report,
                Ok(None) => server.resume(&attempt).await.unwrap_or(if_lost),
                Err(error) => {
                    tracing::debug!("no supervisor started: {error}");
                    let why = format!(
                        "the node could not start a process ({error}); check its memory and \
                         process limits"
                    );
                    Report::because(Outcome::Refused, ErrorCode::NoSupervisor, why)
                }
            }
        })
    }

    fn recover(&self, attempt: Attempt) -> BoxFuture<'static, Option<Report>> {
        let server = self.clone();
        Box::pin(async move {
            let report = match server.connect(&attempt.id) {
                Ok((incoming, mut outgoing)) => {
                    tracing::debug!("adopted the supervisor of an earlier agent");
                    tell(&mut outgoing, WireMessage::Collect(Empty {})).await;
                    server.collect(&attempt, incoming, outgoing).await
                }
                Err(_) => server.left_report(&attempt.id),
            };
            match report {
                // The supervisor that never started may be one that was only to pick a change up.
                Some(report)
                    if report.outcome() == Outcome::Undelivered
                        && change::last_phase(server.0.settings.dir(), &attempt.id).is_some() =>
                {
                    server.release(&attempt.id);
                    server.resume(&attempt).await
                }
                Some(report) => Some(report),
                None => server.resume(&attempt).await,
            }
        })
    }

    fn release(&self, attempt: &AttemptId) {
        // There is a file only if the supervisor ended while no agent was running.
        let _ = fs::remove_file(self.report_path(attempt));
        let held = self.unreleased().remove(attempt);
        if let Some(mut outgoing) = held {
            let releasing =
                async move { tell(&mut outgoing, WireMessage::Release(Empty {})).await };
            tokio::spawn(releasing.in_current_span());
        }
    }

    fn pipe(
        &self,
        attempt: AttemptId,
        from_reader: mpsc::Receiver<PipeUp>,
        to_reader: mpsc::Sender<PipeDown>,
    ) -> BoxFuture<'static, ()> {
        let connection = self.connect(&attempt);
        Box::pin(async move {
            if let Ok((incoming, outgoing)) = connection {
                wire::bridge(incoming, outgoing, from_reader, to_reader).await;
            }
        })
    }

    fn flow(
        &self,
        attempt: AttemptId,
        from: mpsc::Receiver<Flow>,
        to: mpsc::Sender<Flow>,
    ) -> BoxFuture<'static, ()> {
        let connection = self.connect(&attempt);
        Box::pin(async move {
            let _buffers = TrimOnDrop;
            if let Ok((incoming, outgoing)) = connection {
                wire::bridge(incoming, outgoing, from, to).await;
            }
        })
    }
}

impl Server {
    /// A name for the attempt that is unique on this machine and safe in a path.
    fn key(&self, attempt: &AttemptId) -> String {
        let digest = ids::sha256(
            &[
                self.0.reports.as_os_str().as_bytes(),
                &attempt.encode_to_vec(),
            ]
            .concat(),
        );
        HEXLOWER.encode(&digest[..16])
    }

    fn report_path(&self, attempt: &AttemptId) -> PathBuf {
        self.0.reports.join(self.key(attempt))
    }

    /// The socket needs nothing of the disk, which may be full.
    fn address(&self, attempt: &AttemptId) -> io::Result<SocketAddr> {
        processes::diskless_address(&format!("drover-command-{}", self.key(attempt)))
    }

    fn connect(&self, attempt: &AttemptId) -> io::Result<(WireReader, WireWriter)> {
        let stream = UnixStream::connect_addr(&self.address(attempt)?)?;
        stream.set_nonblocking(true)?;
        wire::split(stream.try_into()?)
    }

    fn sockets(&self, attempt: &AttemptId) -> io::Result<Sockets> {
        let listener = UnixListener::bind_addr(&self.address(attempt)?)?;
        let (incoming, outgoing) = self.connect(attempt)?;
        Ok(Sockets {
            listener,
            incoming,
            outgoing,
        })
    }

    /// An error means that nothing was started, and `None` that the supervisor died.
    async fn supervise(
        &self,
        attempt: &Attempt,
        operation: &str,
        params: String,
        sockets: io::Result<Sockets>,
    ) -> io::Result<Option<Report>> {
        let Sockets {
            listener,
            mut incoming,
            mut outgoing,
        } = sockets?;
        self.0
            .launcher
            .launch(listener, &self.report_path(&attempt.id))
            .await?;
        incoming
            .next()
            .await
            .ok_or_else(|| io::Error::other("its supervisor did not come up"))?;
        let spec = Spec {
            params,
            job: attempt.id.job.clone(),
            node: attempt.node.clone(),
            operation: operation.to_owned(),
            step: attempt.id.step,
            node_context: attempt.node_context.as_deref().cloned(),
            settings: self.0.settings.clone(),
        };
        tracing::debug!(operation, "started a supervisor");
        tell(&mut outgoing, WireMessage::Start(Box::new(spec))).await;
        Ok(self.collect(attempt, incoming, outgoing).await)
    }

    /// Picks up a change whose supervisor is gone. Returns `None` if the attempt is no change that
    /// had begun.
    async fn resume(&self, attempt: &Attempt) -> Option<Report> {
        let mut failures = 0;
        loop {
            let phase = change::last_phase(self.0.settings.dir(), &attempt.id)?;
            tracing::debug!(
                phase = phase_verb(&phase),
                "resuming a change from its record"
            );
            if let Ok(Some(report)) = self
                .supervise(attempt, RESUME, "{}".to_owned(), self.sockets(&attempt.id))
                .await
            {
                return Some(report);
            }
            failures += 1;
            if RESUME_RETRY * failures > RESUME_TIMEOUT {
                let why = "the change was interrupted, and the node cannot start a process to \
                           find out how far it came";
                return Some(Report::uncertain(&phase, ErrorCode::SupervisorLost, why));
            }
            tokio::time::sleep(RESUME_RETRY).await;
        }
    }

    /// Follows a supervisor until it reports. Returns `None` if it died without a report.
    async fn collect(
        &self,
        attempt: &Attempt,
        mut incoming: WireReader,
        mut outgoing: WireWriter,
    ) -> Option<Report> {
        let mut is_cancelled = false;
        let mut linking: Option<BoxFuture<'static, ()>> = None;
        loop {
            tokio::select! {
                message = incoming.next() => match message {
                    Some(WireMessage::Report(report)) => {
                        let outcome = report.outcome().name();
                        tracing::debug!(outcome, "its supervisor reported");
                        self.unreleased().insert(attempt.id.clone(), outgoing);
                        return Some(*report);
                    }
                    Some(WireMessage::Phase(phase)) => self.enter_phase(attempt, phase),
                    Some(WireMessage::WantLink(_)) => linking = Some(Box::pin(attempt.new_link())),
                    Some(_) => {}
                    None => return self.left_report(&attempt.id),
                },
                Some(()) = OptionFuture::from(linking.as_mut()) => {
                    linking = None;
                    tell(&mut outgoing, WireMessage::Linked(Empty {})).await;
                }
                () = attempt.cancel.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    tell(&mut outgoing, WireMessage::Cancel(Empty {})).await;
                }
            }
        }
    }

    fn enter_phase(&self, attempt: &Attempt, phase: String) {
        tracing::debug!(phase = phase_verb(&phase), "entered a phase");
        if phase.ends_with(trial::PHASE) {
            trial::take_up(self.0.settings.dir());
        }
        attempt.enter_phase(phase);
    }

    fn unreleased(&self) -> MutexGuard<'_, BTreeMap<AttemptId, WireWriter>> {
        // No change to the map can be left half made.
        self.0
            .unreleased
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the report that a supervisor has left behind, if it has.
    fn left_report(&self, attempt: &AttemptId) -> Option<Report> {
        let Ok(stored) = fs::read(self.report_path(attempt)) else {
            tracing::debug!("it has no supervisor, and none has left a report");
            return None;
        };
        match Report::decode(stored.as_slice()) {
            Ok(report) => {
                tracing::debug!(
                    outcome = report.outcome().name(),
                    "its supervisor left a report"
                );
                Some(report)
            }
            Err(error) => {
                tracing::warn!("its supervisor left a report that is damaged: {error}");
                None
            }
        }
    }
}

/// Refuses a command that could never run, before a process is started for it.
fn check_before_start(attempt: &Attempt, call: &Call) -> Result<(), Problem> {
    if !call.is::<Command>() {
        return Ok(());
    }
    call.parse::<Command>()?.check()?;
    if let Some(node_context) = &attempt.node_context
        && let Some(why) = node_context.withheld.values().next()
    {
        return Err(Problem::new(ErrorCode::NoSecret, why));
    }
    Ok(())
}

/// Says what is known of a call whose supervisor died, and left neither a report nor a record.
fn report_of_lost_supervisor(call: &Call) -> Report {
    if call.is::<Command>() {
        let why = "the command's supervisor was killed, so it may still be running; check before \
                   running it again";
        Report::uncertain(PHASE_RUNNING, ErrorCode::SupervisorLost, why)
    } else if call.is_stream() && call.mutates() {
        let why = "its supervisor was killed, so how far it came is not known";
        Report::uncertain(PHASE_RUNNING, ErrorCode::SupervisorLost, why)
    } else {
        // A change makes its record before it touches anything.
        let why = "its process was killed before it changed anything; try again";
        Report::because(Outcome::Failed, ErrorCode::SupervisorLost, why)
    }
}

/// A supervisor that cannot be told has gone, which the end of its messages shows.
async fn tell(supervisor: &mut WireWriter, message: WireMessage) {
    if let Err(error) = supervisor.send(message).await {
        tracing::debug!("its supervisor takes no more messages: {error}");
    }
}

/// Cuts a phase down to its verb, since the rest names a path or quotes a command, and must not
/// reach the log.
fn phase_verb(phase: &str) -> &str {
    let action = phase.strip_prefix("undoing: ").unwrap_or(phase);
    let rest = action.find(' ').map_or(0, |end| action.len() - end);
    &phase[..phase.len() - rest]
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_log_gets_no_more_of_a_phase_than_its_verb() {
        assert_eq!(phase_verb("running mysql -phunter2"), "running");
        assert_eq!(phase_verb("undoing: writing /srv/a b"), "undoing: writing");
        assert_eq!(phase_verb("checking"), "checking");
    }
}
