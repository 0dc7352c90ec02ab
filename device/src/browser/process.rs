//! One running browser, as the device uses it.

use std::{path::Path, sync::Arc};

use drover_engine::{FrontTab, LaunchOptions, Process};
use tokio::time::timeout;

use super::{SharedState, events::Events};
use crate::{
    limits::HUNG_AFTER,
    tab::{PRELOAD_SCRIPT, Store},
};

pub struct BrowserProcess {
    /// This is the store that it keeps on disk.
    pub store: Store,
    process: Box<dyn Process>,
}

impl BrowserProcess {
    pub async fn launch(
        profile: &Path,
        partition: Option<String>,
        shared: &Arc<SharedState>,
    ) -> anyhow::Result<Self> {
        let options = LaunchOptions {
            profile,
            downloads: shared.downloads.dir(),
            proxy: shared.proxy.ports,
            preload_script: PRELOAD_SCRIPT,
            listener: Arc::new(Events::new(partition.clone(), shared.clone())),
        };
        let process = shared.engine.launch(options).await?;
        let store = Store {
            browser: process.browser(),
            id: None,
            partition,
        };
        Ok(Self { store, process })
    }

    pub fn has_exited(&self) -> bool {
        self.process.has_exited()
    }

    /// Lets the browser save its profile first.
    pub async fn close(&self) {
        self.process.close().await;
    }

    pub async fn kill(&self) {
        self.process.kill().await;
    }

    /// A browser that does not answer has none.
    pub async fn front_tabs(&self) -> Vec<FrontTab> {
        match timeout(HUNG_AFTER, self.store.browser.front_tabs()).await {
            Ok(Ok(tabs)) => tabs,
            _ => Vec::new(),
        }
    }

    pub async fn kill_if_hung(&self) {
        if timeout(HUNG_AFTER, self.store.confirm_browser())
            .await
            .is_err()
        {
            tracing::warn!("the browser does not answer; killing it");
            self.process.kill().await;
        }
    }
}
