//! The changes that Kelpie's methods, browser-control and scripts have in common.

mod choosing;
mod clicking;
mod typing;
mod waiting;

use std::{sync::Arc, time::Duration};

use drover_proto::{ErrorCode, time::millis};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
pub use typing::{Entry, Held};

use super::{Change, Job, Progress};
use crate::{
    fault::{Fault, Result},
    limits::ELEMENT_POLL,
    tab::{Click, Destination, Evaluation, Key, Page, Point, Tab},
};

/// The codes of an element that may yet become usable.
const NOT_YET: &[ErrorCode] = &[
    ErrorCode::BrowserElementNotFound,
    ErrorCode::BrowserElementNotVisible,
    ErrorCode::BrowserElementNotStill,
    ErrorCode::BrowserElementDisabled,
];

/// A guard in a page lifts by itself this long after its input should have ended.
const GUARD_MARGIN: Duration = Duration::from_secs(30);

/// Lifts a guard from all of a tab's documents, even if the job is cut short.
struct Guarded<'a> {
    page: &'a Page,
    release: &'static str,
}

impl Drop for Guarded<'_> {
    fn drop(&mut self) {
        self.page.send(self.release);
        drop(self.page.tell_others(self.release, &[]));
    }
}

impl Job {
    pub async fn go(&self, tab: &Arc<Tab>, destination: &Destination) -> Result<()> {
        // A browser that is already dead must not make the navigation uncertain.
        tab.store.confirm_browser().await?;
        self.pinned_tab()?;
        let went = self.change(Change::Navigation, tab.go(destination)).await;
        tab.notes().known_navigations = tab.state().counts.navigations().saturating_sub(1);
        went
    }

    /// Goes so many pages through the tab's history.
    pub async fn step(&self, tab: &Arc<Tab>, steps: isize) -> Result<()> {
        let Some(entry) = tab.history_entry(steps).await? else {
            return Err(Fault::failed(
                ErrorCode::BrowserNavigationError,
                "the tab's history ends here; navigate to an address",
            ));
        };
        self.browser.admit(&entry.url).await?;
        self.go(tab, &Destination::Entry(entry)).await
    }

    pub async fn show_mark(&self, page: &Page, point: Point) -> Result<()> {
        if let Some(mark) = &self.seat.mark {
            page.call::<()>("showMark", &[json!(point), json!(mark)])
                .await?;
            sleep(Duration::from_millis(mark.glide_ms as u64)).await;
        }
        Ok(())
    }

    /// Clicks whatever is at the point.
    pub async fn tap(&self, page: &Page, point: Point) -> Result<()> {
        page.view().await?.check_holds(point)?;
        self.show_mark(page, point).await?;
        self.input(page, async {
            page.hover(point)
                .await
                .and(page.click(point, Click::PLAIN).await)
        })
        .await
    }

    pub async fn swipe(
        &self,
        page: &Page,
        [from, to]: [Point; 2],
        duration: Duration,
        steps: u32,
    ) -> Result<()> {
        page.view().await?.check_holds(from)?;
        self.show_mark(page, from).await?;
        let _guarded = Guarded {
            page,
            release: "endSwipe",
        };
        let guard = [json!(from), json!(millis(duration + GUARD_MARGIN))];
        // The finger may be over a frame, in which the point means nothing.
        page.tell_others("guardSwipe", &[Value::Null, guard[1].clone()])
            .await;
        page.call::<()>("guardSwipe", &guard).await?;
        self.input(page, page.swipe(from, to, duration, steps))
            .await?;
        page.afterwards::<()>("finishSwipe").await.map(drop)
    }

    pub async fn press(&self, page: &Page, key: &Key) -> Result<()> {
        page.confirm().await?;
        self.input(page, page.press(key)).await?;
        page.afterwards::<()>("nextFrame").await.map(drop)
    }

    /// Turns the wheel over the middle of the viewport.
    pub async fn scroll(&self, page: &Page, by: Point) -> Result<()> {
        let view = page.view().await?;
        let middle = Point {
            x: f64::from(view.width) / 2.0,
            y: f64::from(view.height) / 2.0,
        };
        self.input(page, page.wheel(middle, by)).await?;
        page.afterwards::<()>("scrollingEnds").await.map(drop)
    }

    pub async fn input<T>(
        &self,
        page: &Page,
        sending: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        page.check_current()?;
        page.tab.notes().known_navigations = page.counts.navigations();
        let sent = self.change(Change::Input, sending).await;
        if matches!(sent, Err(Fault::Dialog(_))) {
            self.advance(Progress::Touched);
        }
        sent
    }

    pub async fn evaluate(&self, page: &Page, expression: &str) -> Result<Evaluation> {
        // Sent to a page that is stuck, the script would run whenever that came free.
        page.confirm().await?;
        page.tab.notes().known_navigations = page.counts.navigations();
        self.change(Change::Script, page.evaluate(expression)).await
    }
}

/// Looks again and again for an element that is not usable yet.
pub async fn patiently<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    look: impl Fn() -> F,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match look().await {
            Err(fault) if NOT_YET.contains(&fault.code()) && Instant::now() < deadline => {
                sleep(ELEMENT_POLL).await
            }
            found => return found,
        }
    }
}
