//! Takes a job from its submission to dispatch.

use std::{collections::BTreeMap, sync::Arc};

use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    v1::{Job, Kind, Outcome, Problem, Report, Rollout},
};

use super::{Core, authorise::AuthorisedJob};
use crate::{
    principal::Principal,
    selection::Selected,
    submission::{JobView, Submission},
};

/// Each takes one of the 100 streams of its reader's connection.
const MAX_FOLLOWED: usize = 64;

const MAX_OPEN_JOBS: usize = 1000;
const MAX_OPEN_ATTEMPTS: usize = 250_000;

impl Core {
    pub(super) fn submit(
        &mut self,
        submission: &Submission<'_>,
    ) -> Result<Option<JobView>, Problem> {
        let Submission {
            by,
            request,
            call,
            change,
            ..
        } = *submission;
        let id = JobId::from(request.job.as_str());
        self.check_accepts(&id)?;
        let Some((nodes, mut warnings)) = self.nodes_for(submission)? else {
            return Ok(None);
        };
        check_node_count(call, nodes.len())?;
        self.check_quota(by.principal(), nodes.len())?;
        let mut rollout = match change {
            Some((change, devices)) => {
                Some(self.plan_rollout(request, change, devices, &mut warnings)?)
            }
            None => None,
        };
        let verifiers = rollout
            .iter()
            .flat_map(|rollout| rollout.devices.keys().cloned())
            .collect();
        let authorised = self.authorise(&id, submission, &nodes, verifiers)?;
        let authorization = authorised.authorization().clone();
        if let Some(Rollout {
            consent: Some(consent),
            ..
        }) = &mut rollout
        {
            consent.approve &= authorization.review.is_none();
        }

        let job = Job {
            review: authorization.review.clone(),
            rollout: rollout.clone(),
            nodes: nodes.len() as u32,
            warnings,
            ..submission.describe(self.now_ms)
        };
        let ids: Vec<NodeId> = nodes.iter().map(|node| node.node_id().clone()).collect();
        let refusals = self.lease_refusals(&nodes, by);
        // A model holds its device even while the job waits for a person, so that its next call
        // goes to the same one.
        if authorization.sandboxed {
            self.lease_for_model(by, &ids);
        }
        if !request.secrets.is_empty() && change.is_none() {
            self.transient
                .by_job
                .insert(id.clone(), request.secrets.clone());
        }
        match change.zip(rollout) {
            Some(((change, _), rollout)) => self.start_rollout(authorised, change, rollout)?,
            None => self.start_job(authorised, refusals),
        }
        let nodes = ids.into_iter().map(|id| (id, Outcome::Waiting)).collect();
        Ok(Some(JobView {
            id,
            job,
            authorization,
            nodes: Arc::new(nodes),
            is_whole: true,
            undone_by: BTreeMap::new(),
        }))
    }

    fn check_accepts(&self, id: &JobId) -> Result<(), Problem> {
        if self.is_closing {
            return Err(Problem::new(
                ErrorCode::Closing,
                "the relay is shutting down, so nothing was started",
            ));
        }
        if self.withdrawn.contains_key(id) {
            return Err(Problem::new(
                ErrorCode::Cancelled,
                "the job was cancelled before it was accepted",
            ));
        }
        Ok(())
    }

    /// The job's nodes, and warnings. It is `None` if the job wants any one node and none is ready.
    fn nodes_for<'a>(
        &'a self,
        submission: &Submission<'a>,
    ) -> Result<Option<Selected<'a>>, Problem> {
        let Submission {
            by, request, call, ..
        } = *submission;
        if !request.any {
            return self.select(submission.nodes).map(Some);
        }
        let (matches, warnings) = self.select_allowed(submission.nodes, submission.needs)?;
        let leased = if by.principal().model.is_some() && call.operation.kind == Kind::Device {
            self.device_for_model(&matches, by)
        } else {
            self.own_lease(&matches, by)
        };
        let (serving, others): (Vec<_>, Vec<_>) = matches
            .into_iter()
            .partition(|view| view.member.record.serves(call.operation));
        // If none serves it, one is asked all the same, since its refusal says what to do instead.
        let candidates = if serving.is_empty() { others } else { serving };
        let node =
            leased.or_else(|| self.pick_ready(&candidates, call.operation.kind, call.mutates()));
        Ok(node.map(|node| (vec![node], warnings)))
    }

    /// One person's runaway script must not fill the relay's memory. Their tokens count with them.
    fn check_quota(&self, principal: &Principal, new_attempts: usize) -> Result<(), Problem> {
        let mut jobs = 0;
        let mut attempts = new_attempts;
        for job in self.open_jobs.values() {
            if job.authorization.principal.person == principal.person {
                jobs += 1;
                attempts += job.nodes.len();
            }
        }
        if jobs == 0 || jobs < MAX_OPEN_JOBS && attempts <= MAX_OPEN_ATTEMPTS {
            return Ok(());
        }
        let why = format!(
            "you have {jobs} unfinished jobs, and one person may have {MAX_OPEN_JOBS}, on \
     {MAX_OPEN_ATTEMPTS} nodes in all; wait for some, or cancel them"
        );
        Err(Problem::new(ErrorCode::TooManyJobs, why))
    }

    /// `refusals` are the outcomes of the nodes that are to be sent nothing.
    fn start_job(&mut self, authorised: AuthorisedJob, refusals: Vec<(NodeId, Report)>) {
        let (job, nodes) = self.open_job_record(authorised);
        self.dispatcher
            .submit_except(job.spec.clone(), nodes, refusals);
        self.effects.writes.jobs.push(job);
    }
}

fn check_node_count(call: &Call, count: usize) -> Result<(), Problem> {
    let why = if count > 1 && call.flag("raw") {
        format!("--raw serves one node, and {count} match; narrow the selector or add --any")
    } else if count > 1 && call.serves_one() {
        let operation = call.operation.name;
        format!("`{operation}` serves one node, and {count} match; name one")
    } else if count > MAX_FOLLOWED && call.flag("follow") {
        format!(
            "--follow serves at most {MAX_FOLLOWED} nodes, and {count} match; narrow the selector"
        )
    } else {
        return Ok(());
    };
    Err(Problem::invalid(why))
}
