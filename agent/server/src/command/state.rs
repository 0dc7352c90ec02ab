//! What the tasks of one supervisor share. Each waits for the changes that concern it.

use std::{io, time::Duration};

use drover_proto::v1::Report;
use drover_streams::pipe::{Input, Output};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::timeout,
};

use crate::task::Signals;

pub(crate) type Shared = watch::Sender<State>;

#[derive(Default)]
pub(crate) struct State {
    /// Stdout comes first, and then stderr.
    pub outputs: [Output; 2],
    /// The furthest that any reader has acknowledged of each output.
    pub read: [u64; 2],
    pub input: Input,
    /// How many readers of the output are connected.
    pub readers: u32,
    /// How many agents are connected and wait for the report.
    pub agents: u32,
    pub signals: Signals,
    pub report: Option<Report>,
    /// The report is safe elsewhere.
    pub released: bool,
}

impl State {
    pub(crate) fn written(&self) -> [u64; 2] {
        self.outputs.each_ref().map(Output::written)
    }
}

pub(crate) fn watch_for_termination(shared: Shared) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(async move {
        terminate.recv().await;
        let why = "its supervisor was told to stop, as when the machine shuts down";
        shared.send_modify(|state| {
            state.signals.cancelled = Some(why);
            state.signals.terminated = true;
        });
    });
    Ok(())
}

/// Returns once the state passes `is_met`.
pub(crate) async fn until(shared: &Shared, is_met: impl FnMut(&State) -> bool) {
    // Waiting fails only once every sender has gone, and `shared` is one.
    let _ = shared.subscribe().wait_for(is_met).await;
}

/// Returns once the machine wants this process gone.
pub(crate) async fn terminated(shared: &Shared) {
    until(shared, |state| state.signals.terminated).await;
}

/// Returns the reason once the work is to end.
pub(crate) async fn cancelled(shared: &Shared) -> &'static str {
    until(shared, |state| state.signals.cancelled.is_some()).await;
    shared.borrow().signals.cancelled.unwrap_or_default()
}

/// Returns once there has been no reader for `limit` on end.
pub(crate) async fn unread_for(shared: &Shared, limit: Duration) {
    loop {
        until(shared, |state| state.readers == 0).await;
        if timeout(limit, until(shared, |state| state.readers > 0))
            .await
            .is_err()
        {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_comes_back_starts_the_wait_anew() {
        let shared = Shared::default();
        let started = Instant::now();
        let reader = async {
            sleep(Duration::from_secs(9)).await;
            shared.send_modify(|state| state.readers = 1);
            sleep(Duration::from_secs(100)).await;
            shared.send_modify(|state| state.readers = 0);
        };
        let waited = async {
            unread_for(&shared, Duration::from_secs(10)).await;
            started.elapsed()
        };
        assert_eq!(tokio::join!(reader, waited).1, Duration::from_secs(119));
    }
}
