//! Holds all that is under way to the rights as they are now.
//!
//! Whatever could narrow anybody's rights sets [`Guard::is_due`], and the check follows under the
//! same lock. So no attempt is ever sent on a right that has gone.

use std::{collections::BTreeMap, sync::Weak, time::Duration};

use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode,
    ids::Id,
    time::millis,
    v1::{AttemptId, Outcome, PermissionClass, Problem, Report},
};

use super::State;
use crate::{
    access::{JobAuthorization, OpenJob, Rights, Who},
    gate::{Operator, Tether},
    registry::{Lease, Record},
};

/// Far longer than a call takes from its token's check to its tether.
const ENDED_SIGN_INS_KEPT: Duration = Duration::from_secs(900);
/// For each operator, so that one who is refused everything cannot fill the disk.
const MAX_REFUSALS_A_MINUTE: u32 = 60;
const MAX_OPEN_JOBS: usize = 1000;
const MAX_OPEN_ATTEMPTS: usize = 250_000;

#[derive(Default)]
pub(crate) struct Guard {
    pub is_due: bool,
    /// No further job is taken.
    pub is_closing: bool,
    pub tethers: Vec<Weak<Tether>>,
    /// With the time at which each ended.
    pub ended_sign_ins: BTreeMap<String, u64>,
    /// By operator, in the present minute.
    refusals: BTreeMap<String, u32>,
    ticked_ms: u64,
}

impl Guard {
    /// Tokens may have expired while the relay was down.
    pub(super) fn new() -> Self {
        Self {
            is_due: true,
            ..Self::default()
        }
    }

    pub(super) fn cut_all(&self, why: &Problem) {
        self.tethers
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|tether| tether.cut(why.clone()));
    }
}

impl State {
    pub(crate) fn tick_guard(&mut self) {
        let (now_ms, since_ms) = (
            self.now_ms,
            std::mem::replace(&mut self.guard.ticked_ms, self.now_ms),
        );
        self.guard
            .tethers
            .retain(|tether| tether.strong_count() > 0);
        self.guard
            .ended_sign_ins
            .retain(|_, at_ms| now_ms < *at_ms + millis(ENDED_SIGN_INS_KEPT));
        self.expire_tokens(since_ms);
        self.lapse_reviews();
        let is_open = |job: &String| {
            self.dispatcher.is_open(&AttemptId {
                job: job.clone(),
                step: 0,
            })
        };
        self.open_jobs
            .retain(|id, job| !job.authorization.interactive || is_open(id));
        if now_ms / 60_000 != since_ms / 60_000 {
            for (actor, count) in std::mem::take(&mut self.guard.refusals) {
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
    }

    pub(crate) fn audit_refusal(&mut self, of: &Operator, detail: &str) {
        let count = self.guard.refusals.entry(of.name().to_owned()).or_default();
        *count += 1;
        if *count <= MAX_REFUSALS_A_MINUTE {
            self.record_refusal(of, detail.to_owned());
        }
    }

    pub(super) fn enforce(&mut self) {
        self.enforce_on_invites();
        self.enforce_on_leases();
        self.guard
            .tethers
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|tether| tether.pull(self));
        for member in self.registry.members() {
            if let (Some(link), Err(why)) = (
                &member.link,
                self.check_owner(member.record.owner.as_ref().map(|it| &*it.id)),
            ) {
                link.outbox.close(why.into());
            }
        }
        for id in self.open_jobs.keys().cloned().collect::<Vec<_>>() {
            self.enforce_on(&id);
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
            None => self.guard.ended_sign_ins.contains_key(credential),
        }
    }

    /// So that one person's runaway script cannot fill the relay's memory. Their tokens count with
    /// them.
    pub(crate) fn check_room(&self, who: &Who, nodes: usize) -> Result<(), Problem> {
        let own = self
            .open_jobs
            .values()
            .filter(|job| job.authorization.who.person == who.person);
        let (jobs, attempts) = own.fold((0, nodes), |(jobs, attempts), job| {
            (jobs + 1, attempts + job.nodes.len())
        });
        let why = || {
            format!(
                "you have {jobs} unfinished jobs, and one person may have {MAX_OPEN_JOBS}, on \
                 {MAX_OPEN_ATTEMPTS} nodes in all; wait for some, or cancel them"
            )
        };
        let has_room = jobs == 0 || jobs < MAX_OPEN_JOBS && attempts <= MAX_OPEN_ATTEMPTS;
        has_room
            .then_some(())
            .ok_or_else(|| Problem::new(ErrorCode::TooManyJobs, why()))
    }

    pub(crate) fn cancel_everything(&mut self) {
        self.guard.is_closing = true;
        for id in self.open_jobs.keys().cloned().collect::<Vec<_>>() {
            if self.rollouts.abort(&id, &mut self.dispatcher)
                || self.dispatcher.cancel(&AttemptId {
                    job: id.clone(),
                    step: 0,
                })
            {
                self.audit("relay", "cancel", &id, "the relay's time is up".to_owned());
            }
        }
    }

    /// A signed-in node may be linked only while its person has a role.
    pub(super) fn check_owner(&self, owner: Option<&str>) -> Result<(), Problem> {
        owner
            .filter(|id| Id::Person.fits(id))
            .map_or(Ok(()), |id| self.rights(&Who::person(id)).map(drop))
    }

    /// What has been sent runs on, unless its submitter is joined to it. An undo is never held
    /// back.
    fn enforce_on(&mut self, id: &str) {
        let Some(job) = self.open_jobs.get(id) else {
            return;
        };
        let rights = self.rights(&job.authorization.who).ok();
        let is_barred = |node: &&String| {
            !rights
                .as_ref()
                .is_some_and(|rights| self.may_do(rights, job, node))
        };
        let is_cut = job.authorization.interactive
            && job
                .nodes_with(|it| matches!(it, Outcome::Running | Outcome::Uncertain))
                .any(|node| is_barred(&node));
        let lost = Problem::new(
            ErrorCode::NotAllowed,
            format!("{} lost the right to this before it was sent", job.operator),
        );
        let new_policy = Problem::new(
            ErrorCode::NeedsApproval,
            "a new policy wants a second person for this; submit it again",
        );
        let is_unchecked = job
            .authorization
            .review
            .as_ref()
            .is_none_or(|it| it.policies.is_empty() && !it.is_open())
            && self
                .rollouts
                .state(id)
                .is_none_or(|it| !it.approver.is_empty());
        let verdict = |node: &String| match is_barred(&node) {
            true => Some((node.clone(), lost.clone())),
            false => (is_unchecked
                && self
                    .review_for(&job.authorization, [node].into_iter())
                    .is_some())
            .then(|| (node.clone(), new_policy.clone())),
        };
        let barred: Vec<(String, Problem)> = job
            .nodes_with(|it| it == Outcome::Waiting)
            .filter_map(verdict)
            .collect();
        let whole_job = AttemptId {
            job: id.to_owned(),
            step: 0,
        };
        if let Some((_, why)) = barred.first() {
            self.audit("relay", "withdraw", id, why.message.clone());
            self.rollouts.halt(id, why.clone(), &mut self.dispatcher);
            let reports = barred
                .into_iter()
                .map(|(node, why)| (node, Report::with_problem(Outcome::Undelivered, why)));
            self.dispatcher.withdraw_from(&whole_job, reports);
        }
        if is_cut && self.dispatcher.cancel(&whole_job) {
            self.audit(
                "relay",
                "cancel",
                id,
                "its operator has lost the right to it".to_owned(),
            );
        }
    }

    /// Whether the rights cover the job on this node, and on the devices that verify it.
    pub(super) fn may_do(&self, rights: &Rights<'_>, job: &OpenJob, node: &str) -> bool {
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

    /// Of a node that has been forgotten, nothing is known but that it was the fleet's.
    pub(crate) fn sees_work(
        &self,
        who: &Who,
        rights: &Rights<'_>,
        authorization: &JobAuthorization,
        node: &str,
    ) -> bool {
        match self.registry.last_record(node) {
            // A person's output may be of what a model would have to ask for.
            _ if who.model.is_some() && !who.acts_for(&authorization.who) => false,
            _ if who
                .model
                .as_ref()
                .is_some_and(|model| authorization.is_denied_to(model)) =>
            {
                false
            }
            // A look that the first release stored does not name this class, but may have read
            // anything.
            Some(record)
                if authorization.is_private_look()
                    && !rights.allows(record, &Permission::of(PermissionClass::LookPrivate)) =>
            {
                false
            }
            Some(record) => rights.allows_all(record, &authorization.needs),
            None => rights.is_admin() || who.acts_for(&authorization.who),
        }
    }

    /// One that its submitter is joined to stays open while its node may yet return to it.
    pub(super) fn job_finished(&mut self, id: &str) {
        let Some(job) = self.open_jobs.get(id) else {
            return;
        };
        let (operator, tally, stays) = (
            job.operator.clone(),
            job.tally(),
            job.authorization.interactive,
        );
        self.audit(&operator, "job_end", id, tally);
        if !stays {
            self.open_jobs.remove(id);
        }
    }

    pub(crate) fn record(&self, id: &str) -> Option<&Record> {
        self.registry.get(id).map(|member| &member.record)
    }
}
