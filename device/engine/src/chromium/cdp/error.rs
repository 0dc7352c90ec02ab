//! The ways in which a DevTools command can fail.

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the browser closed its pipe")]
    Closed,
    #[error("the tab is closed")]
    Detached,
    #[error("the frame is gone")]
    FrameGone,
    #[error("the page crashed")]
    Crashed,
    #[error("Chromium answered: {0}")]
    Rejected(String),
    #[error("Chromium's answer is too large")]
    TooLarge,
    #[error("Chromium's answer cannot be read: {0}")]
    Unreadable(String),
}

/// These are Chromium's words for a script's document having been replaced.
const DOCUMENT_GONE: &[&str] = &[
    "uniqueContextId not found",
    "Cannot find context with specified id",
    "Execution context was destroyed",
    "Inspected target navigated or closed",
    "Not attached to an active page",
    "Could not find object with given id",
];

impl From<Error> for crate::error::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Closed => Self::BrowserGone,
            Error::Detached => Self::TabClosed,
            Error::FrameGone => Self::DocumentGone,
            Error::Crashed => Self::PageCrashed,
            Error::TooLarge => Self::TooLarge,
            Error::Rejected(text) if DOCUMENT_GONE.iter().any(|gone| text.contains(gone)) => {
                Self::DocumentGone
            }
            Error::Rejected(_) | Error::Unreadable(_) => Self::Other(error.to_string()),
        }
    }
}
