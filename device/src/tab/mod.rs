//! One tab, and what can be done in it.

mod capture;
mod input;
mod keys;
mod navigation;
mod recovery;
mod script;
mod state;

use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    cdp::{self, Event, Session},
    fault::{Fault, Result},
    guard::{BLANK, Guard},
};
pub use capture::{Framing, Picture};
pub use input::Point;
pub use keys::Key;
pub use navigation::Destination;
pub use script::Page;
pub use state::{Counts, Dialog, State};

pub struct Tab {
    /// Chromium's id for the tab, which is also that of its top frame.
    pub id: String,
    session: Session,
    state: watch::Sender<State>,
}

impl Tab {
    /// Sets up a tab that Chromium holds back until told to run.
    pub fn attach(id: String, session: Session) -> Self {
        session.send("Inspector.enable", json!({}));
        session.send("Page.enable", json!({}));
        session.send("Runtime.enable", json!({}));
        session.send("Page.addScriptToEvaluateOnNewDocument", script::installation());
        // A tab behind others then draws, takes focus and gets input like the one in front.
        session.send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        session.send("Runtime.runIfWaitingForDebugger", json!({}));
        Self { id, session, state: watch::Sender::new(State::new()) }
    }

    pub fn session_id(&self) -> Option<&str> {
        self.session.id()
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn handle(&self, event: &Event, guard: &Guard) -> serde_json::Result<()> {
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
        if event.method == "Inspector.targetCrashed" {
            self.session.fail_calls(&cdp::Error::Crashed);
        }
        applied.map(drop)
    }

    pub fn closed(&self) {
        self.state.send_modify(|state| state.lose_page(Fault::TabClosed));
        self.session.fail_calls(&cdp::Error::Detached);
    }

    pub fn lost_browser(&self) {
        self.state.send_modify(|state| state.lose_page(Fault::BrowserGone));
    }

    /// Ends the references of the last snapshot, and names the next.
    pub fn begin_snapshot(&self) -> String {
        let name = state::token();
        self.state.send_modify(|state| state.snapshot = Some(name.clone()));
        name
    }

    pub fn forget_snapshot(&self) {
        self.state.send_modify(|state| state.snapshot = None);
    }

    /// A round trip through the page's main thread. Chromium holds it back while the tab is
    /// between documents, and sends the page's earlier events first.
    pub async fn ping(&self) -> Result<()> {
        match self.session.run("Runtime.evaluate", json!({"expression": "0"})).await {
            Ok(()) | Err(cdp::Error::Rejected(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn answer_dialog(&self, accept: bool, text: &str) -> Result<()> {
        Ok(self.session.run("Page.handleJavaScriptDialog", json!({"accept": accept, "promptText": text})).await?)
    }

    /// Awaits work that needs the page's main thread, which an open dialog would hold for good.
    async fn unless_dialog<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            dialog = self.until(|state| state.dialog.clone()) => Err(Fault::Dialog(dialog?)),
        }
    }

    /// Sends a command that the page's main thread answers.
    async fn ask<T: serde::de::DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.check_free()?;
        self.unless_dialog(async { Ok(self.session.call(method, params).await?) }).await
    }

    fn check_free(&self) -> Result<()> {
        let state = self.state.borrow();
        state.lost.clone().or_else(|| state.dialog.clone().map(Fault::Dialog)).map_or(Ok(()), Err)
    }

    /// Waits for a state, unless the page is lost first.
    async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> Result<T> {
        let settled = |state: &State| state.lost.clone().map(Err).or_else(|| find(state).map(Ok));
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| settled(state).is_some()).await;
        state.ok().and_then(|state| settled(&state)).unwrap_or(Err(Fault::TabClosed))
    }

    async fn until_true(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        self.until(|state| holds(state).then_some(())).await
    }
}
