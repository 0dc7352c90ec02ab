//! What an operator sees of a job: its part on the nodes where they could have done the same.

use std::{collections::BTreeMap, sync::Arc};

use drover_proto::{
    ErrorCode,
    v1::{Job, JobList, Kind, ListJobsRequest, Outcome, Problem},
};

use super::{Api, no_such_job};
use crate::{
    access::JobAuthorization,
    gate::{Concern, Operator},
    hub::{Choice, mask_job, unreadable},
};

const MAX_LISTED_JOBS: u32 = 500;
/// How many jobs one listing looks through for those that the operator may see.
const MAX_SEARCHED_JOBS: u32 = 10_000;

pub(super) struct Sight {
    pub job: Job,
    pub authorization: JobAuthorization,
    /// By id; never empty.
    pub nodes: Arc<BTreeMap<String, Outcome>>,
    pub is_whole: bool,
    /// The job that has since taken it back, by node id.
    pub undone_by: BTreeMap<String, String>,
}

impl Api {
    /// A job that is wholly out of sight is answered like one that does not exist.
    pub(super) async fn sight(&self, operator: &Operator, id: &str) -> Result<Sight, Problem> {
        operator.note_concern(Concern::Job(id.to_owned()));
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
        operator: &Operator,
        mut job: Job,
        authorization: JobAuthorization,
    ) -> Result<Option<Sight>, Problem> {
        let mut nodes = self.store.outcomes(&job.id).await.map_err(unreadable)?;
        let seen = self.hub.with(|state| {
            let rights = state.rights(operator.who())?;
            nodes.retain(|node, _| state.sees_work(operator.who(), &rights, &authorization, node));
            state.mark_beyond_roles(&rights, &mut job);
            Ok(())
        });
        seen.flatten()?;
        if let Some(review) = job.review.as_mut().filter(|review| review.is_open()) {
            review.requested = authorization.is_agreed(job.rollout.as_ref());
        }
        let is_whole = nodes.len() == job.nodes as usize;
        if !is_whole {
            (job.nodes, job.selector) = (nodes.len() as u32, "(in part)".to_owned());
        }
        let mut undone_by = self.undone_by(&job).await?;
        undone_by.retain(|node, _| nodes.contains_key(node));
        job.undone_by = count_nodes(&undone_by);
        Ok((!nodes.is_empty()).then(|| Sight {
            job,
            authorization,
            nodes: Arc::new(nodes),
            is_whole,
            undone_by,
        }))
    }

    async fn undone_by(&self, job: &Job) -> Result<BTreeMap<String, String>, Problem> {
        if job.rollout.is_none() {
            return Ok(BTreeMap::new());
        }
        self.store.undone_by(&job.id).await.map_err(unreadable)
    }

    /// Ends the call when any of what it shows goes out of sight.
    pub(super) fn while_seen(&self, operator: &Operator, sight: &Sight) -> Result<(), Problem> {
        let (who, authorization, nodes) = (
            operator.who().clone(),
            sight.authorization.clone(),
            sight.nodes.clone(),
        );
        let held = self.hub.with(|state| {
            operator.while_allowed(state, move |state, rights| {
                nodes
                    .keys()
                    .all(|node| state.sees_work(&who, rights, &authorization, node))
            })
        });
        held.flatten()
    }

    pub(super) async fn jobs_in_sight(
        &self,
        operator: &Operator,
        request: ListJobsRequest,
    ) -> Result<JobList, Problem> {
        if !(1..=MAX_LISTED_JOBS).contains(&request.limit) {
            return Err(Problem::invalid(format!(
                "ask for 1 to {MAX_LISTED_JOBS} jobs"
            )));
        }
        let (mut list, mut searched, mut last) = (JobList::default(), 0, None);
        let masker = self.hub.job_masker()?;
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
            (searched, last) = (searched + size, page.last().map(|(job, _)| job.clone()));
            for (mut job, authorization) in page {
                let is_theirs_to_approve = operator.who().acts_for(&authorization.who)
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

    /// With the outcomes that the operator sees, if `node` is empty or among those.
    async fn listed(
        &self,
        operator: &Operator,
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
        let sight = self
            .narrow(
                operator,
                Job {
                    outcomes: BTreeMap::new(),
                    ..job
                },
                authorization,
            )
            .await?;
        Ok(sight
            .filter(|sight| node.is_empty() || sight.nodes.contains_key(node))
            .map(|Sight { mut job, nodes, .. }| {
                nodes.values().for_each(|outcome| {
                    *job.outcomes.entry(outcome.name().to_owned()).or_default() += 1
                });
                job
            }))
    }

    /// `kind` is the kind of node that the operation suits.
    pub(super) async fn choose(
        &self,
        operator: &Operator,
        selector: &str,
        kind: Option<Kind>,
    ) -> Result<Choice, Problem> {
        let mut choice = Choice::new(operator.who(), selector, kind)?;
        operator.note_concern(Concern::Nodes(selector.to_owned(), kind));
        if let Some(job) = choice.earlier_job() {
            choice.earlier = self.sight(operator, job).await?.nodes;
        }
        Ok(choice)
    }

    /// The job's mandate, if the operator may be joined to its live bytes on that node. If so, the
    /// call lasts only while that holds. What takes input belongs to its submitter alone.
    pub(super) async fn may_attach(
        &self,
        operator: &Operator,
        job: &str,
        node: &str,
    ) -> Result<JobAuthorization, Problem> {
        operator.note_concern(Concern::Job(job.to_owned()));
        let (who, node) = (operator.who().clone(), node.to_owned());
        let open = |state: &mut crate::hub::State| {
            state
                .open_jobs
                .get(job)
                .filter(|job| job.nodes.contains_key(&node))
                .map(|job| job.authorization.clone())
        };
        let authorization = match self.hub.with(open)? {
            Some(authorization) => authorization,
            None => self.sight(operator, job).await?.authorization,
        };
        let held = self.hub.with(|state| {
            if !state.sees_work(&who, &state.rights(&who)?, &authorization, &node) {
                return Err(no_such_job(job));
            }
            if authorization.interactive && !who.acts_for(&authorization.who) {
                return Err(Problem::new(
                    ErrorCode::NotAllowed,
                    "only whoever started it can be joined to this job",
                ));
            }
            let authorization = authorization.clone();
            operator.while_allowed(state, move |state, rights| {
                state.sees_work(&who, rights, &authorization, &node)
            })
        });
        held.flatten().map(|()| authorization)
    }

    /// The job, if the operator may see its recording. If so, the call lasts only while that holds.
    pub(super) async fn may_replay(&self, operator: &Operator, job: &str) -> Result<Job, Problem> {
        let sight = self.sight(operator, job).await?;
        if !operator.is_admin() && !operator.who().acts_for(&sight.authorization.who) {
            return Err(Problem::new(
                ErrorCode::NotAllowed,
                "only an admin can replay somebody else's shell",
            ));
        }
        self.while_seen(operator, &sight).map(|()| sight.job)
    }
}

fn count_nodes(undone_by: &BTreeMap<String, String>) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for undo in undone_by.values() {
        *counts.entry(undo.clone()).or_default() += 1;
    }
    counts
}
