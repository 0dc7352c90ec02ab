//! Reading, locking and writing the store's file.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use drover_host::private_file;
use drover_proto::{ErrorCode, time::rough, v1::Problem};
use tokio::time::{Instant, sleep};

use super::contents::Contents;
use crate::sign_in::oauth::EXCHANGE_TIMEOUT;

const FILE: &str = "sign-ins.json";
/// A file of its own, since each write replaces the other.
const LOCK_FILE: &str = "sign-ins.lock";
/// Outlasts a holder whose refresh gets no answer.
const LOCK_TIMEOUT: Duration = EXCHANGE_TIMEOUT.saturating_add(Duration::from_secs(5));
const LOCK_POLL: Duration = Duration::from_millis(5);

pub(super) type Writer = Arc<dyn Fn(&Path, &[u8]) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Disk {
    home: PathBuf,
    pub(super) writer: Writer,
}

/// Keeps out other processes, and other tasks of this one, until its last clone is dropped.
#[derive(Clone)]
pub(super) struct Lock {
    _file: Arc<File>,
}

impl Disk {
    pub(super) fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            writer: Arc::new(write),
        }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.home.join(FILE)
    }

    pub(super) fn read(&self) -> Result<Contents, Problem> {
        let path = self.path();
        match fs::read(&path) {
            Ok(bytes) => Contents::parse(&bytes)
                .map_err(|why| Problem::invalid(format!("{} {why}", path.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Contents::default()),
            Err(error) => Err(failed("read", &path, &error)),
        }
    }

    /// Polls, because a thread that blocks on the lock could be neither timed out nor cancelled.
    pub(super) async fn lock(&self) -> Result<Lock, Problem> {
        let path = self.home.join(LOCK_FILE);
        let opened = private_file::create_dir(&self.home).and_then(|()| private_file::open(&path));
        // A disk that has turned read-only can still lock.
        let opened = opened.or_else(|error| File::open(&path).map_err(|_| error));
        let file = opened.map_err(|error| failed("open", &path, &error))?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { _file: file.into() }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    sleep(LOCK_POLL).await
                }
                Err(TryLockError::WouldBlock) => return Err(still_locked(&path)),
                Err(TryLockError::Error(error)) => return Err(failed("lock", &path, &error)),
            }
        }
    }

    pub(super) async fn write(&self, lock: &Lock, contents: &Contents) -> Result<(), Problem> {
        let path = self.home.join(FILE);
        let bytes = serde_json::to_vec_pretty(contents).map_err(Problem::invalid)?;
        let lock = lock.clone();
        let writer = self.writer.clone();
        let target = path.clone();
        let written = tokio::task::spawn_blocking(move || {
            // Held by the thread, which goes on even if the caller is cancelled.
            let _lock = lock;
            writer(&target, &bytes)
        });
        written
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| failed("write", &path, &error))
    }
}

/// A full disk has no room for a second copy, but a refreshed pair is as long as the old one and
/// fits where that was. A crash could tear such a write; not making it would lose the sign-in
/// for certain, as soon as another process sent the spent token.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    private_file::write(path, bytes).or_else(|error| overwrite(path, bytes).map_err(|_| error))
}

fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(path)?;
    let spare = (file.metadata()?.len() as usize)
        .checked_sub(bytes.len())
        .ok_or(io::ErrorKind::StorageFull)?;
    file.write_all(&[bytes, &b" ".repeat(spare)].concat())?;
    file.sync_data()
}

fn failed(verb: &str, path: &Path, error: &io::Error) -> Problem {
    let message = format!(
        "cannot {verb} {} ({error}); check its permissions and the disk's free space",
        path.display()
    );
    Problem::new(ErrorCode::Unreachable, message)
}

fn still_locked(path: &Path) -> Problem {
    let path = path.display();
    let waited = rough(LOCK_TIMEOUT);
    let message = format!(
        "{path} stayed locked for {waited}; resume or end the Drover process that holds it, and \
         try again"
    );
    Problem::new(ErrorCode::Unreachable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_overwritten_only_with_what_fits() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(FILE);
        write(&path, b"[1, 2]").unwrap();
        assert!(overwrite(&path, b"[1, 2, 3]").is_err());
        assert_eq!(fs::read(&path).unwrap(), b"[1, 2]");
        overwrite(&path, b"[3]").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"[3]   ");
    }
}
