//! The ways in which a command to a browser can fail.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the browser has exited")]
    BrowserGone,
    #[error("the tab is closed")]
    TabClosed,
    /// The document or frame that the command was for has been replaced or removed.
    #[error("the document is gone")]
    DocumentGone,
    #[error("the page crashed")]
    PageCrashed,
    #[error("the browser's answer is too large")]
    TooLarge,
    /// A script threw, and this describes its exception.
    #[error("the script threw {0}")]
    ScriptThrew(String),
    /// The browser refused the command or answered oddly. The text is a whole message.
    #[error("{0}")]
    Other(String),
}
