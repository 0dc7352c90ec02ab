//! What a tab's pages have logged.

use drover_ops::operations::{Call, browser};
use serde_json::json;

use super::{
    executor::JobMethod,
    log_listing::{newest, since_ms},
};
use crate::{
    error::Result,
    job::{Job, Reply},
};

impl JobMethod for browser::GetConsoleMessages {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let since = since_ms(self.since.as_deref())?;
        let log = &tab.logs().console;
        let messages = log.since(since).filter(|message| {
            self.level
                .is_none_or(|level| message["level"] == level.name())
        });
        Ok(newest("messages", log, messages, self.limit).into())
    }
}

impl JobMethod for browser::GetJsErrors {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let log = &tab.logs().errors;
        Ok(newest("errors", log, log.since(0), u64::MAX).into())
    }
}

impl JobMethod for browser::ClearConsole {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let mut logs = tab.logs();
        logs.errors.clear();
        Ok(json!({"cleared": logs.console.clear()}).into())
    }
}
