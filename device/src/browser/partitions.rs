//! Separate stores of cookies and storage.
//!
//! A browser keeps a second store only in memory. So a partition that is to last has a profile,
//! and with it a process, of its own, which runs only while the partition is in use.

use std::{fs, path::PathBuf, sync::Arc};

use drover_host::mutex::lock;
use drover_proto::ErrorCode;
use futures_util::future::join_all;

use super::{Browser, BrowserProcess, Tabs, VERIFIER};
use crate::{
    error::{Error, Result},
    limits::MAX_OPEN_PARTITIONS,
    tab::Store,
};

/// A store whose process stays running for as long as this is held.
pub struct StoreClaim {
    pub store: Store,
    _process: Arc<BrowserProcess>,
}

pub fn check_partition_id(id: &str) -> Result<()> {
    let lowered = id.to_ascii_lowercase();
    let fits = id.len() <= 128
        && id.chars().all(drover_proto::names::is_name_char)
        && id.chars().any(|c| c.is_ascii_alphanumeric())
        && lowered != "default"
        && !lowered.starts_with("ephemeral-");
    if fits {
        return Ok(());
    }
    let message = "a partition's id is 1 to 128 of A-Z a-z 0-9 . _ -, and neither `default` nor \
                   `ephemeral-…`; choose another";
    Err(Error::declined(ErrorCode::BrowserInvalidPartition, message))
}

impl Browser {
    pub(super) fn partition_dir(&self, id: &str) -> PathBuf {
        self.dir.join("partitions").join(id)
    }

    /// Returns the store of a partition on disk, made if need be, or else the default one.
    pub async fn claim(&self, partition: Option<&str>) -> Result<StoreClaim> {
        let is_other = |id: &&String| *id != VERIFIER && Some(id.as_str()) != partition;
        let running = lock(&self.processes)
            .keys()
            .flatten()
            .filter(is_other)
            .count();
        if partition.is_some() && running >= MAX_OPEN_PARTITIONS {
            let message = format!(
                "{MAX_OPEN_PARTITIONS} persistent partitions are in use; close one's tabs, or use \
                 `persistent: false`"
            );
            return Err(Error::declined(ErrorCode::BrowserBusy, message));
        }
        self.claim_process(partition).await
    }

    pub(super) async fn claim_process(&self, partition: Option<&str>) -> Result<StoreClaim> {
        let process = self.process(partition).await;
        let process = process
            .map_err(|error| Error::failed(ErrorCode::BrowserUnavailable, format!("{error:#}")))?;
        Ok(StoreClaim {
            store: process.store.clone(),
            _process: process,
        })
    }

    /// Lists each partition's id, and whether it is persistent.
    pub fn partitions(&self) -> Vec<(String, bool)> {
        let on_disk = fs::read_dir(self.dir.join("partitions"))
            .into_iter()
            .flatten()
            .flatten();
        let mut all: Vec<_> = on_disk
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, true)))
            .collect();
        all.extend(
            lock(&self.shared.memory_stores)
                .iter()
                .filter_map(|store| Some((store.partition.clone()?, false))),
        );
        all.sort();
        all
    }

    /// Whether the partition is persistent, if there is one.
    pub fn find_partition(&self, id: &str) -> Option<bool> {
        self.partitions()
            .into_iter()
            .find(|(known, _)| known == id)
            .map(|(_, persistent)| persistent)
    }

    /// Makes the partition if there is none.
    pub async fn partition(&self, id: &str, persistent: bool) -> Result<StoreClaim> {
        if persistent {
            return self.claim(Some(id)).await;
        }
        let main = self.claim(None).await?;
        let replacing = self.shared.tabs.borrow().replacing.clone();
        let _alone = replacing.lock().await;
        let store = match self.shared.memory_store(|store| store.is_partition(id)) {
            Some(store) => store,
            None => {
                self.create_memory_store(&main.store, Some(id.to_owned()))
                    .await?
            }
        };
        Ok(StoreClaim { store, ..main })
    }

    /// Makes a store in the browser that has the `profile`.
    pub(super) async fn create_memory_store(
        &self,
        profile: &Store,
        partition: Option<String>,
    ) -> Result<Store> {
        let browser = &profile.browser;
        let proxy = self
            .shared
            .sandbox_proxy(partition.as_deref())
            .map(|proxy| proxy.ports);
        let store = Store {
            browser: browser.clone(),
            id: Some(browser.create_store(proxy).await?),
            partition,
        };
        lock(&self.shared.memory_stores).push(store.clone());
        browser
            .allow_downloads(store.id.as_ref(), self.shared.downloads.dir())
            .await?;
        Ok(store)
    }

    /// Returns how many tabs it had.
    pub async fn delete_partition(&self, id: &str) -> Result<usize> {
        let tabs: Vec<_> = self
            .tabs()
            .into_iter()
            .filter(|tab| tab.store.is_partition(id))
            .collect();
        for tab in &tabs {
            self.close_tab(tab).await?;
        }
        let _alone = self.closed.lock().await;
        let process = lock(&self.processes).remove(&Some(id.to_owned()));
        if let Some(process) = process {
            process.close().await;
        }
        match tokio::fs::remove_dir_all(self.partition_dir(id)).await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::failed(
                ErrorCode::BrowserPartitionInUse,
                format!("cannot remove the partition's folder ({error}); try again"),
            )),
            _ => Ok(tabs.len()),
        }
    }

    /// Closes the processes of the partitions that nothing is using.
    pub async fn retire_idle(&self) {
        let is_idle = |tabs: &Tabs, process: &Arc<BrowserProcess>| {
            let has_tab = tabs
                .find(|tab| !tab.is_hidden && tab.store.is(&process.store))
                .is_some();
            match process.store.partition.as_deref() {
                None => false,
                Some(VERIFIER) => !self.has_verified_lately(),
                Some(_) => Arc::strong_count(process) == 1 && !has_tab,
            }
        };
        if !lock(&self.processes)
            .values()
            .any(|process| is_idle(&self.shared.tabs.borrow(), process))
        {
            return;
        }
        let _alone = self.closed.lock().await;
        let idle: Vec<_> = lock(&self.processes)
            .extract_if(|_, process| is_idle(&self.shared.tabs.borrow(), process))
            .collect();
        join_all(idle.iter().map(|(_, process)| process.close())).await;
    }
}
