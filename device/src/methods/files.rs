//! What passes between a page and the outside: uploads, downloads and the clipboard.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::{Method, cookies::address};
use crate::{
    browser::DownloadStatus,
    error::{Error, Result},
    job::{Change, Job, Reply, retry_until_usable},
    limits::MAX_DOWNLOAD_BYTES,
    tab::{File, Purpose},
};

pub async fn upload(job: &Job, method: Method<'_>) -> Result<Value> {
    let mut files: Vec<File> = method.parse("files")?;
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
    let count = [json!(files.len())];
    let (input, ()) = retry_until_usable(method.max_wait(), || {
        page.find_then(method.target(), Purpose::File, "checkFileInput", &count)
    })
    .await?;
    let mut reply: Value = job
        .input(&page, input.element.call("giveFiles", &[json!(files)]))
        .await?;
    reply["matches"] = input.facts.matches.into();
    Ok(reply)
}

pub async fn clipboard(job: &Job, method: Method<'_>) -> Result<Value> {
    let (_hidden, page) = job
        .browser
        .clipboard_page(&job.shared_tab().await?.store)
        .await?;
    match method.name() {
        "get-clipboard" => page.call("readClipboard", &[]).await,
        _ => {
            job.change(
                Change::Store,
                page.call("writeClipboard", &[json!(method.words("text"))]),
            )
            .await
        }
    }
}

/// A page may save only what is on its own origin, so an empty one stands in there.
pub async fn download(job: &Job, method: Method<'_>) -> Result<Reply> {
    let url = job
        .browser
        .shared
        .guard
        .admit(address(method.words("url"))?.as_str())
        .await?;
    let (hidden, page) = job
        .browser
        .open_empty_page(&job.shared_tab().await?.store, &url)
        .await?;
    job.change(
        Change::Navigation,
        page.call::<()>("saveAddress", &[json!(url.as_str())]),
    )
    .await?;
    tokio::select! {
        Some(begun) = job.browser.shared.downloads.find(|it| it.frame == hidden.tab.id) => fetch(job, &begun.id).await,
        _ = hidden.tab.until_true(|state| state.counts.commits > page.counts.commits) => {
            Err(Error::failed(ErrorCode::BrowserNavigationError, "the address leads to a page on another site, not to a file; check it"))
        }
    }
}

pub async fn downloads(job: &Job, method: Method<'_>) -> Result<Reply> {
    let all = job.browser.shared.downloads.all();
    match method.text("id") {
        None => Ok(json!({"count": all.len(), "downloads": all}).into()),
        Some(id) if all.iter().any(|download| download.id == id) => fetch(job, id).await,
        Some(_) => Err(Error::failed(
            ErrorCode::BrowserNotFound,
            "there is no such download; `get-downloads` lists them",
        )),
    }
}

async fn fetch(job: &Job, id: &str) -> Result<Reply> {
    let downloads = &job.browser.shared.downloads;
    let ended = downloads
        .find(|download| download.id == id && download.has_ended())
        .await
        .ok_or(Error::BrowserGone)?;
    let why = match (ended.state, tokio::fs::read(downloads.path(id)).await) {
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
    Err(Error::failed(ErrorCode::BrowserDownloadFailed, why))
}
