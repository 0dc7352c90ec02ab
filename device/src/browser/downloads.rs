//! The files that pages have downloaded. They last until the device restarts.

use std::{collections::VecDeque, fs, io, path::PathBuf};

use drover_host::private_file;
use drover_proto::time::{iso, unix_ms};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    cdp::Session,
    fault::{Result, quoted},
    limits::{MAX_DOWNLOAD_BYTES, MAX_DOWNLOADS},
    tab::Store,
};

const RUNNING: &str = "inProgress";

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
    /// `inProgress`, `completed`, `canceled` or `tooLarge`.
    pub state: String,
    bytes: u64,
    started_at: String,
    #[serde(skip)]
    pub frame: String,
    #[serde(skip)]
    store: Store,
}

impl Download {
    pub fn has_ended(&self) -> bool {
        self.state != RUNNING
    }

    fn cancel(&self) {
        self.store
            .send("Browser.cancelDownload", json!({"guid": self.id}));
    }
}

impl Downloads {
    pub fn new(dir: PathBuf) -> io::Result<Self> {
        drop(fs::remove_dir_all(&dir));
        private_file::create_dir(&dir).map(|()| Self {
            dir,
            list: watch::Sender::default(),
        })
    }

    /// Chromium names each file by its id, so a page has no say in a path.
    pub async fn allow(&self, store: &Store) -> Result<()> {
        let how =
            json!({"behavior": "allowAndName", "downloadPath": self.dir, "eventsEnabled": true});
        Ok(store
            .call::<Value>("Browser.setDownloadBehavior", how)
            .await
            .map(drop)?)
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

    pub(super) fn began(&self, event: &Value, store: Store) {
        let text = |key: &str| quoted(event[key].as_str().unwrap_or_default());
        let (id, url, filename, frame) = (
            text("guid"),
            text("url"),
            text("suggestedFilename"),
            text("frameId"),
        );
        let (state, started_at) = (RUNNING.to_owned(), iso(unix_ms()));
        self.list.send_modify(|list| {
            list.push_back(Download {
                id,
                url,
                filename,
                state,
                bytes: 0,
                started_at,
                frame,
                store,
            });
            for old in list.drain(..list.len().saturating_sub(MAX_DOWNLOADS)) {
                old.cancel();
                drop(fs::remove_file(self.path(&old.id)));
            }
        });
    }

    pub(super) fn went_on(&self, event: &Value) {
        let size = |key: &str| event[key].as_f64().unwrap_or_default() as u64;
        self.list.send_modify(|list| {
            let Some(download) = list
                .iter_mut()
                .find(|download| event["guid"] == download.id)
            else {
                return drop(fs::remove_file(
                    self.path(event["guid"].as_str().unwrap_or_default()),
                ));
            };
            download.bytes = download.bytes.max(size("receivedBytes"));
            if download.bytes.max(size("totalBytes")) > MAX_DOWNLOAD_BYTES {
                download.cancel();
                drop(fs::remove_file(self.path(&download.id)));
                "tooLarge".clone_into(&mut download.state);
            } else if !download.has_ended() {
                event["state"]
                    .as_str()
                    .unwrap_or_default()
                    .clone_into(&mut download.state);
            }
        });
    }

    /// Deletes those of a partition that has ended.
    pub(super) fn forget(&self, partition: &str) {
        self.list.send_modify(|list| {
            let is_theirs =
                |download: &Download| download.store.partition.as_deref() == Some(partition);
            for download in list.iter().filter(|download| is_theirs(download)) {
                download.cancel();
                drop(fs::remove_file(self.path(&download.id)));
            }
            list.retain(|download| !is_theirs(download));
        });
    }

    pub(super) fn lose(&self, engine: &Session) {
        self.list.send_modify(|list| {
            let cut_off = list
                .iter_mut()
                .filter(|it| !it.has_ended() && it.store.engine.shares_browser(engine));
            cut_off.for_each(|download| "canceled".clone_into(&mut download.state));
        });
    }
}
