//! Notices when a person takes the browser back, by switching from or closing a tab that jobs are
//! using.

use std::{sync::Arc, time::Duration};

use drover_engine::FrontTab;
use tokio::time::sleep;

use crate::{browser::Browser, error::Error, limits::CONTROL_LASTS, tab::Tab};

/// A browser has no event for a change of the tab in front.
const POLL: Duration = Duration::from_millis(150);
/// A change of front that follows a job's or a page's own within this many looks is put down to
/// that.
const SETTLING: u8 = 2;

fn is_controlled(tab: &Arc<Tab>) -> bool {
    tab.turn.try_lock().is_err()
        || tab
            .notes()
            .used_at
            .is_some_and(|at| at.elapsed() < CONTROL_LASTS)
}

pub async fn until_taken_over(browser: &Browser) {
    let mut controlled = Vec::<Arc<Tab>>::new();
    let mut fronts = Vec::new();
    let mut moves = 0;
    let mut quiet_looks = 0u8;
    loop {
        sleep(POLL).await;
        let is_closed = |tab: &Arc<Tab>| matches!(tab.state().lost, Some(Error::TabClosed));
        let closed = controlled
            .iter()
            .any(|tab| is_closed(tab) && !tab.is_popup && !tab.notes().closed_by_job);
        controlled = browser.tabs().into_iter().filter(is_controlled).collect();
        let now = if controlled.is_empty() {
            Vec::new()
        } else {
            browser.front_tabs().await
        };
        let counted = browser.shared.tabs.borrow().moves;
        quiet_looks = if std::mem::replace(&mut moves, counted) == counted {
            quiet_looks.saturating_add(1)
        } else {
            0
        };
        // An engine may name the tab in front by another id than jobs know, so its address tells
        // which it is.
        let was_left = |FrontTab { id, url }: &FrontTab| {
            now.iter().all(|front| front.id != *id)
                && controlled.iter().any(|tab| tab.state().url == *url)
        };
        let has_switched =
            quiet_looks >= SETTLING && !now.is_empty() && fronts.iter().any(was_left);
        if closed || has_switched {
            for tab in &controlled {
                tab.notes().used_at = None;
            }
            return;
        }
        fronts = now;
    }
}
