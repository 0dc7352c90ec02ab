//! A site's storage, and what passes between a page and the outside: the clipboard, uploads and
//! downloads.

use std::time::Duration;

use drover_ops::operations::{Call, browser};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::{
    cookie_jar::site_address,
    executor::{JobMethod, time_to_find_and_act},
    page_calls::{call_in_frame, target},
};
use crate::{
    browser::DownloadStatus,
    dialect::parse_list,
    error::{Error, Result},
    job::{Change, Job, Reply, retry_until_usable},
    limits::MAX_DOWNLOAD_BYTES,
    tab::{File, Purpose},
};

impl JobMethod for browser::GetStorage {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "readStorage").await
    }
}

impl JobMethod for browser::SetStorage {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "writeStorage").await
    }
}

impl JobMethod for browser::ClearStorage {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "clearStorage").await
    }
}

impl JobMethod for browser::GetClipboard {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let (_hidden, page) = job.browser.clipboard_page(&tab.store).await?;
        Ok(Reply::of(page.call("readClipboard", &[]).await?))
    }
}

impl JobMethod for browser::SetClipboard {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let (_hidden, page) = job.browser.clipboard_page(&tab.store).await?;
        let arguments = [json!(self.text.as_deref().unwrap_or_default())];
        Ok(Reply::of(
            job.change(Change::Store, page.call("writeClipboard", &arguments))
                .await?,
        ))
    }
}

impl JobMethod for browser::SetInputFiles {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let mut files: Vec<File> = parse_list("files", &self.files)?;
        for file in &mut files {
            if data_encoding::BASE64.decode(file.data.as_bytes()).is_err() {
                return Err(Error::invalid(
                    "a file's `data` is not base64; encode it, or use --file",
                ));
            }
            if file.mime_type.is_empty() {
                file.mime_type = mime_guess::from_path(&file.name)
                    .first_or_octet_stream()
                    .to_string();
            }
        }
        let page = job.frame().await?;
        let target = target(&self.element.selector, self.element.matching);
        let count = [json!(files.len())];
        let find = || page.find_then::<()>(target, Purpose::File, "checkFileInput", &count);
        let (input, ()) =
            retry_until_usable(Duration::from_millis(self.page.timeout), find).await?;
        let mut reply: Value = job
            .input(&page, input.element.call("giveFiles", &[json!(files)]))
            .await?;
        reply["matches"] = input.facts.matches.into();
        Ok(reply.into())
    }

    fn time_allowed(&self) -> Option<Duration> {
        Some(time_to_find_and_act(&self.page))
    }
}

/// A page may save only what is on its own origin, so an empty one stands in there.
impl JobMethod for browser::Download {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let shared = &job.browser.shared;
        let url = shared
            .guard
            .admit(site_address(&self.url)?.as_str())
            .await?;
        let tab = job.shared_tab().await?;
        let (hidden, page) = job.browser.open_empty_page(&tab.store, &url).await?;
        job.change(
            Change::Navigation,
            page.call::<()>("saveAddress", &[json!(url.as_str())]),
        )
        .await?;
        let starting = shared
            .downloads
            .find(|download| download.frame == hidden.tab.id);
        let leaving = hidden
            .tab
            .until_true(|state| state.counts.commits > page.counts.commits);
        tokio::select! {
            Some(download) = starting => fetch(job, &download.id).await,
            _ = leaving => Err(Error::failed(
                ErrorCode::BrowserNavigationError,
                "the address leads to a page on another site, not to a file; check it",
            )),
        }
    }
}

impl JobMethod for browser::GetDownloads {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let all = job.browser.shared.downloads.all();
        match &self.id {
            None => Ok(json!({"count": all.len(), "downloads": all}).into()),
            Some(id) if all.iter().any(|download| download.id == *id) => fetch(job, id).await,
            Some(_) => Err(Error::failed(
                ErrorCode::BrowserNotFound,
                "there is no such download; `get-downloads` lists them",
            )),
        }
    }
}

/// Waits for a download to end, and replies with its file.
async fn fetch(job: &Job, id: &str) -> Result<Reply> {
    let downloads = &job.browser.shared.downloads;
    let ended = downloads
        .find(|download| download.id == id && download.has_ended())
        .await
        .ok_or(Error::BrowserGone)?;
    let message = match (ended.state, tokio::fs::read(downloads.path(id)).await) {
        (DownloadStatus::Completed, Ok(bytes)) => {
            return Ok(Reply::with_file(
                json!({"download": ended}),
                "application/octet-stream",
                bytes,
                "/data",
            ));
        }
        (DownloadStatus::TooLarge, _) => {
            format!(
                "the file is larger than {} MiB; fetch it with a command on a server",
                MAX_DOWNLOAD_BYTES >> 20
            )
        }
        _ => "the download failed; check the address, and that the tab is signed in to its site"
            .to_owned(),
    };
    Err(Error::failed(ErrorCode::BrowserDownloadFailed, message))
}
