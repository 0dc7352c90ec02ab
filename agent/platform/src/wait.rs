//! Waits for something that can only be asked about.

use std::{thread, time::Duration};

use tokio::time::Instant;

const FIRST_POLL: Duration = Duration::from_micros(500);
const SLOWEST_POLL: Duration = Duration::from_millis(50);

/// Asks until there is an answer, at first often. `None` once `timeout` has run out.
pub fn poll<T>(timeout: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match ask() {
            None if started.elapsed() < timeout => {
                thread::sleep((started.elapsed() / 8).clamp(FIRST_POLL, SLOWEST_POLL))
            }
            answer => return answer,
        }
    }
}
