//! What is known of a tab, kept up to date from its events. There is no I/O here.

use serde::{Deserialize, Serialize};

use super::script::WORLD;
use crate::{
    cdp::Event,
    fault::{Fault, quoted},
    guard::BLANK,
};

#[derive(Debug, Clone)]
pub struct State {
    pub url: String,
    /// Names the current document. It is random, so no other document ever has it.
    pub document: String,
    /// The page's own script context, and the isolated one in which Drover's scripts run.
    pub page_world: Option<String>,
    pub own_world: Option<String>,
    /// Names the snapshot whose references still hold.
    pub snapshot: Option<String>,
    pub dialog: Option<Dialog>,
    /// Chromium shows its error page in place of `url`.
    pub unreachable: bool,
    /// The current document has loaded as far as it will.
    pub loaded: bool,
    /// The tab is busy with a navigation or with its document's parts.
    pub loading: bool,
    /// The loading is that of a document which has not arrived yet.
    pub between_pages: bool,
    pub counts: Counts,
    /// Why the tab has no page.
    pub lost: Option<Fault>,
}

/// How often things have happened, so that a wait can tell new from old.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// Navigations that the page asked for.
    pub requests: u64,
    /// New documents.
    pub commits: u64,
    /// Changes of address within a document.
    pub moves: u64,
    /// Beginnings and ends of loading.
    pub starts: u64,
    pub stops: u64,
    /// Documents that were put away because their scheme is not allowed.
    pub denials: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dialog {
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    #[serde(
        rename(serialize = "defaultValue", deserialize = "defaultPrompt"),
        default
    )]
    pub default_value: String,
}

#[derive(Deserialize)]
struct Navigated {
    frame: Frame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame {
    id: String,
    url: String,
    #[serde(default)]
    url_fragment: String,
    unreachable_url: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct InFrame {
    frame_id: String,
    url: String,
    disposition: String,
    is_default: bool,
}

#[derive(Deserialize)]
struct Created {
    context: Context,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    unique_id: String,
    name: String,
    #[serde(default)]
    aux_data: InFrame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Destroyed {
    execution_context_unique_id: String,
}

impl State {
    pub fn new() -> Self {
        Self {
            url: BLANK.to_owned(),
            document: token(),
            page_world: None,
            own_world: None,
            snapshot: None,
            dialog: None,
            unreachable: false,
            loaded: true,
            loading: false,
            between_pages: false,
            counts: Counts::default(),
            lost: None,
        }
    }

    /// Takes in an event of the tab whose top frame is `top`, and says whether it mattered.
    pub fn apply(&mut self, event: &Event, top: &str) -> serde_json::Result<bool> {
        match event.method.as_str() {
            "Page.frameNavigated" => self.navigated(event.params::<Navigated>()?.frame, top),
            "Page.loadEventFired" => self.loaded = true,
            "Page.javascriptDialogOpening" => {
                self.dialog = Some(event.params::<Dialog>()?.shortened())
            }
            "Page.javascriptDialogClosed" => self.dialog = None,
            "Runtime.executionContextCreated" => {
                self.world_created(event.params::<Created>()?.context, top)
            }
            "Runtime.executionContextsCleared" => self.lose_worlds(),
            "Runtime.executionContextDestroyed" => {
                if self.page_world == Some(event.params::<Destroyed>()?.execution_context_unique_id)
                {
                    self.lose_worlds();
                }
            }
            "Inspector.targetCrashed" => self.lose_page(Fault::PageCrashed),
            "Inspector.targetReloadedAfterCrash" => self.lost = None,
            method if method.starts_with("Page.") => {
                return Ok(self.frame_changed(method, event.params()?, top));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn lose_page(&mut self, why: Fault) {
        self.lose_worlds();
        self.dialog = None;
        self.lost = Some(why);
    }

    fn frame_changed(&mut self, method: &str, change: InFrame, top: &str) -> bool {
        match method {
            _ if change.frame_id != top => return false,
            "Page.frameRequestedNavigation" if change.disposition == "currentTab" => {
                self.counts.requests += 1
            }
            "Page.frameStartedLoading" => {
                (self.loading, self.between_pages) = (true, true);
                self.counts.starts += 1;
            }
            "Page.frameStoppedLoading" => {
                (self.loading, self.between_pages, self.loaded) = (false, false, true);
                self.counts.stops += 1;
            }
            "Page.navigatedWithinDocument" => {
                (self.url, self.snapshot) = (change.url, None);
                self.counts.moves += 1;
            }
            _ => return false,
        }
        true
    }

    fn navigated(&mut self, frame: Frame, top: &str) {
        if frame.id != top {
            return;
        }
        self.unreachable = frame.unreachable_url.is_some();
        self.url = frame
            .unreachable_url
            .unwrap_or(frame.url + &frame.url_fragment);
        (self.document, self.snapshot) = (token(), None);
        (self.between_pages, self.loaded) = (false, false);
        self.counts.commits += 1;
    }

    fn world_created(&mut self, context: Context, top: &str) {
        match context.aux_data {
            InFrame { frame_id, .. } if frame_id != top => {}
            InFrame {
                is_default: true, ..
            } => self.page_world = Some(context.unique_id),
            _ if context.name == WORLD => self.own_world = Some(context.unique_id),
            _ => {}
        }
    }

    fn lose_worlds(&mut self) {
        if self.page_world.is_some() {
            self.document = token();
        }
        (self.page_world, self.own_world, self.snapshot) = (None, None, None);
    }
}

impl Counts {
    pub fn navigations(self) -> u64 {
        self.commits + self.moves
    }
}

impl Dialog {
    fn shortened(self) -> Self {
        Self {
            message: quoted(&self.message),
            default_value: quoted(&self.default_value),
            ..self
        }
    }
}

/// An opaque name that is never given twice.
pub fn token() -> String {
    data_encoding::HEXLOWER.encode(&drover_proto::ids::random::<8>())
}
