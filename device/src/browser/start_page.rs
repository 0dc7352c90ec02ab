//! The start page: the bookmarks and the latest pages.

use std::sync::Arc;

use html_escape::{encode_double_quoted_attribute, encode_text};

use super::{SavedPage, UserData};
use crate::guard::OwnPage;

/// This is its address as Kelpie names it.
pub const START: &str = "kelpie://start";
/// The browser believes it to be here. No such name resolves, and the device's proxy answers for
/// it.
pub const ADDRESS: &str = "http://start.drover.invalid/";
const HOST: &str = "start.drover.invalid";
const RECENT: usize = 12;

pub fn shown_address(address: String) -> String {
    if address == ADDRESS {
        START.to_owned()
    } else {
        address
    }
}

/// Whether a job or a saved tab means the start page.
pub fn is_meant_by(address: &str) -> bool {
    address.trim_end_matches('/').eq_ignore_ascii_case(START)
        || url::Url::parse(address).is_ok_and(|url| url.host_str() == Some(HOST))
}

pub fn of(user_data: Arc<UserData>) -> OwnPage {
    OwnPage {
        host: HOST,
        html: Box::new(move || html(&user_data)),
    }
}

fn html(user_data: &UserData) -> String {
    let link = |place: &SavedPage| {
        let title = if place.title.is_empty() {
            &place.url
        } else {
            &place.title
        };
        format!(
            "<li><a href=\"{}\">{}</a>",
            encode_double_quoted_attribute(&place.url),
            encode_text(title)
        )
    };
    let saved = user_data.read();
    let (head, tail) = include_str!("start_page.html")
        .split_once("<!-- lists -->")
        .unwrap_or_default();
    let bookmarks: String = saved.bookmarks.iter().map(link).collect();
    let recent: String = saved.history.iter().take(RECENT).map(link).collect();
    format!("{head}<h2>Bookmarks</h2><ul>{bookmarks}</ul><h2>Recent</h2><ul>{recent}</ul>{tail}")
}
