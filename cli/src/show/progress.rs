//! Says what a slow job is waiting for: a bar for many nodes, a line for one.

use std::{
    convert::Infallible,
    sync::{Mutex, atomic::Ordering},
    time::Duration,
};

use drover_proto::v1::{Outcome, rollout::Stage};
use drover_streams::copy::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::{sync::watch, time::sleep};

use super::{Format, note};
use crate::job::{Board, board::outcome};

/// A job that is quicker shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

static BAR: Mutex<Option<indicatif::WeakProgressBar>> = Mutex::new(None);

/// Prints something without the bar getting in its way.
pub(super) fn aside(print: impl FnOnce()) {
    match BAR.lock().ok().and_then(|bar| bar.as_ref()?.upgrade()) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Clears the bar, for a question. It returns when the change no longer awaits approval.
pub fn hide() {
    BAR.lock()
        .ok()
        .and_then(|bar| bar.as_ref()?.upgrade())
        .inspect(ProgressBar::finish_and_clear);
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
        drop(
            board
                .wait_for(|board| board.stage() != Some(Stage::Pending))
                .await,
        );
        let bar = ProgressBar::new(board.borrow().nodes() as u64)
            .with_style(style.clone())
            .with_finish(ProgressFinish::AndClear);
        drop(BAR.lock().map(|mut shown| shown.replace(bar.downgrade())));
        while !bar.is_finished() {
            bar.set_position(board.borrow().count(Outcome::is_settled) as u64);
            bar.set_message(board.borrow().activity());
            sleep(REDRAW).await;
        }
    }
}

/// The same for a copy, in bytes. The total grows as nodes begin.
pub async fn bytes(
    board: watch::Receiver<Board>,
    progress: &Progress,
    format: Format,
) -> Infallible {
    sleep(DELAY).await;
    while format == Format::JsonLines
        || progress.total.load(Ordering::Relaxed) == 0
        || super::HUSHED.load(Ordering::Relaxed)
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

/// Dropping it clears it.
pub fn of_bytes(done: u64, total: u64) -> ProgressBar {
    let template = "{bar:24} {bytes}/{total_bytes} {bytes_per_sec} {eta:>4}  {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(total)
        .with_position(done)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    drop(BAR.lock().map(|mut shown| shown.replace(bar.downgrade())));
    bar
}
