//! What is decided about an attempt at the moment that it leaves for its node.

use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    v1::{Intent, Kind, Offer, Outcome, PermissionClass, Report, relay_frame::Frame},
};

use super::Core;
use crate::{
    access::{JobAuthorization, OpenJob},
    dispatch::StepId,
};

impl Core {
    /// Completes the offer and sends it. Returns false if the attempt was ended as refused instead.
    pub(super) fn send_offer(&mut self, node: &NodeId, mut offer: Offer) -> bool {
        let attempt = offer
            .attempt
            .as_ref()
            .map(StepId::from)
            .expect("the dispatcher names the attempt in every offer");
        if let Some(refusal) = self.refusal_of(node, &attempt.job, &offer) {
            self.dispatcher.finished(node, attempt, refusal);
            return false;
        }
        if let Some(job) = self.open_jobs.get(&attempt.job) {
            add_authorization(&mut offer, &job.authorization, node);
        }
        self.end_lease_that_ran_out(node);
        if let Some(node_context) = &mut offer.node_context {
            self.fill_secrets(node, &attempt.job, node_context);
            self.bar_stand_in(&attempt.job, node_context);
        }
        self.send(node, Frame::Offer(offer));
        true
    }

    /// The outcome of an offer that must not leave.
    fn refusal_of(&self, node: &NodeId, id: &JobId, offer: &Offer) -> Option<Report> {
        let job = self.open_jobs.get(id)?;
        // Taking a change back is never held up.
        let is_undo = offer
            .node_context
            .as_ref()
            .is_some_and(|context| context.intent() == Intent::Undo);
        if !is_undo && let Some(refusal) = self.refusal_for_old_agent(node, job) {
            return Some(refusal);
        }
        if !is_undo && job.is_damaged {
            tracing::error!(
                "{id} is damaged in the database, so it is not sent; check the relay's disk"
            );
            let why = "the job is damaged in the relay's database, so it is not sent any more; \
                       check the relay's disk, and whether it ran before that";
            return Some(Report::uncertain("unknown", ErrorCode::JobDamaged, why));
        }
        // The first release stored no sandbox, and without one the job would run in the device's
        // own tabs.
        if job.authorization.sandboxed && job.authorization.sandbox.is_none() {
            let why = "the relay was upgraded while this was open, and cannot send it again; \
                       check whether it ran";
            return Some(Report::uncertain("unknown", ErrorCode::RelayUpgraded, why));
        }
        None
    }

    /// It is asked now, and not when the job is submitted, because a node can come back with
    /// another agent meanwhile.
    fn refusal_for_old_agent(&self, node: &NodeId, job: &OpenJob) -> Option<Report> {
        // A device that verifies a change is not one of the job's nodes.
        if !job.nodes.contains_key(node) {
            return None;
        }
        // An agent of revision 0 would run a lease's job in the device's own profile.
        let needed = job
            .authorization
            .revision
            .max(job.authorization.leases.contains_key(node.as_str()).into());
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

/// Tells the node what the job may read, and in which tabs it is to run.
fn add_authorization(offer: &mut Offer, authorization: &JobAuthorization, node: &NodeId) {
    if reads_private(authorization) {
        offer.node_context.get_or_insert_default().may_read_private = true;
    }
    if authorization.sandboxed {
        offer
            .node_context
            .get_or_insert_default()
            .sandbox
            .clone_from(&authorization.sandbox);
    }
    if let Some(lease) = authorization.leases.get(node.as_str()) {
        offer
            .node_context
            .get_or_insert_default()
            .lease
            .clone_from(lease);
    }
}
