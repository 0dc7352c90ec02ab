//! Passes a viewer's mouse and keyboard to the active tab.

use std::time::Duration;

use drover_proto::{
    code,
    v1::{Gesture, Problem, flow::Part, gesture::Act},
};
use drover_streams::Tether;
use tokio::time::{Instant, timeout};

use crate::{
    browser::Browser,
    fault::Result,
    tab::{Key, Point},
};

/// For a tab that is busy with a job, or hangs.
const PATIENCE: Duration = Duration::from_secs(2);

/// Ends when the viewer leaves. `count` is how many gestures the page was given.
pub async fn obey(
    browser: &Browser,
    tether: &Tether,
    may_control: bool,
    count: &mut u64,
) -> std::result::Result<(), Problem> {
    loop {
        let Part::Gesture(gesture) = tether.take().await? else { return Ok(()) };
        if !may_control {
            return Err(Problem::new(code::NOT_ALLOWED, "this view only watches; start one with `control`"));
        }
        match timeout(PATIENCE, make(browser, gesture)).await {
            Ok(made) => *count += u64::from(made.is_ok()),
            // What has piled up meanwhile was aimed at a page that may be gone.
            Err(_) if std::iter::from_fn(|| tether.try_take()).any(|part| matches!(part, Part::End(_))) => {
                return Ok(());
            }
            Err(_) => {}
        }
    }
}

async fn make(browser: &Browser, Gesture { x, y, modifiers, act }: Gesture) -> Result<()> {
    let tab = browser.active_or_new().await?;
    let _turn = tab.turn.lock().await;
    let page = tab.page().await?;
    if !browser.shared.guard.may_show(&page.url) {
        return Err(crate::fault::Fault::invalid("this device does not open pages of that scheme"));
    }
    tab.notes().used_at = Some(Instant::now());
    tab.forget_snapshot();
    let (width, height) = tab.still.borrow().as_ref().map_or((0.0, 0.0), |still| (still.width, still.height));
    let at = Point { x: f64::from(x.clamp(0.0, 1.0)) * width, y: f64::from(y.clamp(0.0, 1.0)) * height };
    match act {
        Some(Act::Mouse(mouse)) => page.mouse(at, mouse, modifiers).await,
        Some(Act::Wheel(by)) => page.wheel(at, Point { x: by.x.into(), y: by.y.into() }).await,
        Some(Act::Key(chord)) => page.press(&Key::read(&chord)?).await,
        Some(Act::Text(text)) => page.insert(&text).await,
        None => Ok(()),
    }
}
