//! The ways in which a job can fall short.

use serde::Deserialize;
use serde_json::Value;

use crate::{cdp, limits::MAX_QUOTED_CHARS, tab::Dialog};

/// Kelpie's error codes, and Drover's own for what Kelpie has none.
pub mod code {
    pub const ACCESS_DENIED: &str = "ACCESS_DENIED";
    pub const BROWSER_CRASHED: &str = "BROWSER_CRASHED";
    pub const BROWSER_UNAVAILABLE: &str = "BROWSER_UNAVAILABLE";
    pub const BUSY: &str = "BUSY";
    pub const CANCELLED: &str = "CANCELLED";
    pub const COMMAND_FAILED: &str = "COMMAND_FAILED";
    pub const DIALOG_OPEN: &str = "DIALOG_OPEN";
    pub const EVAL_ERROR: &str = "EVAL_ERROR";
    pub const INVALID_ARGUMENTS: &str = "INVALID_ARGUMENTS";
    pub const INVALID_PARAMS: &str = "INVALID_PARAMS";
    pub const INVALID_URL: &str = "INVALID_URL";
    pub const LEASE_ENDED: &str = "LEASE_ENDED";
    pub const MISSING_PARAM: &str = "MISSING_PARAM";
    pub const NAVIGATION_ERROR: &str = "NAVIGATION_ERROR";
    pub const NO_DIALOG: &str = "NO_DIALOG";
    pub const PAGE_CRASHED: &str = "PAGE_CRASHED";
    pub const PLATFORM_NOT_SUPPORTED: &str = "PLATFORM_NOT_SUPPORTED";
    pub const RESULT_TOO_LARGE: &str = "RESULT_TOO_LARGE";
    pub const SCREENSHOT_FAILED: &str = "SCREENSHOT_FAILED";
    pub const STALE_DOCUMENT: &str = "STALE_DOCUMENT";
    pub const STALE_REFERENCE: &str = "STALE_REFERENCE";
    pub const STORAGE_WRITE_FAILED: &str = "STORAGE_WRITE_FAILED";
    pub const TAB_NOT_FOUND: &str = "TAB_NOT_FOUND";
    pub const TAB_REQUIRED: &str = "TAB_REQUIRED";
    pub const TIMEOUT: &str = "TIMEOUT";
    pub const UNSUPPORTED: &str = "UNSUPPORTED";
    pub const WEBVIEW_ERROR: &str = "WEBVIEW_ERROR";
}

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// The device will not do this.
    #[error("{}", .0.message)]
    Declined(Reason),
    /// It was tried, and is known not to have worked.
    #[error("{}", .0.message)]
    Failed(Reason),
    #[error("the page waits on its {} dialog {:?}; answer it with `handle-dialog`", .0.kind, .0.message)]
    Dialog(Dialog),
    #[error("the page changed to another document meanwhile; look at it before trying again")]
    DocumentGone,
    #[error("the tab was closed meanwhile; list the tabs to see what is left")]
    TabClosed,
    #[error("the page crashed; its tab starts again blank, so open the page again")]
    PageCrashed,
    #[error("the browser exited; the next job starts it again, so open the page again")]
    BrowserGone,
    #[error(
        "the page did not finish within {0} ms; see what state it is in, or allow a longer timeout"
    )]
    TimedOut(u128),
    #[error(
        "the element was not {0} within {1} ms; check it against the page, or allow a longer \
         timeout"
    )]
    Unmet(String, u128),
    #[error("the job was cancelled; what it had done by then remains")]
    Cancelled,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Reason {
    pub code: String,
    pub message: String,
    /// Facts for programs, such as the element that covers another.
    pub diagnostics: Option<Value>,
}

impl Fault {
    pub fn declined(code: &str, message: impl ToString) -> Self {
        Self::Declined(Reason {
            code: code.to_owned(),
            message: message.to_string(),
            diagnostics: None,
        })
    }

    pub fn failed(code: &str, message: impl ToString) -> Self {
        Self::Failed(Reason {
            code: code.to_owned(),
            message: message.to_string(),
            diagnostics: None,
        })
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::declined(code::INVALID_PARAMS, message)
    }

    pub fn too_large() -> Self {
        let limit = drover_proto::limits::MAX_RESULT_BYTES >> 20;
        Self::failed(
            code::RESULT_TOO_LARGE,
            format!("the result is larger than {limit} MiB; ask for less at a time"),
        )
    }

    pub fn code(&self) -> &str {
        match self {
            Self::Declined(reason) | Self::Failed(reason) => &reason.code,
            Self::Dialog(_) => code::DIALOG_OPEN,
            Self::DocumentGone => code::STALE_DOCUMENT,
            Self::TabClosed => code::TAB_NOT_FOUND,
            Self::PageCrashed => code::PAGE_CRASHED,
            Self::BrowserGone => code::BROWSER_CRASHED,
            Self::TimedOut(_) | Self::Unmet(..) => code::TIMEOUT,
            Self::Cancelled => code::CANCELLED,
        }
    }

    /// Gives an error of Chromium's own the code that the method is known for.
    pub fn blamed_on(self, code: &str) -> Self {
        match self {
            Self::Failed(reason) if reason.code == code::WEBVIEW_ERROR => {
                Self::failed(code, reason.message)
            }
            other => other,
        }
    }
}

/// How Chromium words it when a script's document is replaced.
const DOCUMENT_GONE: &[&str] = &[
    "uniqueContextId not found",
    "Cannot find context with specified id",
    "Execution context was destroyed",
    "Inspected target navigated or closed",
    "Not attached to an active page",
    "Could not find object with given id",
];

impl From<cdp::Error> for Fault {
    fn from(error: cdp::Error) -> Self {
        match error {
            cdp::Error::Closed => Self::BrowserGone,
            cdp::Error::Detached => Self::TabClosed,
            cdp::Error::FrameGone => Self::DocumentGone,
            cdp::Error::Crashed => Self::PageCrashed,
            cdp::Error::TooLarge => Self::too_large(),
            cdp::Error::Rejected(text) if DOCUMENT_GONE.iter().any(|gone| text.contains(gone)) => {
                Self::DocumentGone
            }
            cdp::Error::Rejected(_) | cdp::Error::Unreadable(_) => {
                Self::failed(code::WEBVIEW_ERROR, error)
            }
        }
    }
}

/// A page's words, cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
