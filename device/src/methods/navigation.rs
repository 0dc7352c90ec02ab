//! Going to pages, and waiting for them.

use std::sync::Arc;

use drover_proto::time::millis;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Method;
use crate::{
    browser::shown_address,
    error::{Error, Result},
    job::Job,
    tab::{Destination, Tab},
};

pub async fn go(job: &Job, method: Method<'_>) -> Result<Value> {
    let url = match method.text("url") {
        Some(url) => Some(job.admit(url).await?),
        None => None,
    };
    let tab = job.tab().await?;
    let begun = Instant::now();
    let asks_first = method.call.flag("askFirst");
    if let Some(dialog) = tab.state().dialog.filter(|_| asks_first) {
        return Err(Error::Dialog(dialog));
    }
    tab.notes().navigating = true;
    tab.notes().asks_before_leaving = asks_first;
    match (url, method.name()) {
        (Some(url), _) => job.go(&tab, &Destination::Url(url)).await?,
        (_, "back") => job.step(&tab, -1).await?,
        (_, "forward") => job.step(&tab, 1).await?,
        _ => job.go(&tab, &Destination::Reload).await?,
    }
    arrival(job, &tab, begun).await
}

pub async fn whereabouts(job: &Job, tab: &Arc<Tab>) -> Result<Value> {
    let title = job.browser.title(tab).await?;
    Ok(json!({"url": shown_address(tab.state().url), "title": title}))
}

async fn arrival(job: &Job, tab: &Arc<Tab>, begun: Instant) -> Result<Value> {
    let load_time = millis(begun.elapsed());
    let mut value = whereabouts(job, tab).await?;
    value["loadTime"] = load_time.into();
    let url = tab.state().url;
    tab.notes().navigating = false;
    job.browser
        .shared
        .user_data
        .name(&url, value["title"].as_str().unwrap_or_default().to_owned());
    value["status"] = tab.response().status.into();
    Ok(value)
}

/// A click's page may have loaded before this is asked, so each navigation counts until it has been
/// waited for.
pub async fn await_page(job: &Job) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let known = tab.notes().known_navigations;
    let arrived = tab.until_true(|state| {
        state.counts.navigations() > known && state.loaded && !state.between_pages
    });
    tab.unless_dialog(arrived).await?;
    tab.notes().known_navigations = tab.state().counts.navigations();
    tab.check_arrival()?;
    arrival(job, &tab, job.begun).await
}
