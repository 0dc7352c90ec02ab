//! Says what a slow job is waiting for: a bar for many nodes, a line for one.

use std::{
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError, atomic::Ordering},
    time::Duration,
};

use drover_proto::v1::{Outcome, rollout::Stage};
use drover_render::{Board, board::outcome};
use drover_streams::copy::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use tokio::{sync::watch, time::sleep};

use super::{Format, note};

/// A job that is quicker shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

static BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

fn registered_bar() -> MutexGuard<'static, Option<WeakProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

fn current_bar() -> Option<ProgressBar> {
    registered_bar().as_ref()?.upgrade()
}

/// Prints something without the bar getting in its way.
pub(super) fn suspend(print: impl FnOnce()) {
    match current_bar() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Clears the bar, for a question. It returns when the change no longer awaits approval.
pub fn hide() {
    if let Some(bar) = current_bar() {
        bar.finish_and_clear();
    }
}

/// Runs until it is dropped, which clears the bar. The library draws only on a terminal.
pub async fn run(mut board: watch::Receiver<Board>, format: Format) -> Infallible {
    sleep(DELAY).await;
    while board.borrow().job.is_none() {
        sleep(REDRAW).await;
    }
    if let Some(result) = board.borrow().single().filter(|result| {
        outcome(result) == Outcome::Waiting
            && !format.is_json()
            && board.borrow().rollout.is_none()
            && !board.borrow().is_reviewed()
    }) {
        note(&format!(
            "Waiting for {}, which is busy or offline.",
            result.node
        ));
    }
    if board.borrow().nodes() == 1 || board.borrow().is_copy() || format == Format::JsonLines {
        return std::future::pending().await;
    }
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed:>4}  {wide_msg}")
        .expect("the template is valid");
    loop {
        // This fails only once the job's board is gone, and this future is dropped before that.
        let _ = board
            .wait_for(|board| board.stage() != Some(Stage::Pending))
            .await;
        let bar = ProgressBar::new(board.borrow().nodes() as u64)
            .with_style(style.clone())
            .with_finish(ProgressFinish::AndClear);
        *registered_bar() = Some(bar.downgrade());
        while !bar.is_finished() {
            bar.set_position(board.borrow().count(Outcome::is_settled) as u64);
            bar.set_message(board.borrow().activity());
            sleep(REDRAW).await;
        }
    }
}

/// As [`run`], for a copy, in bytes. The total grows as nodes begin.
pub async fn bytes(
    board: watch::Receiver<Board>,
    progress: &Progress,
    format: Format,
) -> Infallible {
    sleep(DELAY).await;
    while format == Format::JsonLines
        || progress.total.load(Ordering::Relaxed) == 0
        || super::NOTES_SILENCED.load(Ordering::Relaxed)
    {
        sleep(REDRAW).await;
    }
    let bar = of_bytes(0, 0);
    loop {
        bar.set_length(progress.total.load(Ordering::Relaxed));
        bar.set_position(progress.done.load(Ordering::Relaxed));
        bar.set_message(board.borrow().tally());
        sleep(REDRAW).await;
    }
}

/// Shows a bar that counts bytes, until it is dropped.
pub fn of_bytes(done: u64, total: u64) -> ProgressBar {
    let template = "{bar:24} {bytes}/{total_bytes} {bytes_per_sec} {eta:>4}  {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(total)
        .with_position(done)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    *registered_bar() = Some(bar.downgrade());
    bar
}
