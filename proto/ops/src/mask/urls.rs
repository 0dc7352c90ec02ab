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

/// Does the same for one address as it was given. That may lack or misspell its scheme, or have a
/// `/`, `?` or `#` in its password that should have been encoded.
pub fn without_given_password(address: &str) -> Cow<'_, str> {
    let (scheme, rest) = address.split_at(authority_start(address));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // Such an address may well be opened, and history must not seem to name another host.
    let is_well_formed = |(host, port): (&str, &str)| {
        host.starts_with('[') || host == "data" || port.bytes().all(|byte| byte.is_ascii_digit())
    };
    let at = match authority.rfind('@') {
        None if !authority.split_once(':').is_none_or(is_well_formed) => rest.rfind('@'),
        at => at,
    };
    match at.and_then(|at| Some((rest[..at].split_once(':')?.0, &rest[at..]))) {
        Some((user, host)) => format!("{scheme}{user}:{DOTS}{host}").into(),
        None => address.into(),
    }
}

/// Browsers take any number of slashes after a scheme, and people mistype its colon.
fn authority_start(address: &str) -> usize {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || " +-".contains(c);
    let after_scheme = address.trim_start_matches(is_in_scheme);
    let slashes = after_scheme.trim_start_matches([':', ';']);
    let rest = slashes.trim_start_matches(['/', '\\']);
    if rest.len() == slashes.len() {
        return 0;
    }
    address.len() - rest.len()
}
