//! The agent's side of an attempt: have a supervisor started, and collect its report.

use std::{
    collections::BTreeMap,
    fs, io,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use data_encoding::HEXLOWER;
use drover_host::private_file;
use drover_ops::operations::{
    Call,
    command::{Command, RUN},
};
use drover_proto::{
    ErrorCode, ids,
    time::millis,
    v1::{AttemptId, Empty, Flow, Kind, Outcome, PipeDown, PipeUp, Report},
};
use drover_runtime::{Attempt, Context, Executor, ledger::PHASE_RUNNING};
use futures_util::future::{BoxFuture, OptionFuture};
use prost::Message;
use tokio::sync::mpsc;

use crate::{
    Options, change,
    launcher::Launcher,
    system::systemd,
    trial,
    wire::{self, RESUME, Settings, Spec, WireMessage, WireReader, WireWriter},
};

/// How long to keep trying for a supervisor that can pick a change up, as while the machine shuts
/// down.
const RESUME_TIMEOUT: Duration = Duration::from_secs(120);
const RESUME_RETRY: Duration = Duration::from_secs(1);

/// The supervisor's end, and the first connection to it.
type Sockets = (UnixListener, (WireReader, WireWriter));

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
    type Options = Options;

    fn stands_alone(options: &Options) -> bool {
        options.lan.lan
    }

    fn door(options: &Options) -> Option<std::net::SocketAddr> {
        options.lan.address()
    }

    async fn open(options: Options, context: Context) -> anyhow::Result<Self> {
        let dir = context.dir.canonicalize()?;
        let settings = Settings {
            dir: dir.as_os_str().as_bytes().to_vec(),
            service: systemd::own_service(),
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
        let (launcher, unreleased) = Default::default();
        Ok(Self(Arc::new(Shared {
            capacity: options.max_commands,
            settings,
            reports,
            launcher,
            unreleased,
        })))
    }

    fn capacity(&self) -> u32 {
        self.0.capacity
    }

    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        if call.operation.name == RUN.name
            && let Err(problem) = call.parse::<Command>().and_then(|command| command.check())
        {
            return Box::pin(async move { Report::with_problem(Outcome::Refused, problem) });
        }
        if call.operation.name == RUN.name
            && let Some(why) = attempt
                .node_context
                .as_ref()
                .and_then(|node_context| node_context.withheld.values().next())
        {
            return Box::pin(std::future::ready(Report::because(
                Outcome::Refused,
                ErrorCode::NoSecret,
                why,
            )));
        }
        // Bound and connected before this returns, so that a pipe finds the socket and comes
        // second.
        let sockets = self.sockets(&attempt.id);
        let server = self.clone();
        Box::pin(async move {
            let (operation, is_free) = (call.operation.name, call.is_stream() && call.mutates());
            let params = serde_json::Value::Object(call.params).to_string();
            let report = match server.supervise(&attempt, operation, params, sockets).await {
                Ok(Some(report)) => Some(report),
                Ok(None) => server.resume(&attempt).await,
                Err(error) => {
                    let why = format!(
                        "the node could not start a process ({error}); check its memory and \
                         process limits"
                    );
                    return Report::because(Outcome::Refused, ErrorCode::NoSupervisor, why);
                }
            };
            report.unwrap_or_else(|| {
                if operation == RUN.name {
                    let why = "the command's supervisor was killed, so it may still be running; \
                               check before running it again";
                    Report::uncertain(PHASE_RUNNING, ErrorCode::SupervisorLost, why)
                } else if is_free {
                    Report::uncertain(
                        PHASE_RUNNING,
                        ErrorCode::SupervisorLost,
                        "its supervisor was killed, so how far it came is not known",
                    )
                } else {
                    // A change makes its record before it touches anything.
                    Report::because(
                        Outcome::Failed,
                        ErrorCode::SupervisorLost,
                        "its process was killed before it changed anything; try again",
                    )
                }
            })
        })
    }

    fn recover(&self, attempt: Attempt) -> BoxFuture<'static, Option<Report>> {
        let server = self.clone();
        Box::pin(async move {
            let report = match server.connect(&attempt.id) {
                Ok((incoming, mut outgoing)) => {
                    drop(outgoing.send(WireMessage::Collect(Empty {})).await);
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
        drop(fs::remove_file(self.report_path(attempt)));
        if let Some(mut outgoing) = self
            .0
            .unreleased
            .lock()
            .ok()
            .and_then(|mut held| held.remove(attempt))
        {
            tokio::spawn(async move { outgoing.send(WireMessage::Release(Empty {})).await });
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
            let Ok(connection) = connection else { return };
            wire::bridge(
                connection,
                (from_reader, WireMessage::Up),
                (to_reader, WireMessage::into_down),
            )
            .await;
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
            let (Ok(connection), _buffers) = (connection, crate::system::memory::TrimOnDrop) else {
                return;
            };
            wire::bridge(
                connection,
                (from, WireMessage::Flow),
                (to, WireMessage::into_flow),
            )
            .await;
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

    /// An abstract socket needs nothing of the disk, which may be full.
    fn address(&self, attempt: &AttemptId) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("drover-command-{}", self.key(attempt)))
    }

    fn connect(&self, attempt: &AttemptId) -> io::Result<(WireReader, WireWriter)> {
        let stream = UnixStream::connect_addr(&self.address(attempt)?)?;
        stream.set_nonblocking(true)?;
        wire::split(stream.try_into()?)
    }

    fn sockets(&self, attempt: &AttemptId) -> io::Result<Sockets> {
        Ok((
            UnixListener::bind_addr(&self.address(attempt)?)?,
            self.connect(attempt)?,
        ))
    }

    /// An error means that nothing was started, and `None` that the supervisor died.
    async fn supervise(
        &self,
        attempt: &Attempt,
        operation: &str,
        params: String,
        sockets: io::Result<Sockets>,
    ) -> io::Result<Option<Report>> {
        let (listener, (mut incoming, mut outgoing)) = sockets?;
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
        drop(outgoing.send(WireMessage::Start(Box::new(spec))).await);
        Ok(self.collect(attempt, incoming, outgoing).await)
    }

    /// `None` if the attempt is no change that had begun.
    async fn resume(&self, attempt: &Attempt) -> Option<Report> {
        let mut failures = 0;
        loop {
            let phase = change::last_phase(self.0.settings.dir(), &attempt.id)?;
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

    async fn collect(
        &self,
        attempt: &Attempt,
        mut incoming: WireReader,
        mut outgoing: WireWriter,
    ) -> Option<Report> {
        let (mut cancelled, mut linking) = (false, None::<BoxFuture<'static, ()>>);
        loop {
            tokio::select! {
                heard = incoming.next() => match heard {
                    Some(WireMessage::Report(report)) => {
                        self.0.unreleased.lock().ok()?.insert(attempt.id.clone(), outgoing);
                        return Some(*report);
                    }
                    Some(WireMessage::Phase(phase)) => {
                        if phase.ends_with(trial::PHASE) {
                            trial::take_up(self.0.settings.dir());
                        }
                        attempt.enter_phase(phase);
                    }
                    Some(WireMessage::WantLink(_)) => linking = Some(Box::pin(attempt.new_link())),
                    Some(_) => {}
                    None => return self.left_report(&attempt.id),
                },
                Some(()) = OptionFuture::from(linking.as_mut()) => {
                    linking = None;
                    drop(outgoing.send(WireMessage::Linked(Empty {})).await);
                }
                () = attempt.cancel.cancelled(), if !cancelled => {
                    cancelled = true;
                    drop(outgoing.send(WireMessage::Cancel(Empty {})).await);
                }
            }
        }
    }

    fn left_report(&self, attempt: &AttemptId) -> Option<Report> {
        Report::decode(fs::read(self.report_path(attempt)).ok()?.as_slice()).ok()
    }
}
