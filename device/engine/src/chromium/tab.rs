//! Commands to a tab.
//!
//! A frame from another site lives in another process and has a session of its own, as does each
//! worker. These are the tab's *children*, and some settings must be given to each of them.

use std::sync::{Arc, Mutex};

use drover_host::mutex::lock;
use futures_util::{TryFutureExt, future::try_join_all};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cdp::{self, Session, text_at},
    input, net_errors,
    script::ISOLATED_WORLD,
};
use crate::{
    input::Input,
    limits::MAX_LOGGED_POST_BYTES,
    logs::{BodyKey, ResponseBody},
    pending::Pending,
    tab::{Clip, History, HistoryEntry, NavigationStart, Position, ScreenshotOptions, Tab},
};

pub struct ChromiumTab {
    /// This is the id of the tab's target.
    pub id: Arc<str>,
    pub session: Session,
    preload_script: &'static str,
    children: Mutex<Children>,
}

/// One lock covers both, so that a child which attaches during a change cannot miss it.
#[derive(Default)]
struct Children {
    sessions: Vec<Session>,
    overrides: Overrides,
}

/// The settings that each session keeps for itself.
#[derive(Clone, Copy, Default)]
struct Overrides {
    intercepts: bool,
    position: Option<Position>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct NavigateAnswer {
    error_text: String,
    is_download: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HistoryAnswer {
    current_index: usize,
    entries: Vec<NavigationEntry>,
}

#[derive(Deserialize)]
struct NavigationEntry {
    id: i64,
    url: String,
}

#[derive(Deserialize)]
struct Screenshot {
    data: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BodyAnswer {
    body: String,
    base64_encoded: bool,
}

impl ChromiumTab {
    /// Sets up a tab that Chromium holds back until it is told to run.
    pub fn attach(id: &str, session: Session, preload_script: &'static str) -> Self {
        let tab = Self {
            id: id.into(),
            session,
            preload_script,
            children: Mutex::default(),
        };
        tab.prepare(&tab.session);
        // A tab behind others then draws, takes focus and gets input like the one in front.
        tab.session.send(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        tab
    }

    /// Sets up a frame or a worker in the same way, and lets it run.
    pub fn attach_child(&self, child: Session) {
        let mut children = lock(&self.children);
        self.prepare(&child);
        children.overrides.apply(&child);
        child.resume();
        children.sessions.push(child);
    }

    pub fn detach_child(&self, child: &Session) {
        lock(&self.children)
            .sessions
            .retain(|session| session.id() != child.id());
    }

    pub fn has_session(&self, id: &str) -> bool {
        let is_it = |session: &Session| session.id() == Some(id);
        is_it(&self.session) || lock(&self.children).sessions.iter().any(is_it)
    }

    /// Lists the children's sessions, and then the tab's own.
    pub fn sessions(&self) -> Vec<Session> {
        let mut sessions = lock(&self.children).sessions.clone();
        sessions.push(self.session.clone());
        sessions
    }

    fn prepare(&self, session: &Session) {
        session.send("Inspector.enable", json!({}));
        session.send("Page.enable", json!({}));
        session.send("Runtime.enable", json!({}));
        session.send(
            "Network.enable",
            json!({"maxPostDataSize": MAX_LOGGED_POST_BYTES}),
        );
        session.send(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({"source": self.preload_script, "worldName": ISOLATED_WORLD, "runImmediately": true}),
        );
        // Chromium holds a worker back whether or not the filter has it, so it must be attached to
        // be let go.
        let attach = json!({
            "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true,
            "filter": [{"type": "iframe"}, {"type": "worker"}],
        });
        session.send("Target.setAutoAttach", attach);
    }

    fn change_overrides(&self, change: impl FnOnce(&mut Overrides)) {
        let mut children = lock(&self.children);
        change(&mut children.overrides);
        for session in children.sessions.iter().chain([&self.session]) {
            children.overrides.apply(session);
        }
    }

    /// Returns the parameters of a command that asks the browser about this tab.
    fn target(&self) -> Value {
        json!({"targetId": &*self.id})
    }
}

impl Overrides {
    fn apply(self, session: &Session) {
        // What comes from the cache or from a service worker is never held.
        session.send(
            "Network.setBypassServiceWorker",
            json!({"bypass": self.intercepts}),
        );
        session.send(
            "Network.setCacheDisabled",
            json!({"cacheDisabled": self.intercepts}),
        );
        session.send(
            "Emulation.setGeolocationOverride",
            self.position.map_or(json!({}), |position| json!(position)),
        );
    }
}

fn device_metrics(width: u32, height: u32) -> Value {
    json!({"width": width, "height": height, "deviceScaleFactor": 0, "mobile": false})
}

impl Tab for ChromiumTab {
    fn id(&self) -> &str {
        &self.id
    }

    fn resume(&self) {
        self.session.resume();
    }

    fn ping(&self) -> Pending<()> {
        let answer = self
            .session
            .run("Runtime.evaluate", json!({"expression": "0"}));
        Pending::new(async move {
            match answer.await {
                // A refusal is an answer too.
                Err(cdp::Error::Rejected(_)) => Ok(()),
                answer => answer,
            }
        })
    }

    fn label(&self) -> Pending<String> {
        let browser = self.session.browser();
        browser.request("Target.getTargetInfo", self.target(), |info: Value| {
            text_at(&info, "/targetInfo/title").to_owned()
        })
    }

    fn activate(&self) -> Pending<()> {
        let browser = self.session.browser();
        browser.command("Target.activateTarget", self.target())
    }

    fn close(&self) -> Pending<()> {
        let browser = self.session.browser();
        browser.command("Target.closeTarget", self.target())
    }

    fn request_close(&self) {
        self.session.send("Page.close", json!({}));
    }

    fn navigate(&self, url: &str) -> Pending<NavigationStart> {
        let read = |answer: NavigateAnswer| NavigationStart {
            error: (!answer.error_text.is_empty()).then(|| net_errors::parse(answer.error_text)),
            is_download: answer.is_download,
        };
        self.session
            .request("Page.navigate", json!({"url": url}), read)
    }

    fn reload(&self) -> Pending<()> {
        self.session.command("Page.reload", json!({}))
    }

    fn history(&self) -> Pending<History> {
        let read = |answer: HistoryAnswer| History {
            current_index: answer.current_index,
            entries: answer
                .entries
                .into_iter()
                .map(|NavigationEntry { id, url }| HistoryEntry { id, url })
                .collect(),
        };
        self.session
            .request("Page.getNavigationHistory", json!({}), read)
    }

    fn go_to_entry(&self, entry: &HistoryEntry) -> Pending<()> {
        self.session
            .command("Page.navigateToHistoryEntry", json!({"entryId": entry.id}))
    }

    fn stop_loading(&self) -> Pending<()> {
        self.session.command("Page.stopLoading", json!({}))
    }

    fn terminate_script(&self) {
        self.session.send("Runtime.terminateExecution", json!({}));
    }

    fn kill_page(&self) {
        self.session.send("Page.crash", json!({}));
    }

    fn answer_dialog(&self, accept: bool, text: Option<&str>) -> Pending<()> {
        let mut params = json!({"accept": accept});
        if let Some(text) = text {
            params["promptText"] = text.into();
        }
        self.session.command("Page.handleJavaScriptDialog", params)
    }

    fn send_input(&self, input: &[Input<'_>]) -> Pending<()> {
        let answers: Vec<_> = input
            .iter()
            .map(input::command)
            .map(|(method, params)| self.session.run(method, params))
            .collect();
        Pending::new(try_join_all(answers).map_ok(|_| ()))
    }

    fn screenshot(&self, options: &ScreenshotOptions) -> Pending<String> {
        let mut params = json!({
            "format": "png", "optimizeForSpeed": true,
            "captureBeyondViewport": options.beyond_viewport,
        });
        if let Some(quality) = options.jpeg_quality {
            params["format"] = "jpeg".into();
            params["quality"] = quality.into();
        }
        if let Some(Clip {
            x,
            y,
            width,
            height,
            scale,
        }) = options.clip
        {
            params["clip"] =
                json!({"x": x, "y": y, "width": width, "height": height, "scale": scale});
        }
        self.session
            .request("Page.captureScreenshot", params, |shot: Screenshot| {
                shot.data
            })
    }

    /// Beyond the viewport Chromium draws a frame from another site late, or not at all.
    fn may_leave_frames_blank(&self) -> bool {
        !lock(&self.children).sessions.is_empty()
    }

    fn start_screencast(&self, quality: u8, max_width: u32) {
        let params = json!({"format": "jpeg", "quality": quality, "maxWidth": max_width});
        self.session.send("Page.startScreencast", params);
    }

    fn stop_screencast(&self) {
        self.session.send("Page.stopScreencast", json!({}));
    }

    fn set_viewport(&self, size: Option<(u32, u32)>) {
        let Some((width, height)) = size else {
            self.session
                .send("Emulation.clearDeviceMetricsOverride", json!({}));
            return;
        };
        let mut metrics = device_metrics(width, height);
        metrics["screenOrientation"] = if width > height {
            json!({"type": "landscapePrimary", "angle": 90})
        } else {
            json!({"type": "portraitPrimary", "angle": 0})
        };
        self.session
            .send("Emulation.setDeviceMetricsOverride", metrics);
    }

    fn stretch_viewport(&self, width: u32, height: u32) -> Pending<()> {
        let metrics = device_metrics(width, height);
        self.session
            .command("Emulation.setDeviceMetricsOverride", metrics)
    }

    fn set_position(&self, position: Option<Position>) {
        self.change_overrides(|overrides| overrides.position = position);
    }

    fn set_interception(&self, enabled: bool) {
        self.session.hold_requests(enabled);
        for session in self.sessions() {
            session.notice_holding();
        }
        self.change_overrides(|overrides| overrides.intercepts = enabled);
    }

    fn set_file_chooser_interception(&self, enabled: bool) {
        for session in self.sessions() {
            session.send(
                "Page.setInterceptFileChooserDialog",
                json!({"enabled": enabled}),
            );
        }
    }

    fn is_fullscreen(&self) -> Pending<bool> {
        let read = |window: Value| window["bounds"]["windowState"] == "fullscreen";
        let browser = self.session.browser();
        browser.request("Browser.getWindowForTarget", self.target(), read)
    }

    fn set_fullscreen(&self, enabled: bool) -> Pending<()> {
        let browser = self.session.browser();
        let window = browser.call::<Value>("Browser.getWindowForTarget", self.target());
        let state = if enabled { "fullscreen" } else { "normal" };
        Pending::new(async move {
            let id = window.await?["windowId"].take();
            let params = json!({"windowId": id, "bounds": {"windowState": state}});
            browser.run("Browser.setWindowBounds", params).await
        })
    }

    fn response_body(&self, request_id: &str, BodyKey(session): &BodyKey) -> Pending<ResponseBody> {
        let read = |answer: BodyAnswer| ResponseBody {
            text: answer.body,
            is_base64: answer.base64_encoded,
        };
        let params = json!({"requestId": request_id});
        self.session
            .child(session)
            .request("Network.getResponseBody", params, read)
    }
}
