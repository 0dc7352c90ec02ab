//! Changes to a page, each made so that the job knows how far it got.

mod choosing;
mod clicking;
mod typing;
mod waiting;

use std::{sync::Arc, time::Duration};

pub use choosing::Choice;
use drover_proto::{ErrorCode, time::millis};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
pub use typing::{FieldContent, TextEntry};
pub use waiting::ElementState;

use super::{Change, Job, Progress};
use crate::{
    error::{Error, Result},
    limits::{ELEMENT_POLL, HUNG_AFTER},
    tab::{Click, Destination, Evaluation, Key, Page, Point, Setting, Tab},
};

/// An element with one of these errors may yet become usable.
const NOT_YET: &[ErrorCode] = &[
    ErrorCode::BrowserElementNotFound,
    ErrorCode::BrowserElementNotVisible,
    ErrorCode::BrowserElementNotStill,
    ErrorCode::BrowserElementDisabled,
];

/// A guard in a page lifts by itself this long after its input should have ended.
const GUARD_MARGIN: Duration = Duration::from_secs(30);

/// Lifts a guard from all of a tab's documents, even if the job is cut short.
struct InputGuard<'a> {
    page: &'a Page,
    release: &'static str,
}

impl Drop for InputGuard<'_> {
    fn drop(&mut self) {
        self.page.send(self.release);
        // The calls have been sent, and nobody is left to wait for them.
        drop(self.page.broadcast(self.release, &[]));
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
    pub async fn go_through_history(&self, tab: &Arc<Tab>, steps: isize) -> Result<()> {
        let Some(entry) = tab.history_entry(steps).await? else {
            return Err(Error::failed(
                ErrorCode::BrowserNavigationError,
                "the tab's history ends here; navigate to an address",
            ));
        };
        self.browser.admit(&entry.url).await?;
        self.go(tab, &Destination::HistoryEntry(entry)).await
    }

    pub async fn show_marker(&self, page: &Page, point: Point) -> Result<()> {
        if let Some(marker) = &self.context.marker {
            page.call::<()>("showMark", &[json!(point), json!(marker)])
                .await?;
            sleep(Duration::from_millis(marker.glide_ms as u64)).await;
        }
        Ok(())
    }

    /// Clicks whatever is at the point.
    pub async fn tap(&self, page: &Page, point: Point) -> Result<()> {
        page.view().await?.check_holds(point)?;
        self.show_marker(page, point).await?;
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
        from: Point,
        to: Point,
        duration: Duration,
        steps: u32,
    ) -> Result<()> {
        page.view().await?.check_holds(from)?;
        self.show_marker(page, from).await?;
        let _guard = InputGuard {
            page,
            release: "endSwipe",
        };
        let guard = [json!(from), json!(millis(duration + GUARD_MARGIN))];
        // The finger may be over a frame, in which the point means nothing.
        page.broadcast("guardSwipe", &[Value::Null, guard[1].clone()])
            .await;
        page.call::<()>("guardSwipe", &guard).await?;
        self.input(page, page.swipe(from, to, duration, steps))
            .await?;
        page.call_after_input::<()>("finishSwipe").await.map(drop)
    }

    pub async fn press(&self, page: &Page, key: &Key) -> Result<()> {
        page.confirm().await?;
        self.input(page, page.press(key)).await?;
        page.call_after_input::<()>("nextFrame").await.map(drop)
    }

    /// Turns the wheel over the middle of the viewport.
    pub async fn scroll(&self, page: &Page, by: Point) -> Result<()> {
        let view = page.view().await?;
        let middle = Point {
            x: f64::from(view.width) / 2.0,
            y: f64::from(view.height) / 2.0,
        };
        self.input(page, page.wheel(middle, by)).await?;
        page.call_after_input::<()>("scrollingEnds").await.map(drop)
    }

    pub async fn input<T>(
        &self,
        page: &Page,
        sending: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        page.check_current()?;
        page.tab.notes().known_navigations = page.counts.navigations();
        let sent = self.change(Change::Input, sending).await;
        if matches!(sent, Err(Error::Dialog(_))) {
            self.advance(Progress::Touched);
        }
        sent
    }

    /// Changes a setting of the tab that the job names, or else of the whole device.
    pub async fn apply_setting(&self, setting: Setting) -> Result<()> {
        let tab = self.shared_tab().await?;
        let applying = async {
            if self.names_tab() || self.is_sandboxed() {
                tab.set(setting)
            } else {
                self.browser.set(&setting)
            }
            Ok(())
        };
        self.change(Change::Store, applying).await?;
        // Commands are taken in order, so the page has the setting once it answers. One that is
        // held up gets it later.
        let _ = timeout(HUNG_AFTER, tab.unless_dialog(tab.ping())).await;
        Ok(())
    }

    pub async fn evaluate(&self, page: &Page, expression: &str) -> Result<Evaluation> {
        // Sent to a page that is stuck, the script would run whenever that came free.
        page.confirm().await?;
        page.tab.notes().known_navigations = page.counts.navigations();
        self.change(Change::Script, page.evaluate(expression)).await
    }
}

/// Looks again and again for an element that is not usable yet.
pub async fn retry_until_usable<T, F: Future<Output = Result<T>>>(
    max_wait: Duration,
    look: impl Fn() -> F,
) -> Result<T> {
    let deadline = Instant::now() + max_wait;
    loop {
        match look().await {
            Err(error) if NOT_YET.contains(&error.code()) && Instant::now() < deadline => {
                sleep(ELEMENT_POLL).await
            }
            found => return found,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Returns how often an element was looked for that always has this error, and how long that
    /// took.
    async fn looks(code: ErrorCode, max_wait: Duration) -> (u32, Duration) {
        let count = Cell::new(0);
        let begun = Instant::now();
        let look = || async {
            count.set(count.get() + 1);
            Err::<(), _>(Error::failed(code.clone(), "no"))
        };
        let error = retry_until_usable(max_wait, look).await.unwrap_err();
        assert_eq!(error.code(), code);
        (count.get(), begun.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn an_element_that_may_yet_come_is_looked_for_until_the_time_is_up() {
        let max_wait = 5 * ELEMENT_POLL;
        assert_eq!(
            looks(ErrorCode::BrowserElementNotFound, max_wait).await,
            (6, max_wait)
        );
        assert_eq!(
            looks(ErrorCode::BrowserElementNotFound, Duration::ZERO).await,
            (1, Duration::ZERO)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_that_waiting_cannot_mend_ends_the_search_at_once() {
        assert_eq!(
            looks(ErrorCode::BrowserInvalidParams, 5 * ELEMENT_POLL).await,
            (1, Duration::ZERO)
        );
    }
}
