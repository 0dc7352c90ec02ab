//! The start page: the bookmarks and the latest pages.

use html_escape::{encode_double_quoted_attribute, encode_text};

use super::{Place, Places};
use crate::tab::Rule;

/// As Kelpie names it.
pub const START: &str = "kelpie://start";
/// Where Chromium believes it to be. No such name resolves.
pub const ADDRESS: &str = "https://start.drover.invalid/";
const RECENT: usize = 12;

pub fn shown_address(address: String) -> String {
    if address == ADDRESS { START.to_owned() } else { address }
}

pub fn serving(address: &str, places: &Places) -> Option<Rule> {
    let link = |place: &Place| {
        let title = if place.title.is_empty() { &place.url } else { &place.title };
        format!("<li><a href=\"{}\">{}</a>", encode_double_quoted_attribute(&place.url), encode_text(title))
    };
    address.starts_with(ADDRESS).then(|| {
        let saved = places.read();
        let page = include_str!("start_page.html").split_once("<!-- lists -->").unwrap_or_default();
        let bookmarks: String = saved.bookmarks.iter().map(link).collect();
        let recent: String = saved.history.iter().take(RECENT).map(link).collect();
        Rule::serving(
            address,
            format!("{}<h2>Bookmarks</h2><ul>{bookmarks}</ul><h2>Recent</h2><ul>{recent}</ul>{}", page.0, page.1),
        )
    })
}
