//! Bookmarks, history, the home page and the tap calibration.

use drover_ops::operations::{Call, browser};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::executor::JobMethod;
use crate::{
    browser::{START, SavedPage, UserDataFile, shown_address, without_password},
    error::{Error, Result, excerpt},
    job::{Change, Job, Reply},
    limits::{MAX_BOOKMARKS, MAX_KEPT_URL_BYTES},
    tab::Point,
};

impl JobMethod for browser::BookmarksList {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        synced_reply(job, list_bookmarks).await
    }
}

impl JobMethod for browser::BookmarksAdd {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let url = without_password(&address_to_keep(job, &self.url).await?);
        if job.browser.shared.user_data.read().bookmarks.len() >= MAX_BOOKMARKS {
            return Err(Error::invalid(format!(
                "the device has {MAX_BOOKMARKS} bookmarks; remove some"
            )));
        }
        let title = excerpt(self.title.as_ref().unwrap_or(&url));
        let bookmark = SavedPage::new(url, title);
        change(job, |saved| saved.bookmarks.push(bookmark.clone())).await?;
        synced_reply(job, list_bookmarks).await
    }
}

impl JobMethod for browser::BookmarksRemove {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let is_other = |bookmark: &SavedPage| !bookmark.id.eq_ignore_ascii_case(&self.id);
        if job
            .browser
            .shared
            .user_data
            .read()
            .bookmarks
            .iter()
            .all(is_other)
        {
            return Err(Error::declined(
                ErrorCode::BrowserMissingParam,
                "no bookmark has that `id`; see `bookmarks-list`",
            ));
        }
        change(job, |saved| saved.bookmarks.retain(is_other)).await?;
        synced_reply(job, list_bookmarks).await
    }
}

impl JobMethod for browser::BookmarksClear {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        // What the account has that this device has not seen would otherwise come straight back.
        job.browser.shared.user_data.sync.now().await;
        change(job, |saved| saved.bookmarks.clear()).await?;
        synced_reply(job, |_| json!({"cleared": true})).await
    }
}

impl JobMethod for browser::HistoryList {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let saved = job.browser.shared.user_data.read();
        let entries = describe(saved.history.iter().take(self.limit as usize), "timestamp");
        Ok(json!({"entries": entries, "total": saved.history.len()}).into())
    }
}

impl JobMethod for browser::HistoryClear {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        change(job, |saved| saved.history.clear()).await?;
        Ok(json!({"cleared": true}).into())
    }
}

impl JobMethod for browser::SetHome {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let url = address_to_keep(job, &self.url).await?;
        change(job, |saved| saved.home = Some(url.clone())).await?;
        Ok(home(job))
    }
}

impl JobMethod for browser::GetHome {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        Ok(home(job))
    }
}

impl JobMethod for browser::SetTapCalibration {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let offset = Point {
            x: self.offset_x,
            y: self.offset_y,
        };
        change(job, |saved| saved.tap_offset = offset).await?;
        Ok(tap_calibration(job))
    }
}

impl JobMethod for browser::GetTapCalibration {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        Ok(tap_calibration(job))
    }
}

async fn change(job: &Job, change: impl Fn(&mut UserDataFile)) -> Result<()> {
    job.change(Change::Store, job.browser.shared.user_data.change(change))
        .await
}

/// Syncs the bookmarks with the device's account, if it has one, and says in the reply how that
/// went.
async fn synced_reply(job: &Job, describe: fn(&UserDataFile) -> Value) -> Result<Reply> {
    let user_data = &job.browser.shared.user_data;
    let synced = user_data.sync.now().await;
    let mut reply = describe(&user_data.read());
    if let Some(synced) = synced {
        reply["synced"] = synced.is_ok().into();
        if let Err(cause) = synced {
            reply["syncError"] = cause.into();
        }
    }
    Ok(reply.into())
}

fn list_bookmarks(saved: &UserDataFile) -> Value {
    json!({"bookmarks": describe(saved.bookmarks.iter(), "createdAt")})
}

fn describe<'a>(pages: impl Iterator<Item = &'a SavedPage>, time_key: &str) -> Value {
    pages
        .map(|page| json!({"id": page.id, "title": page.title, "url": page.url, time_key: page.at}))
        .collect()
}

fn home(job: &Job) -> Reply {
    let saved = job.browser.shared.user_data.read();
    json!({"url": saved.home.as_deref().unwrap_or(START)}).into()
}

fn tap_calibration(job: &Job) -> Reply {
    let offset = job.browser.shared.user_data.read().tap_offset;
    json!({"offsetX": offset.x, "offsetY": offset.y}).into()
}

async fn address_to_keep(job: &Job, address: &str) -> Result<String> {
    if address.len() > MAX_KEPT_URL_BYTES {
        return Err(Error::declined(
            ErrorCode::BrowserInvalidUrl,
            format!("the address is longer than {MAX_KEPT_URL_BYTES} bytes; shorten it"),
        ));
    }
    Ok(shown_address(job.browser.admit(address).await?.into()))
}
