//! Scrolls the page, or the part of it that a person would.

use drover_ops::operations::{Call, browser};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::{
    executor::JobMethod,
    page_calls::{call_in, target},
};
use crate::{
    error::{Error, Result},
    job::{Change, Job, Reply},
    tab::{Page, Purpose, Target},
};

impl JobMethod for browser::Scroll {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        scroll(job, call, "scrollAlong").await
    }
}

impl JobMethod for browser::ScrollToTop {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        scroll(job, call, "scrollToTop").await
    }
}

impl JobMethod for browser::ScrollToBottom {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        scroll(job, call, "scrollToBottom").await
    }
}

impl JobMethod for browser::ScrollToY {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        scroll(job, call, "scrollToPlace").await
    }
}

async fn scroll(job: &Job, call: &Call, function: &'static str) -> Result<Reply> {
    let scroller = job.frame().await?.scroller(json!(call.params)).await?;
    call_in(job, call, &scroller, function).await
}

impl JobMethod for browser::Scroll2 {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let page = job.frame().await?;
        let target = target(&self.element.selector, self.element.matching);
        let (element, scrolls) = page_down_to(job, &page, target, self.max_scrolls).await?;
        call_in(job, call, &element, "scrollToElement").await?;
        // Its frame has moved, and only a new search learns where to.
        let element = page.find(target, Purpose::Read).await?.element;
        let place: Value = element.call("describePlace", &[]).await?;
        let view = page.view().await?;
        let viewport = json!({"width": view.width, "height": view.height});
        Ok(json!({"element": place, "scrollsPerformed": scrolls + 1, "viewport": viewport}).into())
    }
}

/// Pages down for as long as the element does not exist. Returns it, and how many pages that took.
async fn page_down_to(
    job: &Job,
    page: &Page,
    target: Target<'_>,
    max_scrolls: u64,
) -> Result<(Page, u64)> {
    let mut scrolls = 0;
    loop {
        match page.find(target, Purpose::Read).await {
            Ok(found) => return Ok((found.element, scrolls)),
            Err(error) if error.is_element_not_found() && scrolls < max_scrolls => scrolls += 1,
            Err(Error::Failed(mut miss)) if miss.code == ErrorCode::BrowserElementNotFound => {
                miss.message +=
                    &format!(", or allow more than {max_scrolls} pages with `maxScrolls`");
                return Err(Error::Failed(miss));
            }
            Err(error) => return Err(error),
        }
        let scroller = page.scroller(json!({})).await?;
        job.change(Change::Script, scroller.call::<()>("pageDown", &[]))
            .await?;
    }
}
