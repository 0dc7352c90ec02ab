//! Bookmarks, history, the home page and the tap calibration.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    browser::{Place, START, Saved, shown_address},
    fault::{Fault, Result, quoted},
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
    let places = &job.browser.shared.places;
    match method.name() {
        "bookmarks-add" => {
            let url = keepable(job, method.words("url")).await?;
            if places.read().bookmarks.len() >= MAX_BOOKMARKS {
                return Err(Fault::invalid(format!(
                    "the device has {MAX_BOOKMARKS} bookmarks; remove some"
                )));
            }
            let place = Place::new(url.clone(), quoted(method.text("title").unwrap_or(&url)));
            job.change(
                Change::Store,
                places.change(|saved| saved.bookmarks.push(place.clone())),
            )
            .await?;
        }
        "bookmarks-remove" => {
            let differs = |place: &Place| !place.id.eq_ignore_ascii_case(method.words("id"));
            if places.read().bookmarks.iter().all(differs) {
                return Err(Fault::declined(
                    ErrorCode::BrowserMissingParam,
                    "no bookmark has that `id`; see `bookmarks-list`",
                ));
            }
            job.change(
                Change::Store,
                places.change(|saved| saved.bookmarks.retain(differs)),
            )
            .await?;
        }
        "bookmarks-clear" => {
            // What the account has that this device has not seen would otherwise come straight
            // back.
            places.sync.now().await;
            job.change(
                Change::Store,
                places.change(|saved| saved.bookmarks.clear()),
            )
            .await?;
        }
        "history-clear" => {
            job.change(Change::Store, places.change(|saved| saved.history.clear()))
                .await?
        }
        "set-home" => {
            let url = keepable(job, method.words("url")).await?;
            job.change(
                Change::Store,
                places.change(|saved| saved.home = Some(url.clone())),
            )
            .await?;
        }
        "set-tap-calibration" => {
            let [x, y] = ["offsetX", "offsetY"].map(|name| method.number(name).unwrap_or_default());
            job.change(
                Change::Store,
                places.change(|saved| saved.tap_offset = Point { x, y }),
            )
            .await?;
        }
        _ => {}
    }
    let synced = if method.name().starts_with("bookmarks-") {
        places.sync.now().await
    } else {
        None
    };
    let mut reply = describe(&places.read(), &method);
    if let Some(synced) = synced {
        reply["synced"] = synced.is_ok().into();
        synced.unwrap_or_else(|why| reply["syncError"] = why.into());
    }
    Ok(reply)
}

fn describe(saved: &Saved, method: &Method<'_>) -> Value {
    let listed = |places: &[Place], limit: u64, when: &str| -> Value {
        places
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
        return Err(Fault::declined(
            ErrorCode::BrowserInvalidUrl,
            format!("the address is longer than {MAX_KEPT_URL_BYTES} bytes; shorten it"),
        ));
    }
    Ok(shown_address(job.browser.admit(address).await?.into()))
}
