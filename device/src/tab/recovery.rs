//! Gets a tab working again when its page has crashed, loops or will not let go.

use std::sync::Arc;

use drover_engine::BLANK;
use tokio::time::timeout;

use super::Tab;
use crate::{
    error::{Error, Result},
    limits::{BUSY_AFTER, HUNG_AFTER},
};

/// An empty page that gets a process of its own. A crashed tab that goes straight to `about:blank`
/// fails to return to the site that crashed, if it tries soon after (seen in Chromium 156).
pub const INTERIM_PAGE: &str = "data:,";

impl Tab {
    /// Gives a crashed tab a new, blank page. Loading the old one again could repeat what it did.
    pub async fn revive(self: &Arc<Self>) -> Result<()> {
        let state = self.state();
        // A job that was cut short may have left it halfway.
        if !matches!(state.lost, Some(Error::PageCrashed)) && state.url != INTERIM_PAGE {
            return Ok(());
        }
        match self.start_blank().await {
            // What killed the page may have killed the browser's spare process too.
            Err(Error::PageCrashed) => self.start_blank().await,
            started => started,
        }
    }

    async fn start_blank(self: &Arc<Self>) -> Result<()> {
        self.driver.navigate(INTERIM_PAGE).await?;
        self.until_true(|state| state.url == INTERIM_PAGE && !state.loading)
            .await?;
        match self.page().await?.call::<()>("goBlank", &[]).await {
            Ok(()) | Err(Error::DocumentGone) => {}
            Err(error) => return Err(error),
        }
        self.until_true(|state| state.url == BLANK && state.loaded && !state.loading)
            .await
    }

    /// Ends the script that keeps the page from answering, if one does. The document lives on.
    pub async fn interrupt(&self) -> Result<()> {
        self.check_free()?;
        self.unless_dialog(self.end_script()).await
    }

    /// Brings the page to where it can be left. The next page may need the same process,
    /// so one that stays silent loses it.
    pub(super) async fn release(self: &Arc<Self>) -> Result<()> {
        let releasing = self.answering_dialogs(async {
            if self.state().loading {
                self.stop_loading().await?;
                self.until_true(|state| !state.loading).await?;
            }
            self.end_script().await
        });
        match timeout(HUNG_AFTER, releasing).await {
            Ok(Err(Error::PageCrashed)) => {}
            Ok(released) => return released,
            Err(_) => {
                self.driver.kill_page();
                // This wait can only end in the error of the lost page.
                let _ = self.until_true(|_| false).await;
            }
        }
        self.revive().await
    }

    async fn end_script(&self) -> Result<()> {
        if let Ok(answer) = timeout(BUSY_AFTER, self.ping()).await {
            return answer;
        }
        self.driver.terminate_script();
        self.ping().await
    }

    /// While a job is leaving a page, "Leave this page?" is accepted and other dialogs are
    /// dismissed.
    pub(super) async fn answering_dialogs<T>(
        &self,
        leaving: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let answering = async {
            loop {
                let dialog = self.until(|state| state.dialog.clone()).await?;
                self.state.send_modify(|state| state.dialog = None);
                let accept = dialog.kind == "beforeunload";
                self.driver.answer_dialog(accept, None).detach();
            }
        };
        tokio::select! {
            biased;
            done = leaving => done,
            lost = answering => lost,
        }
    }
}
