//! Clicks an element.

use std::time::Duration;

use drover_proto::ErrorCode;
use serde_json::json;

use super::retry_until_usable;
use crate::{
    error::{Error, Result},
    job::{Change, Job, Progress},
    tab::{Click, FoundElement, Page, Point, Purpose, Target},
};

/// The pointer is on an element, and the page lets a click there reach nothing else.
pub(super) struct Aim {
    pub found: FoundElement,
    /// The point is in the tab's viewport.
    point: Point,
}

impl Job {
    /// Returns the element that was clicked.
    pub async fn click(
        &self,
        page: &Page,
        target: Target<'_>,
        how: Click,
        max_wait: Duration,
    ) -> Result<FoundElement> {
        let aim = until_still(max_wait, || async {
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
    pub(super) async fn aim(&self, found: FoundElement, spot: Point) -> Result<Aim> {
        let page = found.element.whole();
        let point = page.to_viewport(spot).await?;
        self.show_marker(&page, spot).await?;
        page.check_current()?;
        page.hover(point).await?;
        page.call::<()>("guardClick", &[json!(spot)]).await?;
        Ok(Aim { found, point })
    }

    pub(super) async fn press_at(&self, aim: &Aim, how: Click) -> Result<()> {
        let page = aim.found.element.whole();
        self.input(&page, page.click(aim.point, how)).await?;
        if page.call_after_input("finishClick").await? == Some(false) {
            self.advance(Progress::InFlight(Change::Input));
            let message = "the page was not seen to get the click; if the browser shows a prompt \
                           of its own, reload";
            return Err(Error::failed(ErrorCode::BrowserWebviewError, message));
        }
        Ok(())
    }
}

/// Works like [`retry_until_usable`], with one more try for an element that moved. Scrolling to it,
/// or hovering over it, may have moved it just once.
pub(super) async fn until_still<T, F: Future<Output = Result<T>>>(
    max_wait: Duration,
    aim: impl Fn() -> F,
) -> Result<T> {
    match retry_until_usable(max_wait, &aim).await {
        Err(error) if error.code() == ErrorCode::BrowserElementNotStill => aim().await,
        aimed => aimed,
    }
}
