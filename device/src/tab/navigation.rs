//! Takes a tab to another page and waits for it to load.

mod causes;

use std::sync::Arc;

use drover_proto::ErrorCode;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Counts, Tab};
use crate::{
    chromium::proxy::PROXY_FAILED,
    fault::{Fault, Reason, Result, quoted},
};

pub enum Destination {
    Address(Url),
    Entry(Entry),
    Reload,
}

/// A page in a tab's history.
#[derive(Deserialize)]
pub struct Entry {
    id: i64,
    pub url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    current_index: usize,
    entries: Vec<Entry>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Started {
    error_text: String,
    is_download: bool,
}

const ABORTED: &str = "net::ERR_ABORTED";
/// The site has answered with a status that calls for a password, or with an error status and no
/// body. Chromium then shows a page of its own.
const ANSWERED: [&str; 2] = [
    "net::ERR_INVALID_AUTH_CREDENTIALS",
    "net::ERR_HTTP_RESPONSE_CODE_FAILURE",
];

/// How the request for a tab's document ended.
#[derive(Default)]
pub struct Response {
    pub status: Option<u64>,
    error: Option<String>,
}

impl Tab {
    /// The entry so many steps from the current one.
    pub async fn history_entry(&self, steps: isize) -> Result<Option<Entry>> {
        let history: History = self
            .session
            .call("Page.getNavigationHistory", json!({}))
            .await?;
        Ok(history
            .current_index
            .checked_add_signed(steps)
            .and_then(|index| history.entries.into_iter().nth(index)))
    }

    /// Ends once the new page has loaded, or has opened a dialog that holds up its loading.
    pub async fn go(self: &Arc<Self>, destination: &Destination) -> Result<()> {
        self.release().await?;
        let before = self.state().counts;
        let starting = self.start(destination, before);
        let asks_first = self.notes().asks_before_leaving;
        let started = match if asks_first {
            self.unless_dialog(starting).await
        } else {
            self.answering_dialogs(starting).await
        } {
            // The navigation goes on if the dialog is accepted.
            Err(Fault::Dialog(_)) => return Ok(()),
            started => started?,
        };
        let loading = async {
            self.ping().await?;
            // An error page follows a failure, and would otherwise land in the next job.
            let awaits_error_page = !matches!(started.error_text.as_str(), "" | ABORTED);
            self.until_true(|state| state.loaded && !(awaits_error_page && state.loading))
                .await
        };
        match self.unless_dialog(loading).await {
            Ok(()) | Err(Fault::Dialog(_)) => self.judge(&started, before),
            Err(fault) => Err(fault),
        }
    }

    /// Waits for the end of a navigation that the page has asked for since `before`, if any.
    pub async fn follow(&self, before: Counts) -> Result<()> {
        if self.state().counts.requests == before.requests {
            return Ok(());
        }
        let arriving = self.until_true(|state| {
            let now = state.counts;
            let arrived = now.commits > before.commits || now.moves > before.moves;
            (arrived && state.loaded) || (now.stops > before.stops && !state.loading)
        });
        self.unless_dialog(arriving).await
    }

    pub async fn stop_loading(&self) -> Result<()> {
        Ok(self.session.run("Page.stopLoading", json!({})).await?)
    }

    /// Ends when the old page has been left, or will not be.
    async fn start(&self, destination: &Destination, before: Counts) -> Result<Started> {
        let (method, params) = match destination {
            Destination::Address(url) => {
                let started = self
                    .session
                    .call("Page.navigate", json!({"url": url.as_str()}))
                    .await;
                return started.map_err(|error| {
                    Fault::from(error).blamed_on(ErrorCode::BrowserNavigationError)
                });
            }
            Destination::Entry(entry) => {
                ("Page.navigateToHistoryEntry", json!({"entryId": entry.id}))
            }
            Destination::Reload => ("Page.reload", json!({})),
        };
        self.session.run(method, params).await?;
        self.until_true(|state| {
            state.counts.commits > before.commits || state.counts.stops > before.stops
        })
        .await?;
        Ok(Started::default())
    }

    pub fn response(&self) -> Response {
        let url = quoted(self.state().url.split('#').next().unwrap_or_default());
        let logs = self.logs();
        let found = logs
            .requests
            .iter()
            .rfind(|(_, it)| it.kind == "document" && it.url == url);
        found.map_or_else(Response::default, |(_, it)| Response {
            status: it.status,
            error: it.error.clone(),
        })
    }

    /// Fails if the tab shows Chromium's error page, unless the site has answered.
    pub fn check_arrival(&self) -> Result<()> {
        let state = self.state();
        if !state.unreachable {
            return Ok(());
        }
        let url = quoted(&state.url);
        match self.response().error {
            Some(error) if ANSWERED.contains(&error.as_str()) => Ok(()),
            Some(error) => Err(causes::explain(&url, &error)),
            None => Err(Fault::failed(
                ErrorCode::BrowserNavigationError,
                format!("{url} did not load; check that the device can reach it"),
            )),
        }
    }

    fn judge(&self, started: &Started, before: Counts) -> Result<()> {
        let state = self.state();
        let url = quoted(&state.url);
        let failed =
            |message: String| Err(Fault::failed(ErrorCode::BrowserNavigationError, message));
        let stayed = state.counts.commits == before.commits && state.counts.moves == before.moves;
        match started.error_text.as_str() {
            _ if started.is_download => Err(download()),
            _ if state.counts.denials > before.denials => Err(Fault::failed(
                ErrorCode::BrowserAccessDenied,
                "the page led to an address whose scheme this device does not open; see \
                 --allow-scheme",
            )),
            error if ANSWERED.contains(&error) => Ok(()),
            // Only the log has the proxy's cause, and the error of a reload or of a step through
            // the history.
            "" | PROXY_FAILED if state.unreachable => self.check_arrival(),
            "" if !stayed || state.dialog.is_some() => Ok(()),
            "" | ABORTED => failed(format!(
                "the address gave no page to show, so the tab stays at {url}; check it"
            )),
            error => Err(causes::explain(&url, error)),
        }
    }
}

fn download() -> Fault {
    Fault::Failed(Reason {
        code: ErrorCode::BrowserNavigationError,
        message: "the address answers with a download, not a page; the tab is unchanged, and \
                  `get-downloads` has the file"
            .to_owned(),
        diagnostics: Some(json!({"download": true})),
    })
}
