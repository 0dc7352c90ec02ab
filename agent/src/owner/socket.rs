//! The socket in a node's folder, through which its owner reaches the running agent.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use drover_proto::v1::Problem;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::{Desk, Request};
use crate::{Executor, journal::Mode, lan::Pairings};

/// A refusal is a code and a message.
type Reply<T> = Result<T, (String, String)>;

const NAME: &str = "owner.sock";
const MAX_REQUEST_BYTES: u64 = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd()).into()
}

pub(crate) struct Socket<E> {
    pub desk: Desk,
    pub executor: Arc<E>,
    /// Of a node whose door to the LAN the runtime keeps.
    pub pairings: Option<Arc<Pairings>>,
}

impl Socket<()> {
    /// The caller must hold the folder's lock, which makes an old socket stale.
    pub(crate) fn bind(dir: &Path) -> io::Result<UnixListener> {
        drop(fs::remove_file(dir.join(NAME)));
        let listener = UnixListener::bind(short_path(&File::open(dir)?))?;
        fs::set_permissions(dir.join(NAME), fs::Permissions::from_mode(0o600)).map(|()| listener)
    }
}

impl<E: Executor> Socket<E> {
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
        let answer = match serde_json::from_str(&line)? {
            Request::Mode(mode) => self.enter(mode).await,
            Request::Executor { executor } => match &self.pairings {
                Some(pairings) => pairings.obey(&executor, &self.desk).await,
                None => self.executor.obey(executor),
            },
        };
        let reply: Reply<Value> = answer.map_err(|problem| (problem.code, problem.message));
        stream.write_all(&serde_json::to_vec(&reply)?).await
    }

    async fn enter(&self, mode: Option<Mode>) -> Result<Value, Problem> {
        if let Some(mode) = mode {
            self.desk.order(mode).await?;
        }
        Ok(json!(self.desk.status()))
    }
}

pub(super) async fn ask<T: DeserializeOwned>(dir: &Path, request: Request) -> io::Result<Result<T, Problem>> {
    let exchange = async {
        let mut stream = UnixStream::connect(short_path(&File::open(dir)?)).await?;
        stream.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes()).await?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await?;
        Ok(serde_json::from_slice::<Reply<T>>(&reply)?.map_err(|(code, message)| Problem { code, message }))
    };
    timeout(PATIENCE, exchange).await?
}
