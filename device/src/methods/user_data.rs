//! Bookmarks, history, the home page and the tap calibration.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    browser::{START, SavedPage, UserDataFile, shown_address},
    error::{Error, Result, excerpt},
    job::{Change, Job},
    limits::{MAX_BOOKMARKS, MAX_KEPT_URL_BYTES},
    tab::Point,
};

pub const NAMES: &[&str] = &[
    "bookmarks-list",
    "bookmarks-add",
    "bookmarks-remove",
    "bookmarks-clear",
    "history-list",
    "history-clear",
    "set-home",
    "get-home",
    "get-tap-calibration",
    "set-tap-calibration",
];
const DEFAULT_LIMIT: u64 = 100;

pub async fn serve(job: &Job, method: Method<'_>) -> Result<Value> {
    let user_data = &job.browser.shared.user_data;
    match method.name() {
        "bookmarks-add" => {
            let url = keepable(job, method.words("url")).await?;
            if user_data.read().bookmarks.len() >= MAX_BOOKMARKS {
                return Err(Error::invalid(format!(
                    "the device has {MAX_BOOKMARKS} bookmarks; remove some"
                )));
            }
            let place = SavedPage::new(url.clone(), excerpt(method.text("title").unwrap_or(&url)));
            job.change(
                Change::Store,
                user_data.change(|saved| saved.bookmarks.push(place.clone())),
            )
            .await?;
        }
        "bookmarks-remove" => {
            let differs = |place: &SavedPage| !place.id.eq_ignore_ascii_case(method.words("id"));
            if user_data.read().bookmarks.iter().all(differs) {
                return Err(Error::declined(
                    ErrorCode::BrowserMissingParam,
                    "no bookmark has that `id`; see `bookmarks-list`",
                ));
            }
            job.change(
                Change::Store,
                user_data.change(|saved| saved.bookmarks.retain(differs)),
            )
            .await?;
        }
        "bookmarks-clear" => {
            // What the account has that this device has not seen would otherwise come straight
            // back.
            user_data.sync.now().await;
            job.change(
                Change::Store,
                user_data.change(|saved| saved.bookmarks.clear()),
            )
            .await?;
        }
        "history-clear" => {
            job.change(
                Change::Store,
                user_data.change(|saved| saved.history.clear()),
            )
            .await?
        }
        "set-home" => {
            let url = keepable(job, method.words("url")).await?;
            job.change(
                Change::Store,
                user_data.change(|saved| saved.home = Some(url.clone())),
            )
            .await?;
        }
        "set-tap-calibration" => {
            let [x, y] = ["offsetX", "offsetY"].map(|name| method.number(name).unwrap_or_default());
            job.change(
                Change::Store,
                user_data.change(|saved| saved.tap_offset = Point { x, y }),
            )
            .await?;
        }
        _ => {}
    }
    let synced = if method.name().starts_with("bookmarks-") {
        user_data.sync.now().await
    } else {
        None
    };
    let mut reply = describe(&user_data.read(), &method);
    if let Some(synced) = synced {
        reply["synced"] = synced.is_ok().into();
        synced.unwrap_or_else(|why| reply["syncError"] = why.into());
    }
    Ok(reply)
}

fn describe(saved: &UserDataFile, method: &Method<'_>) -> Value {
    let listed = |user_data: &[SavedPage], limit: u64, when: &str| -> Value {
        user_data
            .iter()
            .take(limit as usize)
            .map(|it| json!({"id": it.id, "title": it.title, "url": it.url, when: it.at}))
            .collect()
    };
    match method.name() {
        "bookmarks-clear" | "history-clear" => json!({"cleared": true}),
        "history-list" => {
            let entries = listed(
                &saved.history,
                method.count("limit").unwrap_or(DEFAULT_LIMIT),
                "timestamp",
            );
            json!({"entries": entries, "total": saved.history.len()})
        }
        "set-home" | "get-home" => json!({"url": saved.home.as_deref().unwrap_or(START)}),
        "get-tap-calibration" | "set-tap-calibration" => {
            json!({"offsetX": saved.tap_offset.x, "offsetY": saved.tap_offset.y})
        }
        _ => json!({"bookmarks": listed(&saved.bookmarks, u64::MAX, "createdAt")}),
    }
}

async fn keepable(job: &Job, address: &str) -> Result<String> {
    if address.len() > MAX_KEPT_URL_BYTES {
        return Err(Error::declined(
            ErrorCode::BrowserInvalidUrl,
            format!("the address is longer than {MAX_KEPT_URL_BYTES} bytes; shorten it"),
        ));
    }
    Ok(shown_address(job.browser.admit(address).await?.into()))
}
