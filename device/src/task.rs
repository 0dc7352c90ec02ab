//! Blocking work that belongs to a job.

use tokio::task::JoinHandle;
use tracing::Span;

/// Runs the work on a thread that may block. What it logs there still names the caller's job.
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let span = Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
}
