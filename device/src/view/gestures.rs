//! Passes a viewer's mouse and keyboard to the active tab.

use std::{sync::Arc, time::Duration};

use drover_proto::{
    ErrorCode,
    v1::{Gesture, Problem, flow::Part, gesture::Act},
};
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, timeout},
};

use super::prompts::Prompts;
use crate::{
    error::{Error, Result},
    tab::{Key, Point, Tab},
};

/// How long a gesture waits for a tab that is busy with a job.
const TURN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long it waits for a page that is busy or hangs.
const PAGE_TIMEOUT: Duration = Duration::from_secs(10);

/// Ends when the viewer leaves. `count` is how many gestures the page was given.
pub async fn forward(
    prompts: &Prompts<'_>,
    may_control: bool,
    count: &mut u64,
) -> std::result::Result<(), Problem> {
    let stream = prompts.stream;
    loop {
        let Part::Gesture(gesture) = stream.take().await? else {
            return Ok(());
        };
        if !may_control {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "this view only watches; start one with `control`",
            ));
        }
        let is_deliberate = !is_passing(&gesture);
        let made = timeout(PAGE_TIMEOUT, perform(prompts, gesture)).await;
        let cause = match made {
            Ok(Ok(())) => {
                *count += 1;
                continue;
            }
            Ok(Err(Error::Dialog(_))) => "the page waits for an answer to its dialog".to_owned(),
            Ok(Err(error)) if error.code() != ErrorCode::BrowserBusy => error.to_string(),
            held_up => {
                // What has piled up meanwhile was aimed at a page that may be gone.
                let piled_up: Vec<_> = std::iter::from_fn(|| stream.try_take()).collect();
                if piled_up.iter().any(|part| matches!(part, Part::End(_))) {
                    return Ok(());
                }
                prompts.forget_files().await;
                let cause = if held_up.is_ok() {
                    "a job is working in the tab"
                } else {
                    "the page does not answer"
                };
                prompts.tell_missed(cause).await?;
                continue;
            }
        };
        if is_deliberate {
            prompts.tell_missed(&cause).await?;
        }
    }
}

/// Nobody misses one of these: a move, a turn of the wheel, or the release of a press that opened a
/// dialog.
fn is_passing(gesture: &Gesture) -> bool {
    match &gesture.act {
        Some(Act::Mouse(mouse)) => mouse.buttons & mouse.changed == 0,
        Some(Act::Wheel(_)) | None => true,
        Some(_) => false,
    }
}

/// A job that only waits for a page to load keeps no person from using that page.
async fn take_turn(tab: &Arc<Tab>) -> Result<Option<OwnedMutexGuard<()>>> {
    if tab.state().loading && !tab.notes().playing_script {
        return Ok(tab.turn.clone().try_lock_owned().ok());
    }
    let turn = timeout(TURN_TIMEOUT, tab.turn.clone().lock_owned()).await;
    turn.map(Some)
        .map_err(|_| Error::declined(ErrorCode::BrowserBusy, "a job is working in the tab"))
}

async fn perform(
    prompts: &Prompts<'_>,
    Gesture {
        x,
        y,
        modifiers,
        act,
    }: Gesture,
) -> Result<()> {
    let browser = &prompts.device.browser;
    let tab = browser.viewed_tab().await?;
    let _turn = take_turn(&tab).await?;
    let page = tab.page().await?;
    if !browser.shared.guard.may_show(&page.url) {
        return Err(Error::invalid(
            "this device does not open pages of that scheme",
        ));
    }
    tab.notes().used_at = Some(Instant::now());
    tab.forget_snapshot();
    let (width, height) = tab
        .latest_frame
        .borrow()
        .as_ref()
        .map_or((0.0, 0.0), |still| (still.width, still.height));
    let at = Point {
        x: f64::from(x.clamp(0.0, 1.0)) * width,
        y: f64::from(y.clamp(0.0, 1.0)) * height,
    };
    match act {
        Some(Act::Mouse(mouse)) if mouse.changed == 0 => page.mouse(at, mouse, modifiers).await,
        Some(Act::Mouse(mouse)) => prompts.expect(&tab, page.mouse(at, mouse, modifiers)).await,
        Some(Act::Wheel(by)) => {
            page.wheel(
                at,
                Point {
                    x: by.x.into(),
                    y: by.y.into(),
                },
            )
            .await
        }
        Some(Act::Key(chord)) => prompts.expect(&tab, page.press(&Key::read(&chord)?)).await,
        Some(Act::Text(text)) => page.insert(&text).await,
        Some(Act::Paste(paste)) => prompts.paste(&page, paste).await,
        Some(Act::File(piece)) => prompts.take_file(piece).await,
        Some(Act::Choice(choice)) => prompts.expect(&tab, prompts.answer(&page, choice)).await,
        None => Ok(()),
    }
}
