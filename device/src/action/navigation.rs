//! Goes to pages, and describes where a tab is.

use std::sync::Arc;

use drover_proto::time::millis;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    browser::shown_address,
    error::{Error, Result},
    job::Job,
    tab::{Destination, Tab},
};

#[derive(Debug, PartialEq)]
pub enum Navigation {
    Url(String),
    /// Goes so many pages through the tab's history, backwards if the number is negative.
    History(isize),
    Reload,
}

pub async fn navigate(
    job: &Job,
    to: &Navigation,
    ask_first: bool,
    describe: bool,
) -> Result<Value> {
    // A bad address is refused without waiting for the tab's turn.
    let destination = match to {
        Navigation::Url(url) => Destination::Url(job.admit(url).await?),
        Navigation::History(_) | Navigation::Reload => Destination::Reload,
    };
    let tab = job.tab().await?;
    let begun = Instant::now();
    if ask_first && let Some(dialog) = tab.state().dialog {
        return Err(Error::Dialog(dialog));
    }
    tab.notes().navigating |= describe;
    tab.notes().asks_before_leaving = ask_first;
    match to {
        Navigation::History(steps) => job.go_through_history(&tab, *steps).await?,
        Navigation::Url(_) | Navigation::Reload => job.go(&tab, &destination).await?,
    }
    if !describe {
        return Ok(Value::Null);
    }
    describe_arrival(job, &tab, begun).await
}

pub async fn describe_location(job: &Job, tab: &Arc<Tab>) -> Result<Value> {
    let title = job.browser.title(tab).await?;
    Ok(json!({"url": shown_address(tab.state().url), "title": title}))
}

/// Describes the page that a tab has just reached, and gives the history its title.
pub async fn describe_arrival(job: &Job, tab: &Arc<Tab>, begun: Instant) -> Result<Value> {
    let load_time = millis(begun.elapsed());
    let title = job.browser.title(tab).await?;
    let url = tab.state().url;
    tab.notes().navigating = false;
    job.browser.shared.user_data.set_title(&url, title.clone());
    Ok(json!({
        "url": shown_address(url), "title": title, "loadTime": load_time,
        "status": tab.response().status,
    }))
}
