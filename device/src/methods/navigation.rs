//! `navigate`.

use drover_proto::time::millis;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    fault::Result,
    job::{Job, Reply},
    tab::Destination,
};

#[derive(Deserialize)]
pub struct Navigate {
    url: String,
}

pub async fn navigate(job: &Job, params: Navigate) -> Result<Reply> {
    let url = job.guard.admit(&params.url).await?;
    let tab = job.tab().await?;
    let begun = Instant::now();
    job.go(&tab, &Destination::Address(url)).await?;
    let load_time = millis(begun.elapsed());
    let title = job.browser.title(&tab).await?;
    Ok(json!({"url": tab.state().url, "title": title, "loadTime": load_time}).into())
}
