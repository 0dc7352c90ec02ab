//! Takes a tab to another page and waits for it to load.

use std::sync::Arc;

use drover_engine::{HistoryEntry, LoadError, LoadErrorKind, NavigationStart};
use drover_proto::ErrorCode;
use serde_json::json;
use url::Url;

use super::{Counts, Tab};
use crate::error::{Error, ErrorDetail, Result, excerpt};

pub enum Destination {
    Url(Url),
    HistoryEntry(HistoryEntry),
    Reload,
}

/// How the request for a tab's document ended.
#[derive(Default)]
pub struct Response {
    pub status: Option<u64>,
    error: Option<Box<LoadError>>,
}

impl Tab {
    /// Returns the entry so many steps from the current one.
    pub async fn history_entry(&self, steps: isize) -> Result<Option<HistoryEntry>> {
        let history = self.driver.history().await?;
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
        let start = if asks_first {
            self.unless_dialog(starting).await
        } else {
            self.answering_dialogs(starting).await
        };
        let start = match start {
            // The navigation goes on if the dialog is accepted.
            Err(Error::Dialog(_)) => return Ok(()),
            start => start?,
        };
        // An error page follows a failure, and would otherwise land in the next job.
        let awaits_error_page = start
            .error
            .as_ref()
            .is_some_and(|error| error.kind != LoadErrorKind::Aborted);
        let loading = async {
            self.ping().await?;
            self.until_true(|state| state.loaded && !(awaits_error_page && state.loading))
                .await
        };
        match self.unless_dialog(loading).await {
            Ok(()) | Err(Error::Dialog(_)) => self.check_outcome(&start, before),
            Err(error) => Err(error),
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
        Ok(self.driver.stop_loading().await?)
    }

    /// Ends when the old page has been left, or will not be.
    async fn start(&self, destination: &Destination, before: Counts) -> Result<NavigationStart> {
        match destination {
            Destination::Url(url) => {
                let start = self.driver.navigate(url.as_str()).await;
                return start.map_err(|error| {
                    Error::from(error).attributed_to(ErrorCode::BrowserNavigationError)
                });
            }
            Destination::HistoryEntry(entry) => self.driver.go_to_entry(entry).await?,
            Destination::Reload => self.driver.reload().await?,
        }
        self.until_true(|state| {
            state.counts.commits > before.commits || state.counts.stops > before.stops
        })
        .await?;
        Ok(NavigationStart::default())
    }

    pub fn response(&self) -> Response {
        let url = excerpt(self.state().url.split('#').next().unwrap_or_default());
        let logs = self.logs();
        let latest = logs
            .requests
            .iter()
            .rfind(|(_, request)| request.kind == "document" && request.url == url);
        latest.map_or_else(Response::default, |(_, request)| Response {
            status: request.status,
            error: request.error.clone(),
        })
    }

    /// Fails if the tab shows the browser's error page, unless the site has answered.
    pub fn check_arrival(&self) -> Result<()> {
        let state = self.state();
        if !state.unreachable {
            return Ok(());
        }
        let url = excerpt(&state.url);
        match self.response().error {
            Some(error) if error.kind == LoadErrorKind::SiteAnswered => Ok(()),
            Some(error) => Err(explain(&url, &error)),
            None => Err(Error::failed(
                ErrorCode::BrowserNavigationError,
                format!("{url} did not load; check that the device can reach it"),
            )),
        }
    }

    fn check_outcome(&self, start: &NavigationStart, before: Counts) -> Result<()> {
        if start.is_download {
            return Err(download());
        }
        let state = self.state();
        if state.counts.denials > before.denials {
            return Err(Error::failed(
                ErrorCode::BrowserAccessDenied,
                "the page led to an address whose scheme this device does not open; see \
                 --allow-scheme",
            ));
        }
        let url = excerpt(&state.url);
        let has_moved = state.counts.navigations() != before.navigations();
        let Some(error) = &start.error else {
            // Only the log has the error of a reload or of a step through the history.
            return if state.unreachable {
                self.check_arrival()
            } else if has_moved || state.dialog.is_some() {
                Ok(())
            } else {
                Err(no_page(&url))
            };
        };
        match error.kind {
            LoadErrorKind::SiteAnswered => Ok(()),
            // Only the log has the proxy's cause.
            LoadErrorKind::ProxyFailed if state.unreachable => self.check_arrival(),
            LoadErrorKind::Aborted => Err(no_page(&url)),
            _ => Err(explain(&url, error)),
        }
    }
}

fn explain(url: &str, LoadError { kind, text }: &LoadError) -> Error {
    let message = match kind {
        LoadErrorKind::Denied(reason) => {
            return Error::failed(
                ErrorCode::BrowserAccessDenied,
                format!("the address leads to one that is blocked: {reason}"),
            );
        }
        LoadErrorKind::HeldAndBlocked => {
            "the address is blocked by a rule; see `clear-request-interception`".to_owned()
        }
        LoadErrorKind::Other {
            advice: Some(advice),
        } => {
            format!("{url} did not load ({text}): {advice}")
        }
        _ => format!(
            "{url} did not load ({text}); check the address and that the device can reach it"
        ),
    };
    Error::failed(ErrorCode::BrowserNavigationError, message)
}

fn no_page(url: &str) -> Error {
    Error::failed(
        ErrorCode::BrowserNavigationError,
        format!("the address gave no page to show, so the tab stays at {url}; check it"),
    )
}

fn download() -> Error {
    Error::Failed(ErrorDetail {
        code: ErrorCode::BrowserNavigationError,
        message: "the address answers with a download, not a page; the tab is unchanged, and \
                  `get-downloads` has the file"
            .to_owned(),
        diagnostics: Some(json!({"download": true})),
    })
}
