//! The window that holds the controls.
//!
//! It is a Chromium of its own, on pipes of its own. No job has a session in it and it has no
//! address, so automation can neither see nor press anything there, and it still works when the
//! device's browser hangs.

use std::path::Path;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cdp::{self, Session},
    chromium::{Chromium, Process},
    limits::LAUNCH_TIMEOUT,
};

const PAGE: &str = concat!(
    include_str!("../../window/controls.html"),
    "<script type=module>",
    include_str!("../../window/controls.js"),
    "</script>"
);
const FLAGS: &[&str] = &[
    "--app=data:text/html,",
    "--window-size=420,620",
    "--window-position=0,0",
    "--class=drover-controls",
    "--test-type",
    "--host-resolver-rules=MAP * ^NOTFOUND",
];

pub struct Panel {
    page: Session,
    window: Value,
    /// The page's session, then its presses. It closes with the window.
    messages: mpsc::UnboundedReceiver<String>,
    _process: Process,
    _pump: AbortOnDropHandle<()>,
}

impl Panel {
    pub async fn open(chromium: &Chromium, profile: &Path) -> anyhow::Result<Self> {
        let (process, pipes) = chromium.start(profile, FLAGS).await?;
        let ((browser, pump), (sender, mut messages)) =
            (cdp::connection(), mpsc::unbounded_channel());
        let mut attached = false;
        let pumping = pump.run(pipes.from_browser, pipes.to_browser, move |event| {
            let key = match event.method.as_str() {
                "Target.attachedToTarget" if !std::mem::replace(&mut attached, true) => "sessionId",
                "Runtime.bindingCalled" => "payload",
                _ => return,
            };
            drop(sender.send(event.raw()[key].as_str().unwrap_or_default().to_owned()));
        });
        let pump = AbortOnDropHandle::new(tokio::spawn(pumping));
        let opening = async {
            let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true, "filter": [{"type": "page"}]});
            browser.run("Target.setAutoAttach", attach).await?;
            let page = browser.child(&messages.recv().await.context("it exited")?);
            page.run("Runtime.enable", json!({})).await?;
            page.run("Runtime.addBinding", json!({"name": "tellDevice"}))
                .await?;
            let address = format!(
                "data:text/html;charset=utf-8;base64,{}",
                data_encoding::BASE64.encode(PAGE.as_bytes())
            );
            page.run("Page.navigate", json!({"url": address})).await?;
            // The page's first word says that its script has run.
            messages.recv().await.context("it exited")?;
            let mut global: Value = page
                .call("Runtime.evaluate", json!({"expression": "globalThis"}))
                .await?;
            anyhow::Ok((page, global["result"]["objectId"].take()))
        };
        let opened = timeout(LAUNCH_TIMEOUT, opening)
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer")));
        let (page, window) = opened.context(
            "cannot open the window with the device's controls (--headless goes without)",
        )?;
        Ok(Self {
            page,
            window,
            messages,
            _process: process,
            _pump: pump,
        })
    }

    pub fn show(&self, state: Value) {
        let call = json!({"functionDeclaration": "render", "objectId": self.window, "arguments": [{"value": state}]});
        self.page.send("Runtime.callFunctionOn", call);
    }

    /// `None` once the window is closed, or has been reloaded and must be opened anew.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.messages.recv().await?).ok()
    }
}
