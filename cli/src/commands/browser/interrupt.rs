//! Ctrl-C, for calls whose results are gathered before they are shown.

use drover_proto::{ErrorCode, v1::Problem};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::show;

/// The first Ctrl-C sets `interrupted`, at which the work is to cancel its call and report what
/// became of it. A second stops waiting for that.
pub async fn guard<T>(
    interrupted: &CancellationToken,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let watching = async {
        interrupt.recv().await;
        interrupted.cancel();
        show::note("Cancelling. Ctrl-C again stops waiting for that.");
        interrupt.recv().await;
    };
    tokio::select! {
        ended = work => ended,
        () = watching => {
            let why = "the last call may still be running; look before you repeat it";
            Err(Problem::new(ErrorCode::Interrupted, why).into())
        }
    }
}
