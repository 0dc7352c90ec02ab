//! Clicks an element.

use std::time::Duration;

use drover_proto::ErrorCode;
use serde_json::json;

use super::patiently;
use crate::{
    fault::{Fault, Result},
    job::{Change, Job, Progress},
    tab::{Click, Found, Page, Point, Purpose, Target},
};

/// The pointer is on an element, and the page lets a click there reach nothing else.
pub(super) struct Aim {
    pub found: Found,
    /// In the tab's viewport.
    point: Point,
}

impl Job {
    /// Returns the element that was clicked.
    pub async fn click(
        &self,
        page: &Page,
        target: Target<'_>,
        how: Click,
        patience: Duration,
    ) -> Result<Found> {
        let aim = until_still(patience, || async {
            let (found, spot) = page
                .find_then(target, Purpose::Click, "aimClick", &[])
                .await?;
            self.aim(found, spot).await
        })
        .await?;
        self.press_at(&aim, how).await?;
        Ok(aim.found)
    }

    /// Puts the pointer on the element. Moving it there can bring up a cover, hence the second
    /// look.
    pub(super) async fn aim(&self, found: Found, spot: Point) -> Result<Aim> {
        let page = found.element.whole();
        let point = page.to_viewport(spot).await?;
        self.show_mark(&page, spot).await?;
        page.check_current()?;
        page.hover(point).await?;
        page.call::<()>("guardClick", &[json!(spot)]).await?;
        Ok(Aim { found, point })
    }

    pub(super) async fn press_at(&self, aim: &Aim, how: Click) -> Result<()> {
        let page = aim.found.element.whole();
        self.input(&page, page.click(aim.point, how)).await?;
        if page.afterwards("finishClick").await? == Some(false) {
            self.advance(Progress::InFlight(Change::Input));
            let message = "the page was not seen to get the click; if the browser shows a prompt \
                           of its own, reload";
            return Err(Fault::failed(ErrorCode::BrowserWebviewError, message));
        }
        Ok(())
    }
}

/// As [`patiently`], with one more try for an element that moved. Scrolling to it, or hovering over
/// it, may have moved it just once.
pub(super) async fn until_still<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    aim: impl Fn() -> F,
) -> Result<T> {
    match patiently(patience, &aim).await {
        Err(fault) if fault.code() == ErrorCode::BrowserElementNotStill => aim().await,
        aimed => aimed,
    }
}
