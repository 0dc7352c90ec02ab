//! The agent's side of a command: have a supervisor started, and collect its report.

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
};

use data_encoding::HEXLOWER;
use drover_node::{Attempt, Context, Executor, ledger::PHASE_RUNNING};
use drover_proto::{
    ids,
    limits::MAX_CAPACITY,
    operations::{Call, command::Command},
    private_file,
    v1::{AttemptId, Empty, Kind, Outcome, PipeDown, PipeUp, Report},
};
use futures_util::future::BoxFuture;
use prost::Message;
use tokio::sync::mpsc;

use crate::{
    launcher::Launcher,
    wire::{self, Hearer, Say, Speaker, Spec},
};

const DEFAULT_MAX_COMMANDS: u32 = 16;

#[derive(clap::Args, Debug, Clone)]
#[group(id = "server")]
pub struct Options {
    /// How many commands may run at once; more wait at the relay
    #[arg(
        long,
        value_name = "N",
        default_value_t = DEFAULT_MAX_COMMANDS,
        value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CAPACITY)),
    )]
    pub max_commands: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_commands: DEFAULT_MAX_COMMANDS }
    }
}

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    capacity: u32,
    /// Where a supervisor leaves its report when no agent is there to take it.
    reports: PathBuf,
    launcher: Launcher,
    /// Supervisors that still hold a report which this agent has been given.
    unreleased: Mutex<BTreeMap<AttemptId, Speaker>>,
}

impl Executor for Server {
    const KIND: Kind = Kind::Server;
    type Options = Options;

    async fn open(options: Options, context: Context) -> anyhow::Result<Self> {
        let reports = context.dir.canonicalize()?.join("reports");
        private_file::create_dir(&reports)?;
        let (launcher, unreleased) = Default::default();
        Ok(Self(Arc::new(Shared { capacity: options.max_commands, reports, launcher, unreleased })))
    }

    fn capacity(&self) -> u32 {
        self.0.capacity
    }

    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        if let Err(problem) = call.parse::<Command>().and_then(|command| command.check()) {
            return Box::pin(async move { Report::because(Outcome::Refused, &problem.code, problem.message) });
        }
        // Bound and connected before this returns, so that a pipe finds the socket and comes second.
        let sockets = self
            .address(&attempt.id)
            .and_then(|address| Ok((UnixListener::bind_addr(&address)?, self.connect(&attempt.id)?)));
        let server = self.clone();
        Box::pin(async move {
            let (hearer, mut speaker) = match server.launch(&attempt.id, sockets).await {
                Ok(connection) => connection,
                Err(error) => {
                    let why =
                        format!("the node could not start a process ({error}); check its memory and process limits");
                    return Report::because(Outcome::Refused, "no_supervisor", why);
                }
            };
            let command = serde_json::Value::Object(call.params).to_string();
            drop(
                speaker
                    .say(Say::Start(Spec { command, job: attempt.id.job.clone(), node: attempt.node.clone() }))
                    .await,
            );
            server.collect(&attempt, hearer, speaker).await.unwrap_or_else(|| {
                let why =
                    "the command's supervisor was killed, so it may still be running; check before running it again";
                Report::uncertain(PHASE_RUNNING, "supervisor_lost", why)
            })
        })
    }

    fn recover(&self, attempt: Attempt) -> BoxFuture<'static, Option<Report>> {
        let server = self.clone();
        Box::pin(async move {
            let Ok((hearer, mut speaker)) = server.connect(&attempt.id) else {
                return server.left_report(&attempt.id);
            };
            drop(speaker.say(Say::Collect(Empty {})).await);
            server.collect(&attempt, hearer, speaker).await
        })
    }

    fn release(&self, attempt: &AttemptId) {
        drop(fs::remove_file(self.report_path(attempt)));
        if let Some(mut speaker) = self.0.unreleased.lock().ok().and_then(|mut held| held.remove(attempt)) {
            tokio::spawn(async move { speaker.say(Say::Release(Empty {})).await });
        }
    }

    fn pipe(
        &self,
        attempt: AttemptId,
        mut from_reader: mpsc::Receiver<PipeUp>,
        to_reader: mpsc::Sender<PipeDown>,
    ) -> BoxFuture<'static, ()> {
        let connection = self.connect(&attempt);
        Box::pin(async move {
            let Ok((mut hearer, mut speaker)) = connection else { return };
            let upward = async {
                while let Some(frame) = from_reader.recv().await {
                    drop(speaker.say(Say::Up(frame)).await);
                }
            };
            let downward = async {
                while let Some(Say::Down(frame)) = hearer.next().await
                    && to_reader.send(frame).await.is_ok()
                {}
            };
            tokio::select! {
                () = upward => {}
                () = downward => {}
            }
        })
    }
}

impl Server {
    /// A name for the attempt that is unique on this machine and safe in a path.
    fn key(&self, attempt: &AttemptId) -> String {
        let digest = ids::sha256(&[self.0.reports.as_os_str().as_bytes(), &attempt.encode_to_vec()].concat());
        HEXLOWER.encode(&digest[..16])
    }

    fn report_path(&self, attempt: &AttemptId) -> PathBuf {
        self.0.reports.join(self.key(attempt))
    }

    /// An abstract socket needs nothing of the disk, which may be full.
    fn address(&self, attempt: &AttemptId) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("drover-command-{}", self.key(attempt)))
    }

    fn connect(&self, attempt: &AttemptId) -> io::Result<(Hearer, Speaker)> {
        let stream = UnixStream::connect_addr(&self.address(attempt)?)?;
        stream.set_nonblocking(true)?;
        wire::split(stream.try_into()?)
    }

    async fn launch(
        &self,
        attempt: &AttemptId,
        sockets: io::Result<(UnixListener, (Hearer, Speaker))>,
    ) -> io::Result<(Hearer, Speaker)> {
        let (listener, (mut hearer, speaker)) = sockets?;
        self.0.launcher.launch(listener, &self.report_path(attempt)).await?;
        hearer.next().await.ok_or_else(|| io::Error::other("its supervisor did not come up"))?;
        Ok((hearer, speaker))
    }

    async fn collect(&self, attempt: &Attempt, mut hearer: Hearer, mut speaker: Speaker) -> Option<Report> {
        let mut cancelled = false;
        loop {
            tokio::select! {
                heard = hearer.next() => match heard {
                    Some(Say::Report(report)) => {
                        self.0.unreleased.lock().ok()?.insert(attempt.id.clone(), speaker);
                        return Some(*report);
                    }
                    Some(_) => {}
                    None => return self.left_report(&attempt.id),
                },
                () = attempt.cancel.cancelled(), if !cancelled => {
                    cancelled = true;
                    drop(speaker.say(Say::Cancel(Empty {})).await);
                }
            }
        }
    }

    fn left_report(&self, attempt: &AttemptId) -> Option<Report> {
        Report::decode(fs::read(self.report_path(attempt)).ok()?.as_slice()).ok()
    }
}
