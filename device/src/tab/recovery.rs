//! Gets a tab working again when its page has crashed, loops or will not let go.

use serde_json::json;
use tokio::time::timeout;

use super::Tab;
use crate::{
    fault::{Fault, Result},
    guard::BLANK,
    limits::{BUSY_AFTER, HUNG_AFTER},
};

impl Tab {
    /// Gives a crashed tab a new, blank page. Loading the old one again could repeat what it did.
    pub async fn revive(&self) -> Result<()> {
        if matches!(self.state().lost, Some(Fault::PageCrashed)) {
            self.session.run("Page.navigate", json!({"url": BLANK})).await?;
            self.ping().await?;
            self.until_true(|state| state.loaded && !state.loading).await?;
        }
        Ok(())
    }

    /// Ends the script that keeps the page from answering, if one does. The document lives on.
    pub async fn interrupt(&self) -> Result<()> {
        self.check_free()?;
        self.unless_dialog(self.end_script()).await
    }

    /// Brings the page to where it can be left. The next page may need the same process,
    /// so one that stays silent loses it.
    pub(super) async fn release(&self) -> Result<()> {
        let releasing = self.answering_dialogs(async {
            if self.state().loading {
                self.stop_loading().await?;
                self.until_true(|state| !state.loading).await?;
            }
            self.end_script().await
        });
        match timeout(HUNG_AFTER, releasing).await {
            Ok(Err(Fault::PageCrashed)) => {}
            Ok(released) => return released,
            Err(_) => {
                self.session.send("Page.crash", json!({}));
                let _lost = self.until_true(|_| false).await;
            }
        }
        self.revive().await
    }

    async fn end_script(&self) -> Result<()> {
        if let Ok(answer) = timeout(BUSY_AFTER, self.ping()).await {
            return answer;
        }
        self.session.send("Runtime.terminateExecution", json!({}));
        self.ping().await
    }

    /// While a job is leaving a page, "Leave this page?" is accepted and other dialogs are dismissed.
    pub(super) async fn answering_dialogs<T>(&self, leaving: impl Future<Output = Result<T>>) -> Result<T> {
        let answering = async {
            loop {
                let dialog = self.until(|state| state.dialog.clone()).await?;
                self.state.send_modify(|state| state.dialog = None);
                let accept = dialog.kind == "beforeunload";
                self.session.send("Page.handleJavaScriptDialog", json!({"accept": accept}));
            }
        };
        tokio::select! {
            biased;
            done = leaving => done,
            lost = answering => lost,
        }
    }
}
