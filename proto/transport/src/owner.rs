//! The socket in the folder of a relay or a node, through which its owner reaches the running
//! process. A connection carries one line of JSON, and then the reply.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use drover_proto::v1::Problem;
use futures_util::{StreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

/// A refusal is a code and a message.
pub type Reply<T> = Result<T, (String, String)>;

/// How long to wait for a request that starts no long work.
pub const TIMEOUT: Duration = Duration::from_secs(10);

const NAME: &str = "owner.sock";
const MAX_REQUEST_BYTES: u64 = 4096;
const MAX_AT_ONCE: usize = 8;

/// A socket's path may have only 107 bytes, so it is reached through its open folder.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{NAME}", dir.as_raw_fd()).into()
}

/// The caller must hold the folder's lock, which makes an old socket stale.
pub fn bind(dir: &Path) -> io::Result<UnixListener> {
    // Usually there is none. If one cannot be removed, binding fails and says so.
    let _ = fs::remove_file(dir.join(NAME));
    let listener = UnixListener::bind(short_path(&File::open(dir)?))?;
    fs::set_permissions(dir.join(NAME), fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub async fn serve<R: DeserializeOwned, F: Future<Output = Result<Value, Problem>>>(
    listener: UnixListener,
    handle: impl Fn(R) -> F,
) {
    let accepted = stream::poll_fn(|cx| listener.poll_accept(cx).map(Some));
    let answering = accepted.for_each_concurrent(MAX_AT_ONCE, |accepted| async {
        let answered = match accepted {
            Ok((stream, _)) => answer(stream, &handle).await,
            Err(error) => Err(error),
        };
        if let Err(error) = answered {
            tracing::debug!("an owner's request failed: {error}");
            // Accepting fails while the process is out of files, and must not spin.
            sleep(Duration::from_millis(100)).await;
        }
    });
    answering.await;
}

async fn answer<R: DeserializeOwned, F: Future<Output = Result<Value, Problem>>>(
    mut stream: UnixStream,
    handle: &impl Fn(R) -> F,
) -> io::Result<()> {
    let mut line = String::new();
    timeout(
        TIMEOUT,
        BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line),
    )
    .await??;
    let request = serde_json::from_str(&line)?;
    let reply: Reply<Value> = handle(request)
        .await
        .map_err(|problem| (problem.code, problem.message));
    stream.write_all(&serde_json::to_vec(&reply)?).await
}

pub async fn ask<T: DeserializeOwned>(
    dir: &Path,
    request: impl Serialize,
    limit: Duration,
) -> io::Result<Result<T, Problem>> {
    let line = format!("{}\n", serde_json::to_string(&request)?);
    let exchange = async {
        let mut stream = UnixStream::connect(short_path(&File::open(dir)?)).await?;
        stream.write_all(line.as_bytes()).await?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await?;
        Ok(serde_json::from_slice::<Reply<T>>(&reply)?
            .map_err(|(code, message)| Problem { code, message }))
    };
    timeout(limit, exchange).await?
}
