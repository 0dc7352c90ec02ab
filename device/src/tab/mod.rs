//! One tab, and what can be done in it.
//!
//! A [`Tab`] follows the engine's events into its [`State`], its frames and its logs. A [`Page`] is
//! one of its documents, in which the scripts of `page/*.js` are called. Nothing here knows of
//! jobs.

mod capture;
mod chooser;
mod composed;
mod evaluate;
mod finding;
mod frames;
mod input;
mod keys;
pub mod logs;
mod navigation;
mod recovery;
mod rules;
mod screencast;
mod script;
mod settings;
mod state;
mod store;

use std::sync::{Arc, Mutex, MutexGuard};

pub use capture::{CaptureOptions, Picture, View};
pub use chooser::{ChooserInterception, File};
pub use composed::{ElementKey, FrameReader};
use drover_engine::{BLANK, FileChooser, PageEvent, Pending, ScreencastFrame, TabEvent};
pub use drover_engine::{Dialog, Point, Position};
use drover_host::mutex::lock;
pub use evaluate::Evaluation;
pub use finding::{ElementFacts, FoundElement, Purpose, Selector, Target};
use frames::Frames;
pub use input::Click;
pub use keys::{Key, modifier_bits};
use logs::Logs;
pub use navigation::Destination;
pub use rules::Rule;
pub use screencast::Screencast;
pub use script::{Frame, PRELOAD_SCRIPT, Page};
pub use settings::{AutoAnswer, Setting, Settings, Viewport};
pub use state::{Counts, State};
pub use store::Store;
use tokio::{sync::watch, time::Instant};

use crate::{
    error::{Error, Result},
    guard::Guard,
};

pub struct Tab {
    /// The engine's id for the tab is also that of its top frame.
    pub id: String,
    /// Commands go to the browser through this. They heed neither dialogs nor the tab's turn.
    pub driver: Arc<dyn drover_engine::Tab>,
    pub store: Store,
    /// A page opened it.
    pub is_popup: bool,
    /// It is Drover's own, and no job or person is shown it.
    pub is_hidden: bool,
    pub opened_at: Instant,
    /// The job that is working in the tab holds this.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// This is the latest picture, while the tab has a screencast.
    pub latest_frame: watch::Sender<Option<Arc<ScreencastFrame>>>,
    state: watch::Sender<State>,
    frames: watch::Sender<Frames>,
    notes: Mutex<Notes>,
    logs: Mutex<Logs>,
}

/// What jobs have left with a tab.
#[derive(Default)]
pub struct Notes {
    pub name: Option<String>,
    pub settings: Settings,
    /// The frames lead to the one that methods work in, outermost first.
    pub path: Vec<Arc<Frame>>,
    /// Its navigations up to this count are no news to `wait-for-navigation`.
    pub known_navigations: u64,
    /// Its last screenshot had this many image pixels for each CSS pixel.
    pub screenshot_scale: Option<f64>,
    /// A job is waiting for its page to load.
    pub navigating: bool,
    /// The job that has the turn leaves "Leave this page?" for somebody to answer.
    pub asks_before_leaving: bool,
    /// It had this address before the device restarted.
    pub reopening: Option<String>,
    pub playing_script: bool,
    pub used_at: Option<Instant>,
    /// A model last opened it or switched to it at this time.
    pub chosen_at: Option<Instant>,
    pub closed_by_job: bool,
    /// Its page last asked for another tab at this time.
    pub asked_for_tab_at: Option<Instant>,
    pub file_chooser: Option<Box<dyn FileChooser>>,
    /// There is one for each [`Screencast`].
    screencast_widths: Vec<u32>,
}

impl Tab {
    pub fn new(
        driver: Arc<dyn drover_engine::Tab>,
        store: Store,
        is_popup: bool,
        is_hidden: bool,
    ) -> Self {
        Self {
            id: driver.id().to_owned(),
            driver,
            store,
            is_popup,
            is_hidden,
            opened_at: Instant::now(),
            turn: Arc::default(),
            latest_frame: watch::Sender::default(),
            state: watch::Sender::new(State::new()),
            frames: watch::Sender::default(),
            notes: Mutex::default(),
            logs: Mutex::default(),
        }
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

    pub fn handle(&self, event: TabEvent, guard: &Guard) {
        match event {
            TabEvent::Page(PageEvent::DialogOpened(dialog)) if self.answer_by_itself(&dialog) => {}
            TabEvent::Page(event) => self.handle_page_event(event, guard),
            TabEvent::Frame(event) => self.frames.send_modify(|frames| frames.apply(event)),
            TabEvent::Log(event) => self.logs().record(event),
            TabEvent::NewTabRequested => self.notes().asked_for_tab_at = Some(Instant::now()),
            TabEvent::FileChooserOpened(chooser) => self.notes().file_chooser = Some(chooser),
            TabEvent::ScreencastFrame(frame) => {
                self.latest_frame.send_replace(Some(Arc::new(frame)));
            }
        }
    }

    fn handle_page_event(&self, event: PageEvent, guard: &Guard) {
        let is_new_document = matches!(event, PageEvent::Navigated { .. });
        self.state.send_modify(|state| {
            state.apply(event);
            let is_empty = state.unreachable || state.url == recovery::INTERIM_PAGE;
            // This holds however the tab got here: by its history, a script or the address bar.
            if is_new_document && !is_empty && !guard.may_show(&state.url) {
                state.counts.denials += 1;
                self.driver.navigate(BLANK).detach();
            }
        });
        if is_new_document {
            self.notes().path.clear();
            self.logs().leave_page();
            self.frames.send_modify(Frames::leave_page);
        }
    }

    /// Ends every wait on a tab that has closed or lost its browser.
    pub fn lose(&self, cause: Error) {
        self.state.send_modify(|state| state.lose_page(cause));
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

    /// Makes a round trip through the page's main thread. The answer is held back while the tab is
    /// between documents, and comes after the page's earlier events.
    pub async fn ping(&self) -> Result<()> {
        Ok(self.driver.ping().await?)
    }

    pub async fn answer_dialog(&self, accept: bool, text: &str) -> Result<()> {
        Ok(self.driver.answer_dialog(accept, Some(text)).await?)
    }

    /// Awaits work that needs the page's main thread, which an open dialog would hold for good.
    pub async fn unless_dialog<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => done,
            dialog = self.until(|state| state.dialog.clone()) => Err(Error::Dialog(dialog?)),
        }
    }

    /// Sends a command that the main thread of the page, or of one of its frames, answers. It is
    /// not sent to a page that is lost or shows a dialog, where it would take effect at some later
    /// time.
    pub async fn ask<T>(&self, send: impl FnOnce() -> Pending<T>) -> Result<T> {
        self.check_free()?;
        let answer = send();
        self.unless_dialog(async { Ok(answer.await?) }).await
    }

    fn check_free(&self) -> Result<()> {
        let state = self.state.borrow();
        match (&state.lost, &state.dialog) {
            (Some(cause), _) => Err(cause.clone()),
            (None, Some(dialog)) => Err(Error::Dialog(dialog.clone())),
            (None, None) => Ok(()),
        }
    }

    /// Waits for a state, unless the page is lost first.
    async fn until<T>(&self, find: impl Fn(&State) -> Option<T>) -> Result<T> {
        let settled = |state: &State| match &state.lost {
            Some(cause) => Some(Err(cause.clone())),
            None => find(state).map(Ok),
        };
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| settled(state).is_some()).await;
        state
            .ok()
            .and_then(|state| settled(&state))
            .unwrap_or(Err(Error::TabClosed))
    }

    pub async fn until_true(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        self.until(|state| holds(state).then_some(())).await
    }
}
