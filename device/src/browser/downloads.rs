//! The files that pages have downloaded. They last until the device restarts.

use std::{
    collections::VecDeque,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use drover_engine::{Browser, DownloadProgress, DownloadStart, DownloadState};
use drover_host::private_file;
use drover_proto::time::{iso, unix_ms};
use serde::Serialize;
use tokio::sync::watch;

use crate::{
    cleanup,
    limits::{MAX_DOWNLOAD_BYTES, MAX_DOWNLOADS},
    tab::Store,
};

pub struct Downloads {
    dir: PathBuf,
    list: watch::Sender<VecDeque<Download>>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Download {
    pub id: String,
    url: String,
    filename: String,
    pub state: DownloadStatus,
    bytes: u64,
    started_at: String,
    #[serde(skip)]
    pub frame: String,
    #[serde(skip)]
    store: Store,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DownloadStatus {
    InProgress,
    Completed,
    Canceled,
    TooLarge,
}

impl Download {
    pub fn has_ended(&self) -> bool {
        self.state != DownloadStatus::InProgress
    }
}

impl Downloads {
    pub fn new(dir: PathBuf) -> io::Result<Self> {
        cleanup::log_failure(&dir, fs::remove_dir_all(&dir));
        private_file::create_dir(&dir)?;
        Ok(Self {
            dir,
            list: watch::Sender::default(),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn all(&self) -> Vec<Download> {
        self.list.borrow().iter().cloned().collect()
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.dir.join(drover_proto::names::coerce(id))
    }

    /// Waits until there is one that fits.
    pub async fn find(&self, fits: impl Fn(&Download) -> bool) -> Option<Download> {
        let mut list = self.list.subscribe();
        let list = list.wait_for(|list| list.iter().any(&fits)).await.ok()?;
        list.iter().find(|download| fits(download)).cloned()
    }

    pub(super) fn add(&self, start: DownloadStart, store: Store) {
        let download = Download {
            id: start.id,
            url: start.url,
            filename: start.filename,
            state: DownloadStatus::InProgress,
            bytes: 0,
            started_at: iso(unix_ms()),
            frame: start.frame,
            store,
        };
        self.list.send_modify(|list| {
            list.push_back(download);
            for old in list.drain(..list.len().saturating_sub(MAX_DOWNLOADS)) {
                self.discard(&old);
            }
        });
    }

    pub(super) fn update(&self, progress: &DownloadProgress) {
        self.list.send_modify(|list| {
            let Some(download) = list.iter_mut().find(|download| download.id == progress.id) else {
                // It was discarded, and may have finished before it could be cancelled.
                self.remove_file(&progress.id);
                return;
            };
            download.bytes = download.bytes.max(progress.received_bytes);
            if download.bytes.max(progress.total_bytes) > MAX_DOWNLOAD_BYTES {
                self.discard(download);
                download.state = DownloadStatus::TooLarge;
            } else if !download.has_ended() {
                download.state = match progress.state {
                    DownloadState::InProgress => DownloadStatus::InProgress,
                    DownloadState::Completed => DownloadStatus::Completed,
                    DownloadState::Canceled => DownloadStatus::Canceled,
                };
            }
        });
    }

    /// Deletes those of a partition that has ended.
    pub(super) fn forget(&self, partition: &str) {
        self.list.send_modify(|list| {
            for download in list.iter() {
                if download.store.is_partition(partition) {
                    self.discard(download);
                }
            }
            list.retain(|download| !download.store.is_partition(partition));
        });
    }

    /// Ends those that a browser was still fetching when it exited.
    pub(super) fn cancel_all_in(&self, browser: &Arc<dyn Browser>) {
        self.list.send_modify(|list| {
            for download in list {
                if !download.has_ended() && download.store.is_in(browser) {
                    download.state = DownloadStatus::Canceled;
                }
            }
        });
    }

    fn discard(&self, Download { id, store, .. }: &Download) {
        store.browser.cancel_download(store.id.as_ref(), id);
        self.remove_file(id);
    }

    fn remove_file(&self, id: &str) {
        let path = self.path(id);
        cleanup::log_failure(&path, fs::remove_file(&path));
    }
}
