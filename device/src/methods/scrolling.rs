//! Scrolls the page, or the part of it that a person would.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    error::{Error, Result},
    job::{Change, Job},
    tab::Purpose,
};

const DEFAULT_MAX_SCROLLS: u64 = 10;

pub async fn along(job: &Job, method: Method<'_>) -> Result<Value> {
    let function = match method.name() {
        "scroll" => "scrollAlong",
        "scroll-to-top" => "scrollToTop",
        "scroll-to-bottom" => "scrollToBottom",
        _ => "scrollToPlace",
    };
    let scroller = job
        .frame()
        .await?
        .scroller(json!(method.call.params))
        .await?;
    method.call_in(job, &scroller, function).await
}

/// Pages down for as long as the element does not exist.
pub async fn to_element(job: &Job, method: Method<'_>) -> Result<Value> {
    let (page, max_scrolls) = (
        job.frame().await?,
        method.count("maxScrolls").unwrap_or(DEFAULT_MAX_SCROLLS),
    );
    let mut scrolls = 0;
    let found = loop {
        match page.find(method.target(), Purpose::Read).await {
            Err(error)
                if error.code() == ErrorCode::BrowserElementNotFound && scrolls < max_scrolls =>
            {
                scrolls += 1
            }
            Err(Error::Failed(mut miss)) if miss.code == ErrorCode::BrowserElementNotFound => {
                miss.message +=
                    &format!(", or allow more than {max_scrolls} pages with `maxScrolls`");
                return Err(Error::Failed(miss));
            }
            found => break found?,
        }
        let scroller = page.scroller(json!({})).await?;
        job.change(Change::Script, scroller.call::<()>("pageDown", &[]))
            .await?;
    };
    method
        .call_in(job, &found.element, "scrollToElement")
        .await?;
    // Its frame has moved, and only a new search learns where to.
    let element: Value = page
        .find(method.target(), Purpose::Read)
        .await?
        .element
        .call("describePlace", &[])
        .await?;
    let view = page.view().await?;
    let viewport = json!({"width": view.width, "height": view.height});
    Ok(json!({"element": element, "scrollsPerformed": scrolls + 1, "viewport": viewport}))
}
