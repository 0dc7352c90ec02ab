//! Tabs and their partitions.

use drover_engine::BLANK;
use drover_ops::operations::{Call, browser, browser::ACTIVE_TAB};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::executor::JobMethod;
use crate::{
    browser::{START, StoreClaim, check_partition_id},
    error::{Error, Result},
    job::{Change, Job, Reply, WINDOW_ID},
};

const MAX_NAME_CHARS: usize = 200;

impl JobMethod for browser::GetTabs {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tabs = job.describe_tabs().await?;
        let active = job.active().map(|tab| tab.id.clone());
        Ok(
            json!({"windowId": WINDOW_ID, "count": tabs.len(), "tabs": tabs, "activeTab": active})
                .into(),
        )
    }
}

impl JobMethod for browser::NewTab {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        if let Some(name) = &self.name {
            check_new_name(job, name)?;
        }
        let home = job.browser.shared.user_data.read().home.clone();
        let address = match &self.url {
            Some(url) => url,
            None if job.is_sandboxed() => BLANK,
            None => home.as_deref().unwrap_or(START),
        };
        let url = job.admit(address).await?;
        let claim = store_for(job, self).await?;
        let tab = job.open_tab(claim, Some(url), self.name.as_deref()).await?;
        Ok(json!({"tab": tab, "tabCount": job.tabs().len(), "windowId": WINDOW_ID}).into())
    }
}

fn check_new_name(job: &Job, name: &str) -> Result<()> {
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count())
        || name.eq_ignore_ascii_case(ACTIVE_TAB)
    {
        return Err(Error::invalid(format!(
            "a tab's name is 1 to {MAX_NAME_CHARS} characters, and not `active`; choose \
                 another"
        )));
    }
    if job.browser.shared.tabs.borrow().called(name).is_some() {
        return Err(Error::invalid(format!(
            "a tab is already named {name:?}; use that one with --tab, or close it"
        )));
    }
    Ok(())
}

async fn store_for(job: &Job, new_tab: &browser::NewTab) -> Result<StoreClaim> {
    let Some(id) = &new_tab.partition else {
        if new_tab.persistent == Some(false) {
            return Err(Error::declined(
                ErrorCode::BrowserInvalidPartition,
                "only a partition can be short-lived; name one in `partition`",
            ));
        }
        return job.default_store().await;
    };
    check_partition_id(id)?;
    let persistent = match (job.browser.find_partition(id), new_tab.persistent) {
        (Some(known), Some(wanted)) if known != wanted => {
            let message = "that partition was made with another `persistent`; leave that out, \
                           or delete the partition";
            return Err(Error::declined(ErrorCode::BrowserInvalidPartition, message));
        }
        (known, wanted) => known.or(wanted).unwrap_or(true),
    };
    job.browser.partition(id, persistent).await
}

impl JobMethod for browser::SwitchTab {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.select_tab().await?;
        Ok(json!({"tab": job.describe_tab(&tab).await?, "windowId": WINDOW_ID}).into())
    }
}

impl JobMethod for browser::Present {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.select_tab().await?;
        // The reply then comes from a tab that is known to be there.
        job.browser.title(&tab).await?;
        Ok(json!({"presented": true}).into())
    }
}

impl JobMethod for browser::CloseTab {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let closed = if self.ask_first {
            close_if_page_agrees(job).await?
        } else {
            Some(job.close_tab().await?.id.clone())
        };
        Ok(json!({"closed": closed, "tabCount": job.tabs().len(), "windowId": WINDOW_ID}).into())
    }
}

/// Returns the id of the tab if it has closed. A page that warns before it is left stays open, and
/// its tab becomes the active one so that the dialog is seen.
async fn close_if_page_agrees(job: &Job) -> Result<Option<String>> {
    let tab = job.shared_tab().await?;
    if job
        .change(Change::Tabs, job.browser.close_tab_if_page_agrees(&tab))
        .await?
    {
        return Ok(Some(tab.id.clone()));
    }
    job.select_tab().await?;
    Ok(None)
}

impl JobMethod for browser::GetPartitions {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tabs = job.browser.tabs();
        let mut partitions = Vec::<Value>::new();
        for (id, persistent) in job.browser.partitions() {
            let count = tabs
                .iter()
                .filter(|tab| tab.store.is_partition(&id))
                .count();
            partitions.push(json!({"id": id, "tabCount": count, "persistent": persistent}));
        }
        Ok(json!({"partitions": partitions}).into())
    }
}

impl JobMethod for browser::DeletePartition {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let existed = job.browser.find_partition(&self.id).is_some();
        let closed = if existed {
            job.change(Change::Tabs, job.browser.delete_partition(&self.id))
                .await?
        } else {
            0
        };
        Ok(json!({"deleted": self.id, "tabsClosed": closed, "existed": existed}).into())
    }
}
