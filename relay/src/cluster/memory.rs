//! Keeps the assistant's memory, which is files in the leader's home, in the database for the next leader.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use crate::store::{
    Store,
    files::{self, Stamp},
};

const EVERY: Duration = Duration::from_secs(1);

pub(super) struct Mirror {
    store: Store,
    dir: PathBuf,
    saved: BTreeMap<String, Stamp>,
}

impl Mirror {
    /// Makes the files what the database has.
    pub(super) async fn take_over(store: Store, dir: PathBuf) -> anyhow::Result<Self> {
        files::memory_in(&dir).keys().try_for_each(|path| fs::remove_file(dir.join(path)))?;
        store.unpack_memory(&dir).await?;
        Ok(Self { saved: files::memory_in(&dir), store, dir })
    }

    pub(super) async fn keep(&mut self) {
        loop {
            tokio::time::sleep(EVERY).await;
            if let Err(error) = self.save().await {
                tracing::warn!("cannot copy the assistant's memory to the database: {error}");
            }
        }
    }

    pub(super) async fn save(&mut self) -> anyhow::Result<()> {
        let dir = self.dir.clone();
        let present = tokio::task::spawn_blocking(move || files::memory_in(&dir)).await?;
        for path in self.saved.keys().filter(|path| !present.contains_key(*path)) {
            self.store.put_file(path, None).await?;
        }
        for (path, _) in present.iter().filter(|(path, stamp)| self.saved.get(*path) != Some(stamp)) {
            self.store.put_file(path, Some(fs::read(self.dir.join(path))?)).await?;
        }
        self.saved = present;
        Ok(())
    }
}
