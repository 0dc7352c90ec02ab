//! Serves a look or a change, on a thread, while the supervisor goes on talking to agents.

use std::{thread, time::Duration};

use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    limits::{PIECE_BYTES, RAW_READER_GRACE},
    time::{millis, rough},
    v1::{Outcome, Problem, Report},
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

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

/// Returns `None` if there is nothing to report yet: the change's record says how to go on.
pub(super) async fn serve(spec: Spec, shared: &Shared) -> Option<Report> {
    let started = Instant::now();
    let call = serde_json::from_str(&spec.params)
        .map_err(Problem::invalid)
        .and_then(|params| Call::new(&spec.operation, params));
    let reads = call.as_ref().is_ok_and(|call| !call.mutates());
    let follows = call.as_ref().is_ok_and(|call| call.flag("follow"));
    let (done, mut report) = oneshot::channel();
    let agent = Box::new(shared.clone());
    let work = move || {
        let report = match Masks::load(spec.settings.dir()) {
            Ok(masks) => perform(Task::new(spec, masks, agent), call),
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
    };
    thread::Builder::new().spawn(work).ok()?;
    let report = tokio::select! {
        report = &mut report => report.ok()??,
        () = sleep(LOOK_TIMEOUT), if reads && !follows => {
            let why = format!(
                "the node gave no answer within {}; one of its file systems may hang",
                rough(LOOK_TIMEOUT)
            );
            Report::because(Outcome::TimedOut, ErrorCode::TimedOut, why)
        }
        () = unread_for(shared, RAW_READER_GRACE), if follows => {
            shared.signal(&|signals| signals.cancelled = Some("its reader went away"));
            report.await.ok()??
        }
    };
    Some(Report {
        duration_ms: millis(started.elapsed()),
        ..report
    })
}

fn perform(mut task: Task, call: Result<Call, Problem>) -> Option<Report> {
    let report = match call {
        _ if task.spec.operation == RESUME => change::resume(&task)?,
        Ok(call) => match call.operation.name {
            "change" => change::serve(&mut task, &call)?,
            "look" => look::serve(&task, &call),
            "drift" => look::drift(&task),
            other => Report::because(
                Outcome::Refused,
                ErrorCode::Unsupported,
                format!("a server does not serve `{other}`"),
            ),
        },
        Err(problem) => Report::with_problem(Outcome::Refused, problem),
    };
    Some(task.masks.report(report))
}
