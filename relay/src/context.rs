//! What a relay has whether or not it leads.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use drover_api::{Releases, VaultKeyCache};
use drover_cluster::Peers;
use drover_links::HeartbeatLag;
use drover_store::{StateMetrics, Store};
use drover_tls::RelayTls;

use crate::{console, options::Options};

pub(crate) struct RelayContext {
    pub dir: PathBuf,
    pub options: Options,
    pub tls: Arc<RelayTls>,
    pub peers: Peers,
    pub console: console::Addresses,
    pub releases: Arc<Releases>,
    pub state_metrics: Arc<StateMetrics>,
    pub heartbeat_lag: HeartbeatLag,
    pub vault_keys: Mutex<VaultKeyCache>,
}

impl RelayContext {
    pub(crate) fn new(
        dir: PathBuf,
        options: Options,
        tls: Arc<RelayTls>,
        console: console::Addresses,
        store: &Store,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            releases: Releases::open(tls.clone(), options.releases.clone())?,
            peers: Peers::new(store.database().clone()),
            dir,
            options,
            tls,
            console,
            state_metrics: Arc::default(),
            heartbeat_lag: HeartbeatLag::default(),
            vault_keys: Mutex::default(),
        })
    }

    pub(crate) fn vault_keys(&self) -> MutexGuard<'_, VaultKeyCache> {
        self.vault_keys
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
