//! Hides the passwords that addresses carry.

use std::borrow::Cow;

/// What stands for a text that is not shown.
pub const DOTS: &str = "••••";

/// Puts dots for the password of each `SCHEME://USER:PASSWORD@HOST` in a text.
pub fn without_url_passwords(text: &str) -> Cow<'_, str> {
    if !text.contains('@') {
        return text.into();
    }
    let mut parts: Vec<Cow<'_, str>> = text.split("://").map(Cow::from).collect();
    for part in &mut parts[1..] {
        let authority = part.split(['/', '?', '#', ' ']).next().unwrap_or_default();
        if let Some(at) = authority.rfind('@')
            && let Some((user, _)) = authority[..at].split_once(':')
        {
            *part = format!("{user}:{DOTS}{}", &part[at..]).into();
        }
    }
    parts.join("://").into()
}
