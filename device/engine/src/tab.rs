//! Commands to one tab.

use serde::Serialize;

use crate::{
    input::Input,
    logs::{BodyKey, ResponseBody},
    network::LoadError,
    pending::Pending,
};

/// The address of an empty page.
pub const BLANK: &str = "about:blank";

/// A tab, which BiDi calls a top-level browsing context. Scripts run in its [`crate::Realm`]s.
///
/// A command that needs the page's main thread stays unanswered while the page shows a dialog or
/// runs a script. No method has a timeout of its own.
pub trait Tab: Send + Sync {
    /// The tab's id is also that of its top frame.
    fn id(&self) -> &str;

    /// Lets a new tab run. It is held until then, so that settings apply to its first document.
    fn resume(&self);

    /// Makes a round trip through the page's main thread. The answer is held back while the tab is
    /// between documents, and comes after the page's earlier events.
    fn ping(&self) -> Pending<()>;

    /// Returns the tab's label, which the browser knows even when the page does not answer.
    fn label(&self) -> Pending<String>;

    /// Brings the tab to the front of its window.
    fn activate(&self) -> Pending<()>;

    /// Closes the tab without asking its page.
    fn close(&self) -> Pending<()>;

    /// Closes the tab as a person would, so the page may open a dialog against it.
    fn request_close(&self);

    /// The answer comes when the old page has been left, or will not be.
    fn navigate(&self, url: &str) -> Pending<NavigationStart>;

    /// The answer says only that the reload has begun.
    fn reload(&self) -> Pending<()>;

    fn history(&self) -> Pending<History>;

    /// The answer says only that the navigation has begun.
    fn go_to_entry(&self, entry: &HistoryEntry) -> Pending<()>;

    fn stop_loading(&self) -> Pending<()>;

    /// Ends the script that is running. The document lives on.
    fn terminate_script(&self);

    /// Kills the page's process, which is then reported as a crash.
    fn kill_page(&self);

    fn answer_dialog(&self, accept: bool, text: Option<&str>) -> Pending<()>;

    /// Sends input that the page cannot tell from a person's. The answer comes when the page has
    /// handled all of it.
    fn send_input(&self, input: &[Input<'_>]) -> Pending<()>;

    /// Returns the image in base64.
    fn screenshot(&self, options: &ScreenshotOptions) -> Pending<String>;

    /// Whether a screenshot may leave some of the tab's frames blank beyond the viewport.
    fn may_leave_frames_blank(&self) -> bool;

    /// Has a JPEG reported whenever the tab changes. The tab is then drawn even behind another.
    fn start_screencast(&self, quality: u8, max_width: u32);

    fn stop_screencast(&self);

    /// Pretends to a screen of this width and height in CSS pixels, or stops pretending.
    fn set_viewport(&self, size: Option<(u32, u32)>);

    /// Resizes the viewport without turning the screen, until the next [`Self::set_viewport`].
    fn stretch_viewport(&self, width: u32, height: u32) -> Pending<()>;

    /// With no position a page is told that there is none, so the machine's own never shows.
    fn set_position(&self, position: Option<Position>);

    /// While this is on, every request of the tab is held, and none is served from a cache or by a
    /// service worker. Other tabs' requests may be held too.
    fn set_interception(&self, enabled: bool);

    /// While this is on, file choosers are reported and do not open. It may not reach frames that
    /// come later.
    fn set_file_chooser_interception(&self, enabled: bool);

    fn is_fullscreen(&self) -> Pending<bool>;

    fn set_fullscreen(&self, enabled: bool) -> Pending<()>;

    /// Fails once the browser has let go of the body.
    fn response_body(&self, request_id: &str, key: &BodyKey) -> Pending<ResponseBody>;
}

#[derive(Debug, Default)]
pub struct NavigationStart {
    pub error: Option<LoadError>,
    pub is_download: bool,
}

pub struct History {
    pub current_index: usize,
    pub entries: Vec<HistoryEntry>,
}

pub struct HistoryEntry {
    pub(crate) id: i64,
    pub url: String,
}

pub struct ScreenshotOptions {
    /// Without it, the image is a PNG.
    pub jpeg_quality: Option<u8>,
    /// Without it, the image shows the viewport at the screen's resolution.
    pub clip: Option<Clip>,
    pub beyond_viewport: bool,
}

/// A part of the document, in CSS pixels.
#[derive(Clone, Copy)]
pub struct Clip {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    /// The image's resolution, as a multiple of the screen's.
    pub scale: f64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Position {
    pub latitude: f64,
    pub longitude: f64,
    pub accuracy: f64,
}
