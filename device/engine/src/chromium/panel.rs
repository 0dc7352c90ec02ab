//! A window for one page, in a Chromium of its own on pipes of its own.

use std::path::Path;

use anyhow::{Context, anyhow};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    cdp::{self, Session},
    process::ProcessGroup,
    program::Program,
};
use crate::{
    engine::{Panel, PanelPage},
    limits::LAUNCH_TIMEOUT,
};

const FLAGS: &[&str] = &[
    "--app=data:text/html,",
    "--window-size=420,620",
    "--window-position=0,0",
    "--class=drover-controls",
    "--test-type",
    "--host-resolver-rules=MAP * ^NOTFOUND",
];

struct AppWindow {
    session: Session,
    /// This is the id of the page's global object.
    global: Value,
    messages: UnboundedReceiver<String>,
    _group: ProcessGroup,
    _pump: AbortOnDropHandle<()>,
}

pub async fn open(
    program: &Program,
    profile: &Path,
    page: PanelPage,
) -> anyhow::Result<Box<dyn Panel>> {
    let (group, pipes) = program.start(profile, FLAGS).await?;
    let (browser, pump) = cdp::connection();
    // The channel brings the id of the page's session first, and then the page's messages.
    let (sender, mut messages) = mpsc::unbounded_channel();
    let mut is_attached = false;
    let pumping = pump.run(pipes.from_browser, pipes.to_browser, move |event| {
        let message = match event.method.as_str() {
            "Target.attachedToTarget" if !is_attached => {
                is_attached = true;
                event.text("/sessionId")
            }
            "Runtime.bindingCalled" => event.text("/payload"),
            _ => return,
        };
        // Nobody listens once the panel has been dropped.
        let _ = sender.send(message.to_owned());
    });
    let pump = AbortOnDropHandle::new(tokio::spawn(pumping.in_current_span()));
    let (session, global) = timeout(LAUNCH_TIMEOUT, load(&browser, page, &mut messages))
        .await
        .unwrap_or_else(|_| Err(anyhow!("it did not answer")))
        .context("cannot open the window with the device's controls (--headless goes without)")?;
    Ok(Box::new(AppWindow {
        session,
        global,
        messages,
        _group: group,
        _pump: pump,
    }))
}

/// Returns the page's session and the id of its global object.
async fn load(
    browser: &Session,
    page: PanelPage,
    messages: &mut UnboundedReceiver<String>,
) -> anyhow::Result<(Session, Value)> {
    let attach = json!({
        "autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true,
        "filter": [{"type": "page"}],
    });
    browser.run("Target.setAutoAttach", attach).await?;
    let session = browser.child(&messages.recv().await.context("it exited")?);
    session.run("Runtime.enable", json!({})).await?;
    session
        .run("Runtime.addBinding", json!({"name": page.send_function}))
        .await?;
    let address = format!(
        "data:text/html;charset=utf-8;base64,{}",
        data_encoding::BASE64.encode(page.html.as_bytes())
    );
    session
        .run("Page.navigate", json!({"url": address}))
        .await?;
    // The page's first message says that its script has run.
    messages.recv().await.context("it exited")?;
    let mut global: Value = session
        .call("Runtime.evaluate", json!({"expression": "globalThis"}))
        .await?;
    Ok((session, global["result"]["objectId"].take()))
}

impl Panel for AppWindow {
    fn call(&self, function: &str, argument: Value) {
        let params = json!({
            "functionDeclaration": function, "objectId": self.global,
            "arguments": [{"value": argument}],
        });
        self.session.send("Runtime.callFunctionOn", params);
    }

    fn next_message(&mut self) -> BoxFuture<'_, Option<String>> {
        Box::pin(self.messages.recv())
    }
}
