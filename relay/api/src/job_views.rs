//! What an operator sees of a job: its part on the nodes where they could have done the same.

use std::{collections::BTreeMap, sync::Arc};

use drover_core::{
    CallCondition, CallSubject, Core, JobView, Selection, access::JobAuthorization, mask_job,
    no_such_job,
};
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    v1::{Job, JobList, Kind, ListJobsRequest, Problem},
};
use drover_store::unreadable;

use crate::{auth::Authenticated, services::Api};

const MAX_LISTED_JOBS: u32 = 500;
/// How many jobs one listing looks through for those that the operator may see.
const MAX_SEARCHED_JOBS: u32 = 10_000;

impl Api {
    /// A job that is wholly out of sight is answered like one that does not exist.
    pub(crate) async fn job_view(
        &self,
        operator: &Authenticated,
        id: &JobId,
    ) -> Result<JobView, Problem> {
        operator.note_subject(CallSubject::Job(id.to_owned()));
        let (job, authorization) = self
            .store
            .job(id)
            .await
            .map_err(unreadable)?
            .ok_or_else(|| no_such_job(id))?;
        self.narrow(operator, job, authorization)
            .await?
            .ok_or_else(|| no_such_job(id))
    }

    async fn narrow(
        &self,
        operator: &Authenticated,
        mut job: Job,
        authorization: JobAuthorization,
    ) -> Result<Option<JobView>, Problem> {
        let id = JobId::from(job.id.as_str());
        let mut nodes = self.store.outcomes(&id).await.map_err(unreadable)?;
        let seen = self.state.read(|core| {
            let rights = core.rights(operator.principal())?;
            nodes.retain(|node, _| {
                core.sees_work(operator.principal(), &rights, &authorization, node)
            });
            core.mark_beyond_roles(&rights, &mut job);
            Ok(())
        });
        seen.flatten()?;
        if let Some(review) = job.review.as_mut().filter(|review| review.is_open()) {
            review.requested = authorization.is_agreed(job.rollout.as_ref());
        }
        let is_whole = nodes.len() == job.nodes as usize;
        if !is_whole {
            job.nodes = nodes.len() as u32;
            job.selector = "(in part)".to_owned();
        }
        let mut undone_by = self.undone_by(&job).await?;
        undone_by.retain(|node, _| nodes.contains_key(node));
        job.undone_by = count_nodes(&undone_by);
        Ok((!nodes.is_empty()).then(|| JobView {
            id,
            job,
            authorization,
            nodes: Arc::new(nodes),
            is_whole,
            undone_by,
        }))
    }

    async fn undone_by(&self, job: &Job) -> Result<BTreeMap<NodeId, JobId>, Problem> {
        if job.rollout.is_none() {
            return Ok(BTreeMap::new());
        }
        self.store
            .undone_by(&job.id.as_str().into())
            .await
            .map_err(unreadable)
    }

    /// Ends the call when any of what it shows goes out of sight.
    pub(crate) fn while_seen(
        &self,
        operator: &Authenticated,
        view: &JobView,
    ) -> Result<(), Problem> {
        let condition = CallCondition::SeesJob {
            authorization: Box::new(view.authorization.clone()),
            nodes: view.nodes.clone(),
        };
        operator.while_allowed(&self.state, condition)
    }

    pub(crate) async fn visible_jobs(
        &self,
        operator: &Authenticated,
        request: ListJobsRequest,
    ) -> Result<JobList, Problem> {
        if !(1..=MAX_LISTED_JOBS).contains(&request.limit) {
            return Err(Problem::invalid(format!(
                "ask for 1 to {MAX_LISTED_JOBS} jobs"
            )));
        }
        let mut list = JobList::default();
        let mut searched = 0;
        let mut last = None;
        let masker = self.state.read(Core::job_masker)?;
        while searched < MAX_SEARCHED_JOBS {
            let size = if searched == 0 {
                request.limit
            } else {
                MAX_LISTED_JOBS
            };
            let page = self
                .store
                .jobs(&request, last.as_ref(), size)
                .await
                .map_err(unreadable)?;
            let is_last = page.len() < size as usize;
            searched += size;
            last = page.last().map(|(job, _)| job.clone());
            for (mut job, authorization) in page {
                let is_theirs_to_approve = operator.principal().acts_for(&authorization.principal)
                    || authorization.is_agreed(job.rollout.as_ref());
                if request.pending && !is_theirs_to_approve {
                    continue;
                }
                mask_job(&masker, &mut job);
                list.jobs.extend(
                    self.listed(operator, job, authorization, &request.node)
                        .await?,
                );
                if list.jobs.len() == request.limit as usize {
                    return Ok(list);
                }
            }
            if is_last {
                return Ok(list);
            }
        }
        list.warnings.push(format!(
            "only the newest {MAX_SEARCHED_JOBS} jobs were searched for those that you may see"
        ));
        Ok(list)
    }

    /// Returns the job with the outcomes that the operator sees, if `node` is empty or among those.
    async fn listed(
        &self,
        operator: &Authenticated,
        job: Job,
        authorization: JobAuthorization,
        node: &str,
    ) -> Result<Option<Job>, Problem> {
        if operator.is_admin() && authorization.fleet_only && !job.outcomes.is_empty() {
            return Ok(Some(Job {
                undone_by: count_nodes(&self.undone_by(&job).await?),
                ..job
            }));
        }
        let view = self
            .narrow(
                operator,
                Job {
                    outcomes: BTreeMap::new(),
                    ..job
                },
                authorization,
            )
            .await?;
        let Some(JobView { mut job, nodes, .. }) = view else {
            return Ok(None);
        };
        if !node.is_empty() && !nodes.contains_key(node) {
            return Ok(None);
        }
        for outcome in nodes.values() {
            *job.outcomes.entry(outcome.name().to_owned()).or_default() += 1;
        }
        Ok(Some(job))
    }

    /// `kind` is the kind of node that the operation suits.
    pub(crate) async fn choose(
        &self,
        operator: &Authenticated,
        selector: &str,
        kind: Option<Kind>,
    ) -> Result<Selection, Problem> {
        let mut selection = Selection::new(operator.principal(), selector, kind)?;
        operator.note_subject(CallSubject::Nodes(selector.to_owned(), kind));
        if let Some(job) = selection.earlier_job() {
            selection.earlier = self.job_view(operator, &job).await?.nodes;
        }
        Ok(selection)
    }

    /// The job's authorization, if the operator may be joined to its live bytes on that node. If
    /// so, the call lasts only while that holds. What takes input belongs to its submitter alone.
    pub(crate) async fn may_attach(
        &self,
        operator: &Authenticated,
        job: &JobId,
        node: &NodeId,
    ) -> Result<JobAuthorization, Problem> {
        operator.note_subject(CallSubject::Job(job.to_owned()));
        let open = self.state.read(|core| {
            let open = core
                .open_job(job)
                .filter(|open| open.nodes.contains_key(node));
            open.map(|open| open.authorization.clone())
        })?;
        let authorization = match open {
            Some(authorization) => authorization,
            None => self.job_view(operator, job).await?.authorization,
        };
        let principal = operator.principal();
        let is_seen = self.state.read(|core| {
            let rights = core.rights(principal)?;
            Ok::<_, Problem>(core.sees_work(principal, &rights, &authorization, node))
        })??;
        if !is_seen {
            return Err(no_such_job(job));
        }
        if authorization.interactive && !principal.acts_for(&authorization.principal) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "only whoever started it can be joined to this job",
            ));
        }
        let condition = CallCondition::SeesAttempt {
            authorization: Box::new(authorization.clone()),
            node: node.clone(),
        };
        operator.while_allowed(&self.state, condition)?;
        Ok(authorization)
    }

    /// Fails unless the operator may see the job's recording. If they may, the call lasts only
    /// while that holds.
    pub(crate) async fn may_replay(
        &self,
        operator: &Authenticated,
        job: &JobId,
    ) -> Result<(), Problem> {
        let view = self.job_view(operator, job).await?;
        if !operator.is_admin() && !operator.principal().acts_for(&view.authorization.principal) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "only an admin can replay somebody else's shell",
            ));
        }
        self.while_seen(operator, &view)
    }
}

fn count_nodes(undone_by: &BTreeMap<NodeId, JobId>) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for undo in undone_by.values() {
        *counts.entry(undo.to_string()).or_default() += 1;
    }
    counts
}
