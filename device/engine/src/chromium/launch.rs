//! One run of Chromium, from its start to its exit.

use std::{path::Path, sync::Arc};

use anyhow::anyhow;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::{sync::Mutex, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    browser::ChromiumBrowser,
    callers::Callers,
    cdp::{self, Session},
    events::Router,
    process::ProcessGroup,
    program::Program,
    proxy,
};
use crate::{
    browser::Browser,
    engine::{LaunchOptions, Process},
    error::{Error, Result},
    event::{Event, Listener},
    limits::LAUNCH_TIMEOUT,
};

struct ChromiumProcess {
    connection: Connection,
    group: Mutex<Option<ProcessGroup>>,
    pump: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Connection {
    session: Session,
    browser: Arc<dyn Browser>,
    callers: Arc<Callers>,
    listener: Arc<dyn Listener>,
}

pub async fn launch(
    program: &Program,
    callers: &Arc<Callers>,
    options: LaunchOptions<'_>,
) -> anyhow::Result<Box<dyn Process>> {
    let process = ChromiumProcess::spawn(program, callers, &options).await?;
    let cause = match timeout(LAUNCH_TIMEOUT, process.prepare(options.downloads)).await {
        Ok(Ok(())) => return Ok(Box::new(process)),
        Ok(Err(Error::BrowserGone)) => "it exited".to_owned(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it did not answer within {} s", LAUNCH_TIMEOUT.as_secs()),
    };
    let log = process.end().await;
    let message = format!(
        "Chromium did not start ({cause}); {}\n{log}",
        program.advice()
    );
    Err(anyhow!(message.trim_end().to_owned()))
}

impl ChromiumProcess {
    async fn spawn(
        program: &Program,
        callers: &Arc<Callers>,
        options: &LaunchOptions<'_>,
    ) -> anyhow::Result<Self> {
        let mut flags = proxy::flags(options.proxy);
        flags.push("--no-startup-window".to_owned());
        let (group, pipes) = program.start(options.profile, &flags).await?;
        let (session, pump) = cdp::connection();
        let connection = Connection {
            browser: Arc::new(ChromiumBrowser(session.clone())),
            session,
            callers: callers.clone(),
            listener: options.listener.clone(),
        };
        let mut router = Router {
            session: connection.session.clone(),
            browser: connection.browser.clone(),
            callers: callers.clone(),
            listener: options.listener.clone(),
            preload_script: options.preload_script,
            tabs: Vec::new(),
        };
        let pumping = {
            let connection = connection.clone();
            async move {
                pump.run(pipes.from_browser, pipes.to_browser, |event| {
                    router.handle(&event)
                })
                .await;
                connection.report_exit();
            }
        };
        // The browser outlives the job that happens to start it, so it takes no part in that span.
        let span = tracing::info_span!(parent: None, "browser");
        Ok(Self {
            connection,
            group: Mutex::new(Some(group)),
            pump: AbortOnDropHandle::new(tokio::spawn(pumping.instrument(span))),
        })
    }

    async fn prepare(&self, downloads: &Path) -> Result<()> {
        let Connection {
            browser, session, ..
        } = &self.connection;
        browser.allow_downloads(None, downloads).await?;
        let attach = json!({
            "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true,
            "filter": [{"type": "page"}, {"type": "shared_worker"}, {"type": "service_worker"}],
        });
        Ok(session.run("Target.setAutoAttach", attach).await?)
    }

    /// Kills the browser, and returns the last lines of its log.
    async fn end(&self) -> String {
        self.pump.abort();
        self.connection.session.close();
        self.connection.report_exit();
        match self.group.lock().await.take() {
            Some(group) => group.end().await,
            None => String::new(),
        }
    }
}

impl Connection {
    fn report_exit(&self) {
        self.callers.remove_browser(&self.session);
        self.listener.handle(&self.browser, Event::Exited);
    }
}

impl Process for ChromiumProcess {
    fn browser(&self) -> Arc<dyn Browser> {
        self.connection.browser.clone()
    }

    fn has_exited(&self) -> bool {
        self.connection.session.is_closed() || self.pump.is_finished()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.connection.session.send("Browser.close", json!({}));
            if let Some(group) = self.group.lock().await.as_mut() {
                group.await_exit().await;
            }
            self.end().await;
        })
    }

    fn kill(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.end().await;
        })
    }
}
