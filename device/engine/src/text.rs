//! Bounds on the text that comes from pages.

use crate::limits::MAX_EXCERPT_CHARS;

/// Cuts a page's words to a length that suits a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
