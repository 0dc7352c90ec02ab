//! What a browser reports.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    browser::{Browser, StoreId},
    logs::LogEvent,
    network::{HeldRequest, Source},
    pending::Pending,
    script::{Handle, Realm, World},
    tab::Tab,
};

/// The device's side of one running browser. Its methods are called on the task that reads from the
/// browser, so they must not wait.
pub trait Listener: Send + Sync {
    fn handle(&self, browser: &Arc<dyn Browser>, event: Event);

    /// Says whose scripts run at this address, unless the address does not tell.
    fn source_of(&self, address: &str) -> Option<Source>;

    /// Once anything else is on its way into a browser, the engine holds all of that browser's
    /// requests. Holding slows every navigation, so one that has shown only local pages does
    /// without.
    fn is_known_local(&self, source: &Source) -> bool;

    /// Lists all that a store's pages may reach. The list is empty if they may reach anything.
    fn allowed_origins(&self, store: Option<&StoreId>) -> Vec<String>;
}

pub enum Event {
    TabOpened(OpenedTab),
    Tab {
        id: Arc<str>,
        event: TabEvent,
    },
    TabClosed {
        id: Arc<str>,
    },
    RequestHeld(Box<dyn HeldRequest>),
    DownloadStarted(DownloadStart),
    DownloadProgressed(DownloadProgress),
    /// The browser has gone, with its tabs and its stores in memory. This may come more than once.
    Exited,
}

/// A tab that waits for [`Tab::resume`].
pub struct OpenedTab {
    pub tab: Arc<dyn Tab>,
    pub url: String,
    /// The id of the tab whose page opened this one.
    pub opener: Option<String>,
    /// The default store may have an id here too, which no command has returned.
    pub store: Option<StoreId>,
}

pub enum TabEvent {
    Page(PageEvent),
    Frame(FrameEvent),
    Log(LogEvent),
    /// One of the tab's documents has asked for another tab, which the browser may yet refuse.
    NewTabRequested,
    FileChooserOpened(Box<dyn FileChooser>),
    ScreencastFrame(ScreencastFrame),
}

/// What happens to a tab's top frame.
pub enum PageEvent {
    /// The page itself has asked to go somewhere.
    NavigationRequested,
    LoadingStarted,
    /// The tab has a new document.
    Navigated {
        url: String,
        /// The browser shows a page of its own, because `url` did not load.
        is_error_page: bool,
    },
    NavigatedWithinDocument {
        url: String,
    },
    /// The document has fired its `load` event.
    Loaded,
    LoadingStopped,
    RealmCreated(World, Arc<dyn Realm>),
    /// The realm with this id has ended. It may be a frame's.
    RealmDestroyed(String),
    RealmsCleared,
    DialogOpened(Dialog),
    DialogClosed,
    Crashed,
    /// The tab has a process again, after a crash.
    Restarted,
}

/// What happens to the other frames of a tab, each of which is named by its id.
pub enum FrameEvent {
    Attached(String),
    /// The frame has a document, though its realms may not have been reported yet.
    HasDocument(String),
    Detached(String),
    Crashed(String),
    RealmCreated {
        frame: String,
        world: World,
        realm: Arc<dyn Realm>,
    },
    /// The realms with these ids have ended.
    RealmsDestroyed(Vec<String>),
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dialog {
    /// `alert`, `confirm`, `prompt` or `beforeunload`.
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    pub default_value: String,
}

/// A page's request for files, which has been kept from opening a window.
pub trait FileChooser: Send + Sync {
    fn takes_several(&self) -> bool;

    /// Returns the input element in the isolated world. It need not be in the document.
    fn input(&self) -> Pending<Box<dyn Handle>>;
}

pub struct ScreencastFrame {
    /// The image is in base64.
    pub jpeg: String,
    /// The width and the height of what it shows are in CSS pixels.
    pub width: f64,
    pub height: f64,
}

pub struct DownloadStart {
    pub id: String,
    pub url: String,
    pub filename: String,
    /// The id of the frame that began the download.
    pub frame: String,
}

pub struct DownloadProgress {
    pub id: String,
    pub received_bytes: u64,
    /// This is 0 if the site has not said.
    pub total_bytes: u64,
    pub state: DownloadState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DownloadState {
    InProgress,
    Completed,
    Canceled,
}
