//! Keeps the assistant's memory, which is files in the leader's home, in the database for the next
//! leader.
//!
//! A page that the relay writes is stored before the write is acknowledged. A file that somebody
//! edits by hand is found by a sweep.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use drover_assistant::MemoryReplica;
use drover_proto::{ErrorCode, v1::Problem};
use drover_store::{Store, files, files::FileStamp};
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct MemoryMirror {
    store: Store,
    dir: PathBuf,
    /// What the last sweep found. It is locked from reading a file to storing it, so older text
    /// never overtakes newer.
    saved: Arc<Mutex<BTreeMap<String, FileStamp>>>,
}

impl MemoryMirror {
    /// Makes the files what the database has.
    pub(crate) async fn take_over(store: Store, dir: PathBuf) -> anyhow::Result<Self> {
        files::memory_in(&dir)
            .keys()
            .try_for_each(|path| fs::remove_file(dir.join(path)))?;
        store.unpack_memory(&dir).await?;
        Ok(Self {
            saved: Arc::new(Mutex::new(files::memory_in(&dir))),
            store,
            dir,
        })
    }

    pub(crate) async fn sweep_for_ever(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            if let Err(error) = self.save().await {
                tracing::warn!("cannot copy the assistant's memory to the database: {error}");
            }
        }
    }

    pub(crate) async fn save(&self) -> anyhow::Result<()> {
        let mut saved = self.saved.lock().await;
        let dir = self.dir.clone();
        let present = tokio::task::spawn_blocking(move || files::memory_in(&dir)).await?;
        for path in saved
            .keys()
            .chain(present.keys().filter(|path| !saved.contains_key(*path)))
        {
            if saved.get(path) != present.get(path) {
                self.copy(path).await?;
            }
        }
        *saved = present;
        Ok(())
    }

    async fn save_page(&self, file: &Path) -> anyhow::Result<()> {
        let path = file
            .strip_prefix(&self.dir)?
            .to_str()
            .context("its path is not UTF-8")?;
        let mut saved = self.saved.lock().await;
        // No file has this stamp, so the next sweep looks at the page again, even if it is deleted
        // by hand before then.
        saved.insert(path.to_owned(), (std::time::UNIX_EPOCH, u64::MAX));
        self.copy(path).await
    }

    /// Stores the file, or its absence.
    async fn copy(&self, path: &str) -> anyhow::Result<()> {
        let contents = match fs::read(self.dir.join(path)) {
            Ok(contents) => Some(contents),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        Ok(self.store.put_file(path, contents).await?)
    }
}

impl MemoryReplica for MemoryMirror {
    fn store(&self, page: PathBuf) -> BoxFuture<'_, Result<(), Problem>> {
        Box::pin(async move {
            self.save_page(&page).await.map_err(|error| {
                tracing::error!("cannot copy {} to the database: {error:#}", page.display());
                let why = "the page did not reach the cluster's database, so the change may be \
                           lost; read it again";
                Problem::new(ErrorCode::MemoryFailed, why)
            })
        })
    }
}
