//! Separate stores of cookies and storage.
//!
//! Chromium keeps a second store only in memory. So a partition that is to last has a profile,
//! and with it an engine, of its own, which runs only while the partition is in use.

use std::{fs, path::PathBuf, sync::Arc};

use drover_proto::ErrorCode;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Browser, Engine, Tabs, VERIFIER};
use crate::{
    chromium::proxy::context_options,
    fault::{Fault, Result},
    limits::MAX_ENGINES,
    lock,
    tab::Store,
};

/// A store whose engine stays running for as long as this is held.
pub struct Claim {
    pub store: Store,
    _engine: Arc<Engine>,
}

pub fn check_partition_id(id: &str) -> Result<()> {
    let lowered = id.to_ascii_lowercase();
    let fits = id.len() <= 128
        && id.chars().all(drover_proto::names::is_name_char)
        && id.chars().any(|c| c.is_ascii_alphanumeric())
        && lowered != "default"
        && !lowered.starts_with("ephemeral-");
    let message = "a partition's id is 1 to 128 of A-Z a-z 0-9 . _ -, and neither `default` nor \
                   `ephemeral-…`; choose another";
    fits.then_some(())
        .ok_or_else(|| Fault::declined(ErrorCode::BrowserInvalidPartition, message))
}

impl Browser {
    pub(super) fn partition_dir(&self, id: &str) -> PathBuf {
        self.dir.join("partitions").join(id)
    }

    /// The store of a partition on disk, made if need be, or else the default one.
    pub async fn claim(&self, partition: Option<&str>) -> Result<Claim> {
        let is_other = |id: &&String| *id != VERIFIER && Some(id.as_str()) != partition;
        let running = lock(&self.engines)
            .keys()
            .flatten()
            .filter(is_other)
            .count();
        if partition.is_some() && running >= MAX_ENGINES {
            let message = format!(
                "{MAX_ENGINES} persistent partitions are in use; close one's tabs, or use \
                 `persistent: false`"
            );
            return Err(Fault::declined(ErrorCode::BrowserBusy, message));
        }
        self.claim_engine(partition).await
    }

    pub(super) async fn claim_engine(&self, partition: Option<&str>) -> Result<Claim> {
        let engine = self.engine(partition).await;
        let engine = engine
            .map_err(|error| Fault::failed(ErrorCode::BrowserUnavailable, format!("{error:#}")))?;
        Ok(Claim {
            store: engine.store.clone(),
            _engine: engine,
        })
    }

    /// Each partition's id, and whether it is persistent.
    pub fn partitions(&self) -> Vec<(String, bool)> {
        let on_disk = fs::read_dir(self.dir.join("partitions"))
            .into_iter()
            .flatten()
            .flatten();
        let mut all: Vec<_> = on_disk
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, true)))
            .collect();
        all.extend(
            lock(&self.shared.contexts)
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
    pub async fn partition(&self, id: &str, persistent: bool) -> Result<Claim> {
        if persistent {
            return self.claim(Some(id)).await;
        }
        let (main, alone) = (
            self.claim(None).await?,
            self.shared.tabs.borrow().replacing.clone(),
        );
        let _alone = alone.lock().await;
        let known = lock(&self.shared.contexts)
            .iter()
            .find(|store| store.partition.as_deref() == Some(id))
            .cloned();
        match known {
            Some(store) => Ok(Claim { store, ..main }),
            None => Ok(Claim {
                store: self.new_context(&main.store, Some(id.to_owned())).await?,
                ..main
            }),
        }
    }

    pub(super) async fn new_context(
        &self,
        main: &Store,
        partition: Option<String>,
    ) -> Result<Store> {
        let options = self
            .shared
            .sandbox_proxy(partition.as_deref())
            .map_or(json!({}), |proxy| context_options(&proxy));
        let made: Value = main.call("Target.createBrowserContext", options).await?;
        let store = Store {
            context: made["browserContextId"].as_str().map(str::to_owned),
            partition,
            ..main.clone()
        };
        lock(&self.shared.contexts).push(store.clone());
        self.shared.downloads.allow(&store).await?;
        Ok(store)
    }

    /// Returns how many tabs it had.
    pub async fn delete_partition(&self, id: &str) -> Result<usize> {
        let tabs: Vec<_> = self
            .tabs()
            .into_iter()
            .filter(|tab| tab.store.partition.as_deref() == Some(id))
            .collect();
        for tab in &tabs {
            self.close_tab(tab).await?;
        }
        let _alone = self.closed.lock().await;
        let engine = lock(&self.engines).remove(&Some(id.to_owned()));
        if let Some(engine) = engine {
            engine.close().await;
        }
        match tokio::fs::remove_dir_all(self.partition_dir(id)).await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Fault::failed(
                ErrorCode::BrowserPartitionInUse,
                format!("cannot remove the partition's folder ({error}); try again"),
            )),
            _ => Ok(tabs.len()),
        }
    }

    /// Closes the engines of the partitions that nothing is using.
    pub async fn retire_idle(&self) {
        let is_idle = |tabs: &Tabs, engine: &Arc<Engine>| {
            let has_tab = tabs
                .find(|tab| !tab.is_backstage && tab.store.is(&engine.store))
                .is_some();
            match engine.store.partition.as_deref() {
                None => false,
                Some(VERIFIER) => !self.has_verified_lately(),
                Some(_) => Arc::strong_count(engine) == 1 && !has_tab,
            }
        };
        if !lock(&self.engines)
            .values()
            .any(|engine| is_idle(&self.shared.tabs.borrow(), engine))
        {
            return;
        }
        let _alone = self.closed.lock().await;
        let idle: Vec<_> = lock(&self.engines)
            .extract_if(|_, engine| is_idle(&self.shared.tabs.borrow(), engine))
            .collect();
        join_all(idle.iter().map(|(_, engine)| engine.close())).await;
    }
}
