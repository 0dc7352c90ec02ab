//! A job as it comes to the core, and as its operator sees it afterwards.

use std::{collections::BTreeMap, sync::Arc};

use drover_ops::{access::Permission, change::Change, operations::Call};
use drover_proto::{
    ids::{Id, JobId, NodeId},
    limits::{MAX_DURATION, MAX_SESSION_BYTES},
    time::{millis, rough},
    v1::{Job, Outcome, Problem, SubmitRequest},
};

use crate::{access::JobAuthorization, operator::Operator, selection::Selection};

/// All that the core needs to start a job. Whatever comes from history has been looked up already.
pub struct Submission<'a> {
    pub by: &'a Operator,
    pub request: &'a SubmitRequest,
    /// The request's body, as [`check_request`] decoded it.
    pub call: &'a Call,
    /// What the job needs on each of its nodes.
    pub needs: &'a [Permission],
    pub nodes: &'a Selection,
    /// A change has its steps, and the devices that may verify it.
    pub change: Option<(&'a Change, &'a Selection)>,
}

/// What an operator sees of a job: its part on the nodes where they could have done the same.
pub struct JobView {
    pub id: JobId,
    pub job: Job,
    pub authorization: JobAuthorization,
    /// The outcome of each node that they see. It is never empty.
    pub nodes: Arc<BTreeMap<NodeId, Outcome>>,
    pub is_whole: bool,
    /// The job that has since taken this one back, for each node where one has.
    pub undone_by: BTreeMap<NodeId, JobId>,
}

/// Checks all of a request that needs no state, and decodes its body. That is slow for a large one.
pub fn check_request(request: &SubmitRequest) -> Result<(Call, Option<Change>), Problem> {
    if !Id::Job.fits(&request.job) {
        return Err(Problem::invalid(
            "a job's id is `j_` and 12 random characters of Crockford's base 32, in lower case",
        ));
    }
    if request.wait_online_ms > millis(MAX_DURATION)
        || request.pace.is_some_and(|pace| pace.batch_percent > 100)
    {
        return Err(Problem::invalid(format!(
            "a job can wait at most {}, and a batch be at most 100%",
            rough(MAX_DURATION)
        )));
    }
    if request
        .secrets
        .iter()
        .map(|(name, value)| name.len() + value.len())
        .sum::<usize>()
        > MAX_SESSION_BYTES
    {
        return Err(Problem::invalid(format!(
            "a job's cookie values may have {} KiB in all; split it",
            MAX_SESSION_BYTES >> 10
        )));
    }
    let call = Call::decode(&request.body)?;
    if request.consent.is_some_and(|consent| consent.dry_run) && !call.is_change() {
        return Err(Problem::invalid(
            "only a change has a preview; nothing was run",
        ));
    }
    let change = call.is_change().then(|| Change::parse(&call)).transpose()?;
    Ok((call, change))
}

impl Submission<'_> {
    /// The part of the job's description that does not depend on its nodes.
    pub(crate) fn describe(&self, now_ms: u64) -> Job {
        Job {
            id: self.request.job.clone(),
            operator: self.by.name().to_owned(),
            selector: self.request.selector.clone(),
            summary: self.call.summary(),
            created_unix_ms: now_ms,
            ..Job::default()
        }
    }
}
