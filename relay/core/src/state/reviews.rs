//! Decisions on jobs, and the second person whom a policy wants for some of them.

use data_encoding::HEXLOWER;
use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode, ids,
    ids::{JobId, NodeId},
    limits::APPROVAL_LIFETIME,
    time::{millis, rough},
    v1::{
        Approval, Decision, Job, Outcome, PermissionClass, Problem, Report, Review, Rollout,
        decision::Verdict, rollout::Stage,
    },
};

use super::{Core, jobs::no_such_job};
use crate::{
    access::{JobAuthorization, OpenJob, Rights},
    dispatch::StepId,
    operator::{CallSubject, Operator},
};

impl JobAuthorization {
    /// Whether its submitter has agreed to the job and asked for a second person. Until then it is
    /// theirs alone.
    ///
    /// `--yes` comes before the preview, so it covers a protected change only together with
    /// `--allow-protected`.
    pub fn is_agreed(&self, rollout: Option<&Rollout>) -> bool {
        let is_requested = self.review.as_ref().is_some_and(|review| review.requested);
        let is_protected = rollout.is_some_and(|rollout| rollout.protected);
        is_requested
            && (!is_protected
                || self
                    .needs
                    .contains(&Permission::of(PermissionClass::Protected)))
    }
}

impl Core {
    /// Returns `None` if no policy covers the work on any of these nodes.
    pub(super) fn review_for<'a>(
        &self,
        authorization: &JobAuthorization,
        nodes: impl Iterator<Item = &'a NodeId> + Clone,
    ) -> Option<Review> {
        let verifying = [Permission::of(PermissionClass::PageAct)];
        let devices = authorization
            .verifiers
            .iter()
            .filter_map(|id| self.record(id));
        let on_nodes = self
            .access
            .policies_on(nodes.filter_map(|id| self.record(id)), &authorization.needs);
        let mut policies: Vec<String> = on_nodes
            .chain(self.access.policies_on(devices, &verifying))
            .cloned()
            .collect();
        policies.sort();
        policies.dedup();
        (!policies.is_empty()).then(|| self.review_by(authorization, policies))
    }

    pub(super) fn review_by(
        &self,
        authorization: &JobAuthorization,
        policies: Vec<String>,
    ) -> Review {
        let lapses_unix_ms = self.now_ms + millis(APPROVAL_LIFETIME);
        Review {
            policies,
            digest: authorization.digest.clone(),
            lapses_unix_ms,
            ..Review::default()
        }
    }

    /// Whether the operator could have submitted all of the job. Its own person and admins may stop
    /// it even so.
    pub(super) fn check_control(
        &self,
        by: &Operator,
        id: &JobId,
        to_stop: bool,
    ) -> Result<(), Problem> {
        let Some(job) = self.open_jobs.get(id) else {
            return Ok(());
        };
        by.note_subject(CallSubject::Job(id.to_owned()));
        let rights = self.rights(by.principal())?;
        if let Some(model) = &by.principal().model
            && (!by.principal().acts_for(&job.authorization.principal)
                || job.authorization.is_denied_to(model))
        {
            return Err(no_such_job(id));
        }
        if job.nodes.keys().all(|node| self.may_do(&rights, job, node))
            || to_stop && (rights.is_admin() || job.authorization.principal == *by.principal())
        {
            return Ok(());
        }
        if !job
            .nodes
            .keys()
            .any(|node| self.sees_work(by.principal(), &rights, &job.authorization, node))
        {
            return Err(no_such_job(id));
        }
        let why = "the job has nodes or classes that your roles do not allow; ask somebody who \
                   could have submitted it";
        Err(Problem::new(ErrorCode::NotAllowed, why))
    }

    /// Says in advance what a decision would be refused for, so that a screen need not offer it.
    pub fn mark_beyond_roles(&self, rights: &Rights<'_>, shown: &mut Job) {
        let Some(job) = self.open_jobs.get(shown.id.as_str()) else {
            return;
        };
        shown.beyond_roles = !job.nodes.keys().all(|node| self.may_do(rights, job, node));
        shown.protected_beyond_roles = shown
            .rollout
            .as_ref()
            .is_some_and(|rollout| rollout.protected)
            && !self.allows_protected(rights, job);
    }

    fn allows_protected(&self, rights: &Rights<'_>, job: &OpenJob) -> bool {
        let need = Permission::of(PermissionClass::Protected);
        job.nodes
            .keys()
            .filter_map(|id| self.record(id))
            .all(|node| rights.allows(node, &need))
    }

    /// Returns false if there is no such job under way that could take the decision.
    pub(super) fn decide(&mut self, by: &Operator, decision: &Decision) -> Result<bool, Problem> {
        self.lapse_reviews();
        let id = &JobId::from(decision.job.as_str());
        let verdict = decision.verdict();
        self.check_control(by, id, matches!(verdict, Verdict::Deny | Verdict::Pause))?;
        let Some(job) = self.open_jobs.get(id) else {
            return Ok(false);
        };
        if !decision.digest.is_empty() && decision.digest != job.authorization.digest {
            return Err(Problem::invalid(
                "that is not the digest of this job; `drover job` shows it",
            ));
        }
        let is_change = self.rollouts.state(id).is_some();
        let is_held = job.authorization.open_review().is_some();
        let whole_job = StepId::whole_job(id);
        match verdict {
            Verdict::Approve | Verdict::Request
                if is_change || job.authorization.review.is_some() =>
            {
                return self.approve(by, decision).map(|()| true);
            }
            _ if is_change => {
                self.rollouts
                    .decide(by.name(), decision, &mut self.dispatcher)?;
            }
            Verdict::Deny if is_held => {
                let denied = Report::because(
                    Outcome::Skipped,
                    ErrorCode::Denied,
                    format!("{} denied the job", by.name()),
                );
                self.dispatcher.withdraw(&whole_job, &denied);
            }
            Verdict::Pause | Verdict::Resume if is_held => {
                return Err(Problem::new(
                    ErrorCode::Pending,
                    "it awaits `drover approve` or `drover deny`",
                ));
            }
            Verdict::Pause | Verdict::Resume
                if self
                    .dispatcher
                    .set_paused(&whole_job, verdict == Verdict::Pause) => {}
            _ => return Ok(false),
        }
        let action = match verdict {
            Verdict::Deny => "deny",
            Verdict::Pause => "pause",
            _ => "resume",
        };
        self.audit(by.name(), action, id, String::new());
        Ok(true)
    }

    fn approve(&mut self, by: &Operator, decision: &Decision) -> Result<(), Problem> {
        let id = &JobId::from(decision.job.as_str());
        let approval = Decision {
            verdict: Verdict::Approve.into(),
            ..decision.clone()
        };
        let rollout = self.rollouts.state(id);
        let job = self.open_jobs.get(id).ok_or_else(|| no_such_job(id))?;
        let awaits = rollout.map_or(job.authorization.open_review().is_some(), |rollout| {
            rollout.stage() == Stage::Pending
        });
        let protected = rollout.is_some_and(|rollout| rollout.protected);
        if awaits && rollout.is_some_and(|rollout| rollout.round != decision.round) {
            return Err(crate::rollout::other_round());
        }
        if awaits
            && !job.authorization.is_agreed(rollout)
            && !by.principal().acts_for(&job.authorization.principal)
        {
            return Err(not_agreed(id, job));
        }
        if !awaits || protected && !decision.allow_protected {
            // The change says why not; or it was approved before, and the sender has not heard.
            return self
                .rollouts
                .decide(by.name(), &approval, &mut self.dispatcher)
                .map(drop);
        }
        let mut authorization = job.authorization.clone();
        if protected {
            self.add_protected(by, job, &mut authorization)?;
        }
        let wanted = self.review_for(&authorization, job.nodes.keys());
        if let Some(review) = wanted
            .clone()
            .filter(|_| by.principal().person == authorization.principal.person)
        {
            return self.ask_second_person(by, decision, authorization, review);
        }
        if decision.verdict() == Verdict::Request
            && by.principal().person != authorization.principal.person
        {
            return Err(Problem::invalid(
                "only its submitter asks for a job's approval",
            ));
        }
        authorization.review = authorization.review.or(wanted);
        // The policies that asked for a second person have gone, and none has approved. If one
        // comes back, the job must not pass for reviewed.
        if by.principal().person == authorization.principal.person
            && let Some(review) = &mut authorization.review
        {
            review.policies.clear();
        }
        self.record_approval(by, id, &approval, authorization)
    }

    /// Lets the job go ahead, now that the approval has been found to count.
    fn record_approval(
        &mut self,
        by: &Operator,
        id: &JobId,
        approval: &Decision,
        mut authorization: JobAuthorization,
    ) -> Result<(), Problem> {
        if let Some(review) = &mut authorization.review {
            review.approver = by.name().to_owned();
        }
        authorization.approvals.push(Approval {
            approver: by.name().to_owned(),
            unix_ms: self.now_ms,
            round: approval.round,
        });
        if !self
            .rollouts
            .decide(by.name(), approval, &mut self.dispatcher)?
        {
            self.dispatcher.set_paused(&StepId::whole_job(id), false);
        }
        self.audit(
            by.name(),
            "approve",
            id,
            format!("digest {}", authorization.digest),
        );
        self.save_authorization(id, authorization);
        Ok(())
    }

    /// Only its preview can show that a change contains this class.
    fn add_protected(
        &self,
        by: &Operator,
        job: &OpenJob,
        authorization: &mut JobAuthorization,
    ) -> Result<(), Problem> {
        let need = Permission::of(PermissionClass::Protected);
        for (principal, name) in [
            (by.principal(), by.name()),
            (&authorization.principal, &job.operator),
        ] {
            if !self.allows_protected(&self.rights(principal)?, job) {
                let why = format!(
                    "the change is protected, and the roles of {name} do not allow `protected` on \
                     its nodes"
                );
                return Err(Problem::new(ErrorCode::NotAllowed, why));
            }
        }
        if !authorization.needs.contains(&need) {
            authorization.needs.push(need);
        }
        Ok(())
    }

    /// The submitter's own approval only asks for another's.
    fn ask_second_person(
        &mut self,
        by: &Operator,
        decision: &Decision,
        authorization: JobAuthorization,
        wanted: Review,
    ) -> Result<(), Problem> {
        let id = &JobId::from(decision.job.as_str());
        let policies = wanted.policies.join(", ");
        let is_new = !authorization
            .review
            .as_ref()
            .is_some_and(|review| review.requested);
        let review = Review {
            requested: true,
            policies: wanted.policies.clone(),
            ..authorization.review.clone().unwrap_or(wanted)
        };
        self.save_authorization(
            id,
            JobAuthorization {
                review: Some(review),
                ..authorization
            },
        );
        if is_new {
            self.audit(
                by.name(),
                "request_approval",
                id,
                format!("under {policies}"),
            );
        }
        if decision.verdict() == Verdict::Request {
            return Ok(());
        }
        let why = format!(
            "the policy {policies} wants a second person, and you and your tokens count as one; \
             ask somebody else to run `drover approve {id}`"
        );
        Err(Problem::new(ErrorCode::NotAllowed, why))
    }

    /// Late nodes have previews that neither the submitter nor the second person has seen.
    pub(super) fn reopen_review(&mut self, id: &JobId, rollout: &Rollout) {
        let Some(job) = self
            .open_jobs
            .get_mut(id)
            .filter(|_| rollout.round > 0 && rollout.stage() == Stage::Pending)
        else {
            return;
        };
        let Some(review) = job
            .authorization
            .review
            .clone()
            .filter(|review| !review.is_open())
        else {
            return;
        };
        job.announcing = false;
        let digest = HEXLOWER.encode(&ids::sha256(
            format!("{} {}", review.digest, rollout.round).as_bytes(),
        ));
        let review = Review {
            requested: false,
            approver: String::new(),
            digest: digest.clone(),
            ..review
        };
        let authorization = JobAuthorization {
            review: Some(review),
            digest,
            announced: false,
            ..job.authorization.clone()
        };
        self.save_authorization(id, authorization);
    }

    pub(super) fn save_authorization(&mut self, id: &JobId, authorization: JobAuthorization) {
        self.effects
            .writes
            .authorizations
            .insert(id.to_owned(), authorization.clone());
        if let Some(job) = self.open_jobs.get_mut(id) {
            job.authorization = authorization;
        }
    }

    /// A change lapses by its own rule.
    pub(super) fn lapse_reviews(&mut self) {
        let is_late = |job: &OpenJob| {
            job.authorization
                .open_review()
                .is_some_and(|review| review.lapses_unix_ms <= self.now_ms)
        };
        for (id, _) in self.open_jobs.iter().filter(|(_, job)| is_late(job)) {
            let why = format!(
                "nobody approved the job within {}; submit it again",
                rough(APPROVAL_LIFETIME)
            );
            let lapsed = Report::because(Outcome::Skipped, ErrorCode::Lapsed, why);
            self.dispatcher.withdraw(&StepId::whole_job(id), &lapsed);
        }
        self.settle();
    }
}

/// Why nobody else can approve a job yet.
fn not_agreed(id: &JobId, job: &OpenJob) -> Problem {
    let why = if job.authorization.principal.model.is_some() {
        "a model is no first person; whoever it works for must approve the job first".to_owned()
    } else {
        format!(
            "{} has only previewed the change, and must first agree to it with `drover approve \
             {id}`",
            job.operator
        )
    };
    Problem::new(ErrorCode::NotAllowed, why)
}
