//! Holds all that is under way to the rights as they are now.
//!
//! Whatever could narrow anybody's rights sets [`Enforcement::is_due`], and the check follows
//! within the same command. So no attempt is ever sent on a right that has gone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode,
    ids::{Id, JobId, NodeId},
    time::millis,
    v1::{Outcome, PermissionClass, Problem, Report},
};

use super::Core;
use crate::{
    access::{JobAuthorization, OpenJob, Rights},
    dispatch::StepId,
    effects::{CallId, CloseReason, LinkEvent},
    fleet::Lease,
    operator::Operator,
    principal::Principal,
};

/// This is far longer than a call takes from its token's check to being watched.
const ENDED_SIGN_INS_KEPT: Duration = Duration::from_secs(900);
/// The limit is for each operator, so that one who is refused everything cannot fill the disk.
const MAX_REFUSALS_A_MINUTE: u32 = 60;

#[derive(Default)]
pub(super) struct Enforcement {
    /// Somebody's rights may have narrowed since the last check.
    pub is_due: bool,
    calls: BTreeMap<CallId, WatchedCall>,
    /// The time at which each recent sign-in ended.
    pub ended_sign_ins: BTreeMap<String, u64>,
    /// How often each operator has been refused in the present minute.
    refusals: BTreeMap<String, u32>,
    ticked_ms: u64,
    /// No token that was valid at the last check ends before this time.
    pub(super) next_token_end_ms: u64,
}

struct WatchedCall {
    principal: Principal,
    sign_in: String,
    condition: CallCondition,
}

/// What must stay true for a call to go on, besides that its caller is signed in and has a role.
pub enum CallCondition {
    HasRole,
    IsAdmin,
    ReadsAudit,
    /// The caller sees the job's work on every one of these nodes.
    SeesJob {
        authorization: Box<JobAuthorization>,
        nodes: Arc<BTreeMap<NodeId, Outcome>>,
    },
    /// The caller sees the job's work on this node.
    SeesAttempt {
        authorization: Box<JobAuthorization>,
        node: NodeId,
    },
}

impl Enforcement {
    /// Tokens may have expired while the relay was down.
    pub(super) fn new() -> Self {
        Self {
            is_due: true,
            ..Self::default()
        }
    }
}

impl Core {
    pub(super) fn tick_enforcement(&mut self, forget_tokens_before_ms: u64) {
        let now_ms = self.now_ms;
        let since_ms = std::mem::replace(&mut self.enforcement.ticked_ms, now_ms);
        self.enforcement
            .ended_sign_ins
            .retain(|_, at_ms| now_ms < *at_ms + millis(ENDED_SIGN_INS_KEPT));
        self.find_next_token_end();
        self.forget_old_tokens(forget_tokens_before_ms);
        self.lapse_reviews();
        self.open_jobs.retain(|id, job| {
            !job.authorization.interactive || self.dispatcher.is_open(&StepId::whole_job(id))
        });
        if now_ms / 60_000 != since_ms / 60_000 {
            self.audit_uncounted_refusals();
        }
    }

    fn audit_uncounted_refusals(&mut self) {
        for (actor, count) in std::mem::take(&mut self.enforcement.refusals) {
            if let Some(more @ 1..) = count.checked_sub(MAX_REFUSALS_A_MINUTE) {
                self.audit(
                    &actor,
                    "refused",
                    "",
                    format!("{more} more calls in this minute"),
                );
            }
        }
    }

    pub(super) fn watch_call(
        &mut self,
        id: CallId,
        by: &Operator,
        condition: CallCondition,
    ) -> Result<(), Problem> {
        // A call that reads several jobs is held to the condition of the first.
        if let Some(call) = self.enforcement.calls.get(&id) {
            return self.check_call(call);
        }
        let call = WatchedCall {
            principal: by.principal().clone(),
            sign_in: by.sign_in().to_owned(),
            condition,
        };
        self.check_call(&call)?;
        self.enforcement.calls.insert(id, call);
        Ok(())
    }

    pub(super) fn forget_calls(&mut self, calls: Vec<CallId>, private_results: Vec<JobId>) {
        for id in calls {
            self.enforcement.calls.remove(&id);
        }
        for job in private_results {
            self.transient.awaited.remove(&job);
        }
    }

    fn check_call(&self, call: &WatchedCall) -> Result<(), Problem> {
        if self.enforcement.ended_sign_ins.contains_key(&call.sign_in) {
            return Err(Problem::new(
                ErrorCode::NotSignedIn,
                "this sign-in has ended; sign in again with `drover login`",
            ));
        }
        let rights = self.rights(&call.principal)?;
        let holds = match &call.condition {
            CallCondition::HasRole => true,
            CallCondition::IsAdmin => rights.is_admin(),
            CallCondition::ReadsAudit => rights.reads_audit(),
            CallCondition::SeesJob {
                authorization,
                nodes,
            } => nodes
                .keys()
                .all(|node| self.sees_work(&call.principal, &rights, authorization, node)),
            CallCondition::SeesAttempt {
                authorization,
                node,
            } => self.sees_work(&call.principal, &rights, authorization, node),
        };
        if !holds {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "your rights to this have been taken away; ask an admin",
            ));
        }
        Ok(())
    }

    pub(super) fn audit_refusal(&mut self, of: &Operator, detail: &str) {
        let count = self
            .enforcement
            .refusals
            .entry(of.name().to_owned())
            .or_default();
        *count += 1;
        if *count <= MAX_REFUSALS_A_MINUTE {
            self.record_refusal(of, detail.to_owned());
        }
    }

    pub(super) fn enforce(&mut self) {
        self.enforce_on_invites();
        self.enforce_on_leases();
        self.enforce_on_calls();
        self.enforce_on_links();
        let jobs: Vec<JobId> = self.open_jobs.keys().cloned().collect();
        for id in jobs {
            self.enforce_on_job(&id);
        }
    }

    fn enforce_on_calls(&mut self) {
        for (id, call) in &self.enforcement.calls {
            if let Err(why) = self.check_call(call) {
                self.effects.ended_calls.push((*id, why));
            }
        }
    }

    fn enforce_on_links(&mut self) {
        for member in self.registry.members() {
            if let Some(owner) = &member.record.owner
                && let Some(link) = member.link_id()
                && let Err(why) = self.check_owner(Some(&owner.id))
            {
                self.effects
                    .link_events
                    .push(LinkEvent::Closed(link, CloseReason::OwnerRefused(why)));
            }
        }
    }

    /// Frees each device whose lease was taken with a token or a sign-in that has ended.
    fn enforce_on_leases(&mut self) {
        let mut orphaned = Vec::new();
        for member in self.registry.members() {
            // A model's lease names its credential among other words.
            if let Some(lease) = member.lease(self.now_ms)
                && lease
                    .sign_in
                    .split(' ')
                    .take(2)
                    .any(|credential| self.has_ended(credential))
            {
                orphaned.push((member.record.id.clone(), lease.holder.clone()));
            }
        }
        for (id, holder) in orphaned {
            self.audit(
                "relay",
                "release",
                &id,
                format!("the token or sign-in of {holder} has ended"),
            );
            self.set_lease(&id, Lease::default());
        }
    }

    /// `credential` is the id of a token or of a sign-in.
    fn has_ended(&self, credential: &str) -> bool {
        match self.access.tokens.get(credential) {
            Some(token) => token.revoked || token.expires_unix_ms <= self.now_ms,
            None => self.enforcement.ended_sign_ins.contains_key(credential),
        }
    }

    /// A signed-in node may be linked only while its person has a role.
    pub(super) fn check_owner(&self, owner: Option<&str>) -> Result<(), Problem> {
        if let Some(id) = owner
            && Id::Person.fits(id)
        {
            self.rights(&Principal::person(id))?;
        }
        Ok(())
    }

    /// What has been sent runs on, unless its submitter is joined to it. An undo is never held
    /// back.
    fn enforce_on_job(&mut self, id: &JobId) {
        let Some(job) = self.open_jobs.get(id) else {
            return;
        };
        // An operator who has no rights at all is barred from every node.
        let rights = self.rights(&job.authorization.principal).ok();
        let is_barred = |node: &NodeId| {
            !rights
                .as_ref()
                .is_some_and(|rights| self.may_do(rights, job, node))
        };
        let must_cancel = job.authorization.interactive
            && job
                .nodes_with(|outcome| matches!(outcome, Outcome::Running | Outcome::Uncertain))
                .any(is_barred);
        let is_unreviewed = self.runs_unreviewed(id, job);
        let mut withdrawn = Vec::new();
        for node in job.nodes_with(|outcome| outcome == Outcome::Waiting) {
            if is_barred(node) {
                let why = format!("{} lost the right to this before it was sent", job.operator);
                withdrawn.push((node.clone(), Problem::new(ErrorCode::NotAllowed, why)));
            } else if is_unreviewed
                && self
                    .review_for(&job.authorization, [node].into_iter())
                    .is_some()
            {
                let why = "a new policy wants a second person for this; submit it again";
                withdrawn.push((node.clone(), Problem::new(ErrorCode::NeedsApproval, why)));
            }
        }

        let whole_job = StepId::whole_job(id);
        if let Some((_, why)) = withdrawn.first() {
            self.audit("relay", "withdraw", id, why.message.clone());
            self.rollouts.halt(id, why.clone(), &mut self.dispatcher);
            let reports = withdrawn
                .into_iter()
                .map(|(node, why)| (node, Report::with_problem(Outcome::Undelivered, why)));
            self.dispatcher.withdraw_from(&whole_job, reports);
        }
        if must_cancel {
            self.cancel_by_relay(id, "its operator has lost the right to it");
        }
    }

    /// Whether the job is going ahead, and no policy's second person has seen it or is still to.
    fn runs_unreviewed(&self, id: &JobId, job: &OpenJob) -> bool {
        let review = job.authorization.review.as_ref();
        review.is_none_or(|review| review.policies.is_empty() && !review.is_open())
            && self
                .rollouts
                .state(id)
                .is_none_or(|rollout| !rollout.approver.is_empty())
    }

    /// Whether the rights cover the job on this node, and on the devices that verify it.
    pub(super) fn may_do(&self, rights: &Rights<'_>, job: &OpenJob, node: &NodeId) -> bool {
        let allows = |id: &str, needs: &[Permission]| {
            self.record(id)
                .is_none_or(|record| rights.allows_all(record, needs))
        };
        allows(node, &job.authorization.needs)
            && job
                .authorization
                .verifiers
                .iter()
                .all(|id| allows(id, &[Permission::of(PermissionClass::PageAct)]))
    }
}
