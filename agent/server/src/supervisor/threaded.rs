//! Serves a look or a change, on a thread, while the supervisor goes on talking to agents.
//!
//! Each function returns `None` if there is nothing to report yet. A change's record then says how
//! to go on.

use std::{thread, time::Duration};

use drover_ops::{change::Change, operations::look::Look};
use drover_proto::{
    ErrorCode,
    limits::{PIECE_BYTES, RAW_READER_GRACE},
    time::rough,
    v1::{Outcome, Report},
};
use tokio::{sync::oneshot, time::timeout};

use crate::{
    change,
    command::state::{Shared, unread_for},
    look,
    masks::Masks,
    task::{AgentChannel, Signals, Task},
    wire::{RESUME, Spec},
};

/// A look's programs have their own, shorter limit. This one is for a file system that hangs.
const LOOK_TIMEOUT: Duration = Duration::from_secs(65);

impl AgentChannel for Shared {
    fn signals(&self) -> Signals {
        self.borrow().signals.clone()
    }

    fn signal(&self, change: &dyn Fn(&mut Signals)) {
        self.send_modify(|state| change(&mut state.signals));
    }

    fn print(&self, bytes: &[u8]) {
        self.send_modify(|state| {
            for piece in bytes.chunks(PIECE_BYTES) {
                state.outputs[0].push(piece);
            }
        });
    }
}

pub(super) async fn serve_look(look: Look, spec: Spec, shared: &Shared) -> Option<Report> {
    let follows = look.follow;
    let looking = on_thread(spec, shared, move |task| Some(look::serve(task, &look)));
    if follows {
        until_unread(looking, shared).await
    } else {
        within_look_timeout(looking).await
    }
}

pub(super) async fn serve_drift(spec: Spec, shared: &Shared) -> Option<Report> {
    within_look_timeout(on_thread(spec, shared, |task| Some(look::drift(task)))).await
}

pub(super) async fn serve_change(change: Change, spec: Spec, shared: &Shared) -> Option<Report> {
    on_thread(spec, shared, |task| change::serve(task, change)).await
}

pub(super) async fn resume(spec: Spec, shared: &Shared) -> Option<Report> {
    on_thread(spec, shared, |task| change::resume(task)).await
}

/// Masks the secrets in the work's report.
async fn on_thread(
    spec: Spec,
    shared: &Shared,
    work: impl FnOnce(&mut Task) -> Option<Report> + Send + 'static,
) -> Option<Report> {
    let (done, report) = oneshot::channel();
    let agent = Box::new(shared.clone());
    let spawned = thread::Builder::new().spawn(move || {
        let report = match Masks::load(spec.settings.dir()) {
            Ok(masks) => {
                let mut task = Task::new(spec, masks, agent);
                work(&mut task).map(|report| task.masks.report(report))
            }
            // A refusal would say that nothing had been done. Without a report the agent tries
            // again.
            Err(_) if spec.operation == RESUME => None,
            Err(error) => Some(Report::because(
                Outcome::Refused,
                ErrorCode::CannotStart,
                error,
            )),
        };
        // Nobody waits for a look that has timed out.
        let _ = done.send(report);
    });
    // A thread that does not start, or that panics, is to the agent like a supervisor that was
    // killed.
    spawned.ok()?;
    report.await.ok()?
}

async fn within_look_timeout(looking: impl Future<Output = Option<Report>>) -> Option<Report> {
    timeout(LOOK_TIMEOUT, looking).await.unwrap_or_else(|_| {
        let why = format!(
            "the node gave no answer within {}; one of its file systems may hang",
            rough(LOOK_TIMEOUT)
        );
        Some(Report::because(Outcome::TimedOut, ErrorCode::TimedOut, why))
    })
}

/// Cancels a look that follows a log once its reader has gone.
async fn until_unread(
    looking: impl Future<Output = Option<Report>>,
    shared: &Shared,
) -> Option<Report> {
    let mut looking = std::pin::pin!(looking);
    tokio::select! {
        report = &mut looking => return report,
        () = unread_for(shared, RAW_READER_GRACE) => {}
    }
    shared.signal(&|signals| signals.cancelled = Some("its reader went away"));
    looking.await
}
