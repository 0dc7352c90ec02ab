//! Jobs that are under way: their results, who sees them, and their end.

use std::time::Duration;

use bytes::Bytes;
use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode,
    ids::{Id, JobId, NodeId},
    time::millis,
    v1::{PermissionClass, Problem},
};

use super::Core;
use crate::{
    access::{JobAuthorization, OpenJob, Rights},
    dispatch::{AttemptRow, StepId},
    operator::Operator,
    principal::Principal,
};

/// This is far longer than a connection can hold a submission back without being found dead.
const WITHDRAWN_FOR: Duration = Duration::from_secs(600);

impl Core {
    pub fn open_job(&self, id: &JobId) -> Option<&OpenJob> {
        self.open_jobs.get(id)
    }

    pub fn has_open_jobs(&self) -> bool {
        !self.open_jobs.is_empty()
    }

    /// Whether the relay is shutting down, and takes no further job.
    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// The body of an attempt that this node has been sent, and has not answered.
    pub fn sent_body(&self, node: &NodeId, step: &StepId) -> Option<Bytes> {
        self.dispatcher.body(node, step)
    }

    /// Of a node that has been forgotten, nothing is known but that it was the fleet's.
    pub fn sees_work(
        &self,
        principal: &Principal,
        rights: &Rights<'_>,
        authorization: &JobAuthorization,
        node: &NodeId,
    ) -> bool {
        match self.registry.last_record(node) {
            // A person's output may be of what a model would have to ask for.
            _ if principal.model.is_some() && !principal.acts_for(&authorization.principal) => {
                false
            }
            _ if principal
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
            None => rights.is_admin() || principal.acts_for(&authorization.principal),
        }
    }

    pub(super) fn save_attempt(&mut self, mut saved: Box<AttemptRow>) {
        self.remove_secrets(&mut saved);
        if saved.id.step == 0 {
            self.note_outcome(&saved);
        }
        let key = (saved.id.clone(), saved.attempt.node.clone());
        self.effects.writes.attempts.insert(key, saved);
    }

    /// Keeps the job's own record in step with a node's result.
    fn note_outcome(&mut self, saved: &AttemptRow) {
        let id = &saved.id.job;
        let job = self.open_jobs.get_mut(id);
        if saved.late || job.is_none() {
            self.effects.writes.revised.insert(id.clone());
        }
        if let Some((_, outcome)) = job.and_then(|job| job.nodes.get_mut(&saved.attempt.node)) {
            *outcome = saved.report.outcome();
        }
        if saved.late {
            let detail = format!("uncertain became {}", saved.report.outcome().name());
            self.audit(&saved.attempt.node, "late_result", id, detail);
        }
    }

    /// A job that its submitter is joined to stays open while its node may yet return to it.
    pub(super) fn job_finished(&mut self, id: &JobId) {
        let Some(job) = self.open_jobs.get(id) else {
            return;
        };
        let operator = job.operator.clone();
        let stays_open = job.authorization.interactive;
        self.audit(&operator, "job_end", id, job.tally());
        if !stays_open {
            self.open_jobs.remove(id);
        }
    }

    pub(super) fn cancel(
        &mut self,
        by: &Operator,
        id: &JobId,
        sees_whole_job: bool,
    ) -> Result<bool, Problem> {
        self.check_control(by, id, true)?;
        let may_cancel = self.open_jobs.contains_key(id) || sees_whole_job;
        let was_open = self.rollouts.abort(id, &mut self.dispatcher)
            || may_cancel && self.dispatcher.cancel(&StepId::whole_job(id));
        if was_open {
            self.audit(by.name(), "cancel", id, String::new());
        } else if Id::Job.fits(id) {
            self.withdrawn.retain(|_, until_ms| *until_ms > self.now_ms);
            self.withdrawn
                .insert(id.clone(), self.now_ms + millis(WITHDRAWN_FOR));
        }
        Ok(was_open)
    }

    pub(super) fn cancel_by_relay(&mut self, id: &JobId, why: &str) {
        if self.dispatcher.cancel(&StepId::whole_job(id)) {
            self.audit("relay", "cancel", id, why.to_owned());
        }
    }

    pub(super) fn cancel_everything(&mut self) {
        self.is_closing = true;
        let jobs: Vec<JobId> = self.open_jobs.keys().cloned().collect();
        for id in jobs {
            if self.rollouts.abort(&id, &mut self.dispatcher)
                || self.dispatcher.cancel(&StepId::whole_job(&id))
            {
                self.audit("relay", "cancel", &id, "the relay's time is up".to_owned());
            }
        }
    }
}

pub fn no_such_job(id: &str) -> Problem {
    Problem::new(
        ErrorCode::NoMatch,
        format!("there is no job `{id:.40}`, or history has let it go; `drover jobs` lists them"),
    )
}
