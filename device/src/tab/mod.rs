//! One tab, and what can be done in it.

mod capture;
mod chooser;
mod composed;
mod evaluate;
mod filming;
mod finding;
mod frames;
mod input;
mod keys;
pub mod logs;
mod navigation;
mod recovery;
mod script;
mod settings;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use crate::{
    cdp::{self, Event, Session},
    fault::{Fault, Result},
    guard::{BLANK, Guard},
    lock,
};
pub use capture::{Framing, Picture};
pub use chooser::{File, FileChooser, HeldChoosers};
pub use composed::{Handle, Reader};
pub use evaluate::Evaluation;
pub use filming::Filming;
use filming::Still;
pub use finding::{Found, Purpose, Selector, Target};
pub use frames::Frame;
use frames::Frames;
pub use input::{Click, Point};
pub use keys::{Key, modifier_bits};
use logs::Logs;
pub use navigation::Destination;
pub use script::Page;
pub use settings::{Answer, Position, Rule, Setting, Settings, Viewport};
pub use state::{Counts, Dialog, State};

pub struct Tab {
    /// Chromium's id for the tab, which is also that of its top frame.
    pub id: String,
    pub store: Store,
    /// A page opened it.
    pub is_popup: bool,
    /// It is Drover's own, and no job or person is shown it.
    pub is_backstage: bool,
    pub opened_at: Instant,
    /// Held by the job that is working in the tab.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// While it is filmed: the latest picture.
    pub still: watch::Sender<Option<Arc<Still>>>,
    session: Session,
    state: watch::Sender<State>,
    frames: watch::Sender<Frames>,
    notes: Mutex<Notes>,
    logs: Mutex<Logs>,
}

/// Where a tab's cookies and storage live.
#[derive(Clone)]
pub struct Store {
    /// The browser's own session in the Chromium that has it.
    pub engine: Session,
    /// For a store that is only in memory.
    pub context: Option<String>,
    pub partition: Option<String>,
}

/// What jobs have left with a tab.
#[derive(Default)]
pub struct Notes {
    pub name: Option<String>,
    pub settings: Settings,
    /// The frame that methods work in, outermost first.
    pub path: Vec<Arc<Frame>>,
    /// Its navigations up to this count are no news to `wait-for-navigation`.
    pub known_navigations: u64,
    /// Image pixels for each CSS pixel in its last screenshot.
    pub screenshot_scale: Option<f64>,
    pub navigating: bool,
    /// The job that has the turn leaves "Leave this page?" for somebody to answer.
    pub asks_before_leaving: bool,
    /// The address that it had before the device restarted.
    pub reopening: Option<String>,
    pub playing_script: bool,
    pub used_at: Option<Instant>,
    /// When a model last opened it or switched to it.
    pub chosen_at: Option<Instant>,
    pub closed_by_job: bool,
    /// When its page last asked for another tab.
    pub asked_for_tab_at: Option<Instant>,
    pub file_chooser: Option<FileChooser>,
    /// One for each [`Filming`].
    film_widths: Vec<u32>,
}

impl Store {
    pub fn is(&self, other: &Self) -> bool {
        self.engine.shares_browser(&other.engine) && self.context == other.context
    }

    /// Sends a command about this store to the browser.
    pub fn call<T: serde::de::DeserializeOwned>(
        &self,
        method: &str,
        mut params: Value,
    ) -> impl Future<Output = std::result::Result<T, cdp::Error>> + use<T> {
        if let Some(context) = &self.context {
            params["browserContextId"] = context.as_str().into();
        }
        self.engine.call(method, params)
    }

    pub fn send(&self, method: &str, params: Value) {
        drop(self.call::<Value>(method, params));
    }
}

/// Sets up a page, a frame or a worker that Chromium holds back until told to run.
fn prepare(session: &Session) {
    session.send("Inspector.enable", json!({}));
    session.send("Page.enable", json!({}));
    session.send("Runtime.enable", json!({}));
    session.send(
        "Network.enable",
        json!({"maxPostDataSize": crate::limits::MAX_LOGGED_POST_BYTES}),
    );
    session.send(
        "Page.addScriptToEvaluateOnNewDocument",
        script::installation(),
    );
    // Chromium holds a worker back whether or not the filter has it, so it must be attached to be
    // let go.
    let frames = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "iframe"}, {"type": "worker"}]});
    session.send("Target.setAutoAttach", frames);
}

impl Tab {
    pub fn attach(
        id: String,
        session: Session,
        store: Store,
        is_popup: bool,
        is_backstage: bool,
    ) -> Self {
        prepare(&session);
        // A tab behind others then draws, takes focus and gets input like the one in front.
        session.send(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        let state = watch::Sender::new(State::new());
        let (turn, still, frames, notes, logs) = Default::default();
        Self {
            id,
            store,
            is_popup,
            is_backstage,
            opened_at: Instant::now(),
            turn,
            still,
            session,
            state,
            frames,
            notes,
            logs,
        }
    }

    pub fn let_run(&self) {
        self.session
            .send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    pub fn session_id(&self) -> Option<&str> {
        self.session.id()
    }

    pub fn has_session(&self, id: &str) -> bool {
        self.session_id() == Some(id) || self.frames.borrow().has_session(id)
    }

    pub fn has_frame(&self, id: &str) -> bool {
        self.id == id || self.frames.borrow().has(id)
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.notes)
    }

    pub fn logs(&self) -> MutexGuard<'_, Logs> {
        lock(&self.logs)
    }

    pub fn handle(&self, event: &Event, guard: &Guard) -> serde_json::Result<()> {
        let from = self
            .session
            .child(event.session.as_deref().unwrap_or_default());
        if self.logs().record(event, &from) {
            return Ok(());
        }
        match event.method.as_str() {
            "Page.screencastFrame" => {
                from.send(
                    "Page.screencastFrameAck",
                    json!({"sessionId": event.raw()["sessionId"]}),
                );
                self.still.send_replace(Still::of(event.raw()));
                return Ok(());
            }
            "Page.javascriptDialogOpening" if self.answer_by_itself(event) => return Ok(()),
            "Page.fileChooserOpened" => {
                self.notes().file_chooser = Some(FileChooser::of(event, &from))
            }
            "Page.windowOpen" => self.notes().asked_for_tab_at = Some(Instant::now()),
            "Page.frameRequestedNavigation" if event.raw()["disposition"] == "newTab" => {
                self.notes().asked_for_tab_at = Some(Instant::now());
            }
            _ => {}
        }
        self.follow_frames(event, &from);
        if from.id() == self.session.id() {
            self.follow_top(event, guard)
        } else {
            Ok(())
        }
    }

    fn follow_top(&self, event: &Event, guard: &Guard) -> serde_json::Result<()> {
        let commits = self.state.borrow().counts.commits;
        let mut applied = Ok(false);
        self.state.send_if_modified(|state| {
            applied = state.apply(event, &self.id);
            let is_empty = state.unreachable || state.url == recovery::STEPPING_STONE;
            if state.counts.commits > commits && !is_empty && !guard.may_show(&state.url) {
                // However the tab got here: by its history, a script or the address bar.
                state.counts.denials += 1;
                self.session.send("Page.navigate", json!({"url": BLANK}));
            }
            matches!(applied, Ok(true))
        });
        if self.state.borrow().counts.commits > commits {
            self.notes().path.clear();
            self.logs().leave_page();
            self.frames.send_modify(Frames::leave_page);
        }
        if event.method == "Inspector.targetCrashed" {
            self.session.fail_calls(&cdp::Error::Crashed);
        }
        applied.map(drop)
    }

    pub fn closed(&self) {
        self.state
            .send_modify(|state| state.lose_page(Fault::TabClosed));
        self.session.fail_calls(&cdp::Error::Detached);
        self.frames
            .borrow()
            .sessions()
            .for_each(|session| session.fail_calls(&cdp::Error::Detached));
    }

    pub fn lost_browser(&self) {
        self.state
            .send_modify(|state| state.lose_page(Fault::BrowserGone));
    }

    /// Ends the references of the last snapshot, and names the next.
    pub fn begin_snapshot(&self) -> String {
        let name = state::token();
        self.state
            .send_modify(|state| state.snapshot = Some(name.clone()));
        name
    }

    pub fn forget_snapshot(&self) {
        self.state.send_modify(|state| state.snapshot = None);
    }

    /// A round trip through the page's main thread. Chromium holds it back while the tab is
    /// between documents, and sends the page's earlier events first.
    pub async fn ping(&self) -> Result<()> {
        match self
            .session
            .run("Runtime.evaluate", json!({"expression": "0"}))
            .await
        {
            Ok(()) | Err(cdp::Error::Rejected(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Sends a command whose answer nobody needs.
    pub fn send(&self, method: &str, params: Value) {
        self.session.send(method, params);
    }

    /// Sends a command about the tab to its browser, which answers even when the page does not.
    pub async fn tell_browser(&self, method: &str) -> Result<Value> {
        Ok(self
            .store
            .engine
            .call(method, json!({"targetId": self.id}))
            .await?)
    }

    pub async fn answer_dialog(&self, accept: bool, text: &str) -> Result<()> {
        Ok(self
            .session
            .run(
                "Page.handleJavaScriptDialog",
                json!({"accept": accept, "promptText": text}),
            )
            .await?)
    }

    /// Awaits work that needs the page's main thread, which an open dialog would hold for good.
    pub async fn unless_dialog<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            dialog = self.until(|state| state.dialog.clone()) => Err(Fault::Dialog(dialog?)),
        }
    }

    /// Sends a command that the main thread of the page, or of one of its frames, answers.
    pub async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        of: &Session,
        method: &str,
        params: Value,
    ) -> Result<T> {
        self.check_free()?;
        self.unless_dialog(async { Ok(of.call(method, params).await?) })
            .await
    }

    fn check_free(&self) -> Result<()> {
        let state = self.state.borrow();
        state
            .lost
            .clone()
            .or_else(|| state.dialog.clone().map(Fault::Dialog))
            .map_or(Ok(()), Err)
    }

    /// Waits for a state, unless the page is lost first.
    async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> Result<T> {
        let settled = |state: &State| state.lost.clone().map(Err).or_else(|| find(state).map(Ok));
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| settled(state).is_some()).await;
        state
            .ok()
            .and_then(|state| settled(&state))
            .unwrap_or(Err(Fault::TabClosed))
    }

    pub async fn until_true(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        self.until(|state| holds(state).then_some(())).await
    }
}
