//! The tasks that run beside an open link, and end with it.

use std::time::Duration;

use drover_proto::{
    limits::{HEARTBEAT, TICKET_RENEWAL},
    v1::{AttemptId, Offer, Problem, node_frame::Frame},
};
use drover_transport::Dialer;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::{Instrument, debug};

use super::{admission::Outgoing, error::LinkError, tickets::Tickets};
use crate::{inbox::LinkProofs, journal::Mode, status::Activity};

/// After Stop, how long the link stays up to report what was cancelled.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// How often an idle node that fell back to TCP sees whether QUIC works again.
const QUIC_RETRY: Duration = Duration::from_secs(300);
const PROOF_RETRY: Duration = Duration::from_secs(1);

/// What a task asks of its link when it ends.
pub(super) enum TaskEvent {
    Done,
    /// This attempt's large result has been delivered.
    Delivered(AttemptId),
    /// The account by which the offer's computer is paired still holds.
    Allowed(Box<Offer>),
    /// It does not, or that cannot be known.
    Barred(Box<Offer>, Problem),
    /// This offer's large body has been fetched.
    Fetched(Box<Offer>),
    /// Another connection would work, and is wanted. The text says why, for the log.
    Relink(&'static str),
    Stopped,
}

/// An error ends the link.
pub(super) type TaskResult = Result<TaskEvent, LinkError>;

/// Dropping this ends every task.
#[derive(Default)]
pub(super) struct Tasks(JoinSet<TaskResult>);

impl Tasks {
    pub(super) fn spawn(&mut self, task: impl Future<Output = TaskResult> + Send + 'static) {
        self.0.spawn(task.in_current_span());
    }

    /// Returns `None` if no task is left.
    pub(super) async fn next(&mut self) -> Option<TaskResult> {
        match self.0.join_next().await? {
            Ok(result) => Some(result),
            Err(error) => {
                tracing::error!("one of the link's tasks failed: {error}");
                Some(Ok(TaskEvent::Done))
            }
        }
    }
}

/// Ends once the owner has stopped the node, and what that cancelled has been reported or has had
/// its time.
pub(super) async fn until_stopped(mut activity: watch::Receiver<Activity>) -> TaskResult {
    while activity
        .wait_for(|now| now.mode == Mode::Stopped)
        .await
        .is_ok()
    {
        let drained =
            activity.wait_for(|now| now.mode != Mode::Stopped || now.running + now.held == 0);
        // However the wait ends, the mode alone decides what follows.
        let _ = timeout(STOP_GRACE, drained).await;
        if activity.borrow().mode == Mode::Stopped {
            return Ok(TaskEvent::Stopped);
        }
    }
    Ok(TaskEvent::Done)
}

pub(super) async fn until_sign_in_changes(mut changes: watch::Receiver<()>) -> TaskResult {
    Ok(match changes.changed().await {
        Ok(()) => TaskEvent::Relink("the owner has signed in or out"),
        Err(_) => TaskEvent::Done,
    })
}

pub(super) async fn renew_tickets(tickets: Tickets, outgoing: Outgoing) -> TaskResult {
    let mut wait = TICKET_RENEWAL;
    loop {
        sleep(wait).await;
        wait = match tickets.fetch().await {
            Ok(ticket) => {
                outgoing.send(Frame::Ticket(ticket));
                TICKET_RENEWAL
            }
            Err(LinkError::Lost(problem)) => {
                debug!(code = problem.code, "the ticket was not renewed");
                HEARTBEAT
            }
            Err(refused) => return Err(refused),
        };
    }
}

/// Ends once `quic_works` says so at a moment when nothing is running.
pub(super) async fn until_quic_works<F: Future<Output = bool>>(
    quic_works: impl Fn() -> F,
    activity: watch::Receiver<Activity>,
) -> TaskResult {
    loop {
        sleep(QUIC_RETRY).await;
        if quic_works().await && activity.borrow().running == 0 {
            return Ok(TaskEvent::Relink("QUIC works again"));
        }
    }
}

/// Ends once an attempt asks for proof that a new link can be opened.
pub(super) async fn until_proof_is_wanted(mut proofs: watch::Receiver<LinkProofs>) -> TaskResult {
    Ok(match proofs.wait_for(LinkProofs::is_outstanding).await {
        Ok(_) => TaskEvent::Relink("an attempt needs proof that a new link can be opened"),
        Err(_) => TaskEvent::Done,
    })
}

/// The old link is kept until a new connection works, since it may be the only way to report an
/// undo.
pub(super) async fn until_proof_is_possible(
    dialer: Dialer,
    proofs: watch::Receiver<LinkProofs>,
) -> TaskResult {
    let relink = until_proof_is_wanted(proofs).await?;
    loop {
        if let Ok(connection) = dialer.connect().await {
            connection.close().await;
            return Ok(relink);
        }
        sleep(PROOF_RETRY).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn activity(mode: Mode, running: usize) -> Activity {
        Activity {
            mode,
            running,
            held: 0,
        }
    }

    /// How long `task` takes, if the activity changes to `then` after `delay`. `None` means that it
    /// does not end.
    async fn time<F: Future<Output = TaskResult>>(
        task: impl FnOnce(watch::Receiver<Activity>) -> F,
        first: Activity,
        delay: Duration,
        then: Activity,
    ) -> Option<Duration> {
        let started = Instant::now();
        let (sender, receiver) = watch::channel(first);
        let changing = async {
            sleep(delay).await;
            sender.send_replace(then);
            sleep(3600 * SECOND).await;
        };
        tokio::select! {
            _ = task(receiver) => Some(started.elapsed()),
            () = changing => None,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stop_drops_the_link_when_all_is_reported_or_the_grace_ends_unless_it_is_lifted() {
        let stopping = activity(Mode::Stopped, 1);
        for (then, expected) in [
            (activity(Mode::Stopped, 0), Some(SECOND)),
            (stopping, Some(STOP_GRACE)),
            (activity(Mode::Active, 1), None),
        ] {
            assert_eq!(time(until_stopped, stopping, SECOND, then).await, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_link_moves_back_to_quic_only_if_that_works_and_the_node_is_idle() {
        let busy = activity(Mode::Active, 1);
        let idle = activity(Mode::Active, 0);
        for (works, expected) in [(true, Some(2 * QUIC_RETRY)), (false, None)] {
            let task = |activity| until_quic_works(move || async move { works }, activity);
            assert_eq!(time(task, busy, QUIC_RETRY + SECOND, idle).await, expected);
        }
    }
}
