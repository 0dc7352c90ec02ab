//! What is decided about an attempt at the moment that it leaves for its node.

use drover_proto::{
    ErrorCode,
    v1::{AttemptId, Intent, Kind, Offer, Outcome, PermissionClass, Report, relay_frame::Frame},
};

use super::State;
use crate::access::JobAuthorization;

impl State {
    /// Completes the offer and sends it. Returns false if the attempt was ended as refused instead.
    pub(super) fn send_offer(&mut self, node: &str, mut offer: Offer) -> bool {
        let attempt = offer.attempt.clone().unwrap_or_default();
        // Taking a change back is never held up.
        let is_undo = offer
            .node_context
            .as_ref()
            .is_some_and(|node_context| node_context.intent() == Intent::Undo);
        if !is_undo && let Some(refusal) = self.refusal_for_old_agent(node, &attempt) {
            self.dispatcher.finished(node, attempt, refusal);
            return false;
        }
        if !is_undo
            && self
                .open_jobs
                .get(&attempt.job)
                .is_some_and(|job| job.is_damaged)
        {
            tracing::error!(
                "{} is damaged in the database, so it is not sent; check the relay's disk",
                attempt.job
            );
            let why = "the job is damaged in the relay's database, so it is not sent any more; \
                       check the relay's disk, and whether it ran before that";
            self.dispatcher.finished(
                node,
                attempt,
                Report::uncertain("unknown", ErrorCode::JobDamaged, why),
            );
            return false;
        }
        if self
            .open_jobs
            .get(&attempt.job)
            .is_some_and(|job| reads_private(&job.authorization))
        {
            offer.node_context.get_or_insert_default().may_read_private = true;
        }
        // An order that was read back after a restart has lost its sandbox, and would run in the
        // device's own tabs.
        if let Some(job) = self
            .open_jobs
            .get(&attempt.job)
            .filter(|job| job.authorization.sandboxed)
        {
            let Some(sandbox) = job.authorization.sandbox.clone() else {
                let why = "the relay was upgraded while this was open, and cannot send it again; \
                           check whether it ran";
                self.dispatcher.finished(
                    node,
                    attempt,
                    Report::uncertain("unknown", ErrorCode::RelayUpgraded, why),
                );
                return false;
            };
            offer.node_context.get_or_insert_default().sandbox = Some(sandbox);
        }
        if let Some(lease) = self
            .open_jobs
            .get(&attempt.job)
            .and_then(|job| job.authorization.leases.get(node))
        {
            offer
                .node_context
                .get_or_insert_default()
                .lease
                .clone_from(lease);
        }
        self.end_lease_that_ran_out(node);
        if let Some(node_context) = &mut offer.node_context {
            self.fill_secrets(node, &attempt.job, node_context);
        }
        self.send(node, Frame::Offer(offer));
        true
    }

    /// It is asked now, and not when the job is submitted, because a node can come back with
    /// another agent meanwhile.
    fn refusal_for_old_agent(&self, node: &str, attempt: &AttemptId) -> Option<Report> {
        // A device that verifies a change is not one of the job's nodes.
        let job = self
            .open_jobs
            .get(&attempt.job)
            .filter(|job| job.nodes.contains_key(node))?;
        // An agent of revision 0 would run a lease's job in the device's own profile.
        let needed = job
            .authorization
            .revision
            .max(job.authorization.leases.contains_key(node).into());
        let record = self.record(node)?;
        // A Kelpie app drives its pages itself, so no newer Drover would do the job more safely.
        if record.facts.revision >= needed || record.is_kelpie_app() {
            return None;
        }
        let remedy = match record.kind {
            Kind::Device => {
                "`drover upgrade` is for servers, so run `drover update` on its machine and start \
                 it again"
            }
            _ => "upgrade it with `drover upgrade SEL`",
        };
        let why = format!("its agent is too old to do this safely, so it was not sent; {remedy}");
        Some(Report::because(
            Outcome::Refused,
            ErrorCode::AgentTooOld,
            why,
        ))
    }
}

fn reads_private(authorization: &JobAuthorization) -> bool {
    !authorization.public_only
        && authorization.needs.iter().any(|need| {
            matches!(
                need.class(),
                PermissionClass::LookPrivate | PermissionClass::Change
            )
        })
}
