//! One run of Chromium, from its start to its exit.

use std::{path::Path, sync::Arc};

use anyhow::anyhow;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Shared, events::Events};
use crate::{
    cdp,
    chromium::{Chromium, Process, proxy},
    fault::{Fault, Result},
    limits::{HUNG_AFTER, LAUNCH_TIMEOUT},
    tab::Store,
};

pub struct Engine {
    /// The one that it keeps on disk.
    pub store: Store,
    shared: Arc<Shared>,
    process: Mutex<Option<Process>>,
    pump: AbortOnDropHandle<()>,
}

impl Engine {
    pub async fn launch(
        chromium: &Chromium,
        profile: &Path,
        partition: Option<String>,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<Self> {
        let mut flags = proxy::flags(&shared.proxy);
        flags.push("--no-startup-window".to_owned());
        let (process, pipes) = chromium.start(profile, &flags).await?;
        let (session, pump) = cdp::connection();
        let store = Store {
            engine: session,
            context: None,
            partition,
        };
        let mut events = Events::new(store.clone(), shared.clone());
        let pumping = pump.run(pipes.from_browser, pipes.to_browser, move |event| {
            events.handle(event)
        });
        let (session, told) = (store.engine.clone(), shared.clone());
        let pumping = async move {
            pumping.await;
            told.lose(&session);
        };
        let pump = AbortOnDropHandle::new(tokio::spawn(
            pumping.instrument(tracing::info_span!("browser")),
        ));
        let engine = Self {
            store,
            shared: shared.clone(),
            process: Mutex::new(Some(process)),
            pump,
        };
        let why = match timeout(LAUNCH_TIMEOUT, engine.prepare()).await {
            Ok(Ok(())) => return Ok(engine),
            Ok(Err(Fault::BrowserGone)) => "it exited".to_owned(),
            Ok(Err(fault)) => fault.to_string(),
            Err(_) => format!("it did not answer within {} s", LAUNCH_TIMEOUT.as_secs()),
        };
        let log = engine.kill().await;
        Err(anyhow!(
            format!(
                "Chromium did not start ({why}); {}\n{log}",
                chromium.advice()
            )
            .trim_end()
            .to_owned()
        ))
    }

    async fn prepare(&self) -> Result<()> {
        let session = &self.store.engine;
        self.shared.downloads.allow(&self.store).await?;
        let filter =
            json!([{"type": "page"}, {"type": "shared_worker"}, {"type": "service_worker"}]);
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter});
        Ok(session.run("Target.setAutoAttach", attach).await?)
    }

    pub async fn fronts(&self) -> Vec<(String, String)> {
        let asking = self
            .store
            .engine
            .call::<Value>("Target.getTargets", json!({"filter": [{"type": "tab"}]}));
        let Ok(Ok(answer)) = timeout(HUNG_AFTER, asking).await else {
            return Vec::new();
        };
        let tabs = answer["targetInfos"].as_array().into_iter().flatten();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        tabs.filter(|tab| tab["embedderData"]["tabActive"] == true)
            .map(|tab| (text(&tab["targetId"]), text(&tab["url"])))
            .collect()
    }

    pub async fn kill_if_hung(&self) {
        if timeout(
            HUNG_AFTER,
            self.store.engine.run("Browser.getVersion", json!({})),
        )
        .await
        .is_err()
        {
            tracing::warn!("the browser does not answer; killing it");
            self.kill().await;
        }
    }

    pub fn is_gone(&self) -> bool {
        self.store.engine.is_closed() || self.pump.is_finished()
    }

    /// Lets the browser save its profile first.
    pub async fn close(&self) {
        self.store.engine.send("Browser.close", json!({}));
        if let Some(process) = self.process.lock().await.as_mut() {
            process.await_exit().await;
        }
        self.kill().await;
    }

    /// Returns the last lines of its log.
    pub async fn kill(&self) -> String {
        self.pump.abort();
        self.store.engine.close();
        self.shared.lose(&self.store.engine);
        match self.process.lock().await.take() {
            Some(process) => process.end().await,
            None => String::new(),
        }
    }
}
