//! The socket in a node's folder, through which its owner reaches the running agent.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use drover_proto::v1::Kind;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};

use super::{NodeStatus, Reply, Request};
use crate::{
    enrolment::Enrolment,
    link::LinkState,
    worker::{Activity, Input},
};

const NAME: &str = "owner.sock";
const MAX_REQUEST_BYTES: u64 = 256;
const PATIENCE: Duration = Duration::from_secs(10);

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd()).into()
}

pub(crate) struct Socket {
    pub kind: Kind,
    pub enrolment: Enrolment,
    pub worker: mpsc::Sender<Input>,
    pub activity: watch::Receiver<Activity>,
    pub link: watch::Receiver<LinkState>,
}

impl Socket {
    /// The caller must hold the folder's lock, which makes an old socket stale.
    pub(crate) fn bind(dir: &Path) -> io::Result<UnixListener> {
        drop(fs::remove_file(dir.join(NAME)));
        let listener = UnixListener::bind(short_path(&File::open(dir)?))?;
        fs::set_permissions(dir.join(NAME), fs::Permissions::from_mode(0o600)).map(|()| listener)
    }

    pub(crate) async fn serve(self, listener: UnixListener) {
        loop {
            let answered = match listener.accept().await {
                Ok((stream, _)) => timeout(PATIENCE, self.answer(stream)).await.unwrap_or_else(|late| Err(late.into())),
                Err(error) => Err(error),
            };
            if let Err(error) = answered {
                tracing::debug!("an owner's request failed: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn answer(&self, mut stream: UnixStream) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line).await?;
        let reply: Reply = self.obey(serde_json::from_str(&line)?).await.map(|()| self.status()).map_err(|error| {
            format!("the order holds for now, but will not survive a restart, because the journal cannot be written: {error}")
        });
        stream.write_all(&serde_json::to_vec(&reply)?).await
    }

    async fn obey(&self, request: Request) -> io::Result<()> {
        let Some(mode) = request else { return Ok(()) };
        let (done, written) = oneshot::channel();
        drop(self.worker.send(Input::Order(mode, done)).await);
        written.await.map_err(io::Error::other)?
    }

    fn status(&self) -> NodeStatus {
        NodeStatus::new(self.kind, &self.enrolment, *self.activity.borrow(), Some(self.link.borrow().clone()))
    }
}

impl NodeStatus {
    /// Without `link`, the agent is not running.
    pub(super) fn new(kind: Kind, enrolment: &Enrolment, activity: Activity, link: Option<LinkState>) -> Self {
        let agent_running = link.is_some();
        let link = link.unwrap_or_default();
        let (id, name) =
            link.admitted.or(enrolment.admitted.clone()).map(|admitted| (admitted.id, admitted.name)).unzip();
        Self {
            name,
            id,
            kind: kind.name().to_owned(),
            mode: activity.mode,
            access: enrolment.access,
            agent_running,
            relay: enrolment.relay.to_string(),
            transport: link.transport.map(|transport| transport.name().to_owned()),
            trouble: link.trouble,
            running: activity.running,
            unacknowledged: activity.held,
        }
    }
}

pub(super) async fn ask(dir: &Path, request: Request) -> io::Result<Reply> {
    let exchange = async {
        let mut stream = UnixStream::connect(short_path(&File::open(dir)?)).await?;
        stream.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes()).await?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await?;
        Ok(serde_json::from_slice(&reply)?)
    };
    timeout(PATIENCE, exchange).await?
}
