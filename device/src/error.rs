//! The ways in which a job can fall short.

use drover_engine::Dialog;
pub use drover_engine::excerpt;
use drover_proto::ErrorCode;
use serde::Deserialize;
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The device will not do this.
    #[error("{}", .0.message)]
    Declined(ErrorDetail),
    /// It was tried, and is known not to have worked.
    #[error("{}", .0.message)]
    Failed(ErrorDetail),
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
    ElementTimedOut(String, u128),
    #[error("the job was cancelled; what it had done by then remains")]
    Cancelled,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ErrorDetail {
    pub code: ErrorCode,
    pub message: String,
    /// These are facts for programs, such as the element that covers another.
    pub diagnostics: Option<Value>,
}

impl Error {
    pub fn declined(code: ErrorCode, message: impl ToString) -> Self {
        Self::Declined(ErrorDetail {
            code,
            message: message.to_string(),
            diagnostics: None,
        })
    }

    pub fn failed(code: ErrorCode, message: impl ToString) -> Self {
        Self::Failed(ErrorDetail {
            code,
            message: message.to_string(),
            diagnostics: None,
        })
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::declined(ErrorCode::BrowserInvalidParams, message)
    }

    pub fn too_large() -> Self {
        let limit = drover_proto::limits::MAX_RESULT_BYTES >> 20;
        Self::failed(
            ErrorCode::BrowserResultTooLarge,
            format!("the result is larger than {limit} MiB; ask for less at a time"),
        )
    }

    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Declined(reason) | Self::Failed(reason) => reason.code.clone(),
            Self::Dialog(_) => ErrorCode::BrowserDialogOpen,
            Self::DocumentGone => ErrorCode::BrowserStaleDocument,
            Self::TabClosed => ErrorCode::BrowserTabNotFound,
            Self::PageCrashed => ErrorCode::BrowserPageCrashed,
            Self::BrowserGone => ErrorCode::BrowserCrashed,
            Self::TimedOut(_) | Self::ElementTimedOut(..) => ErrorCode::BrowserTimeout,
            Self::Cancelled => ErrorCode::BrowserCancelled,
        }
    }

    pub fn is_element_not_found(&self) -> bool {
        self.code() == ErrorCode::BrowserElementNotFound
    }

    /// Gives an error of the browser's own the code that the method is known for.
    pub fn attributed_to(self, code: ErrorCode) -> Self {
        match self {
            Self::Failed(reason) if reason.code == ErrorCode::BrowserWebviewError => {
                Self::failed(code, reason.message)
            }
            other => other,
        }
    }
}

impl From<drover_engine::Error> for Error {
    fn from(error: drover_engine::Error) -> Self {
        match error {
            drover_engine::Error::BrowserGone => Self::BrowserGone,
            drover_engine::Error::TabClosed => Self::TabClosed,
            drover_engine::Error::DocumentGone => Self::DocumentGone,
            drover_engine::Error::PageCrashed => Self::PageCrashed,
            drover_engine::Error::TooLarge => Self::too_large(),
            drover_engine::Error::ScriptThrew(exception) => Self::failed(
                ErrorCode::BrowserEvalError,
                format!("the script threw {}", excerpt(&exception)),
            ),
            drover_engine::Error::Other(message) => {
                Self::failed(ErrorCode::BrowserWebviewError, message)
            }
        }
    }
}
