//! Streams a job's results to whoever watches it.

use std::{collections::BTreeMap, sync::Arc};

use drover_core::{Core, JobView, mask_report};
use drover_proto::{
    ErrorCode,
    ids::{JobId, NodeId},
    v1::{
        Empty, JobEvent, NodeResult, Outcome, Problem, Results, Rollout, job_event::Event,
        rollout::Stage,
    },
};
use drover_store::{Mailbox, Page, SharedState, Store, unreadable};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tonic::{Status, codegen::BoxStream};

use crate::{model_sessions::is_on_servers, services::Api};

/// A watcher is only a cursor into the store, read as fast as its caller takes events.
/// A slow one therefore holds nothing up, and a new one can carry on where another stopped.
struct Watcher {
    state: SharedState,
    store: Store,
    job: JobId,
    is_on_servers: bool,
    is_raw: bool,
    /// The nodes whose results its caller may see.
    nodes: Arc<BTreeMap<NodeId, Outcome>>,
    /// The job that has since taken the change back, by node id.
    undone_by: BTreeMap<NodeId, JobId>,
    changes: watch::Receiver<()>,
    after: u64,
    /// Whatever the store holds now is all that will be shown.
    finished: bool,
    caught_up: bool,
    /// The state of a change as it was last shown.
    shown: Option<Rollout>,
    /// A newer state, which is to follow the results that led to it.
    due: Option<Rollout>,
    /// Only the job's submitter has one.
    mailbox: Option<Mailbox>,
}

pub(crate) fn events(
    api: &Api,
    view: JobView,
    changes: watch::Receiver<()>,
    after: u64,
    snapshot: bool,
    mailbox: Option<Mailbox>,
) -> BoxStream<JobEvent> {
    let JobView {
        id,
        mut job,
        authorization,
        nodes,
        undone_by,
        ..
    } = view;
    let finished = snapshot || job.finished_unix_ms.is_some();
    // No real state is like this one, so the first that is read is shown.
    let shown = job.rollout.as_ref().map(|_| Rollout::default());
    let watcher = Watcher {
        state: api.state.clone(),
        store: api.store.clone(),
        job: id,
        is_on_servers: is_on_servers(&job),
        is_raw: authorization.interactive,
        nodes,
        undone_by,
        changes,
        after,
        finished,
        caught_up: false,
        shown,
        due: None,
        mailbox,
    };
    // A caller that carries on has the body already.
    job.body.take_if(|_| after > 0);
    let results = stream::try_unfold(watcher, async |mut watcher| {
        Ok::<_, Status>(watcher.next().await?.map(|event| (event, watcher)))
    });
    let all = stream::iter([Ok(Event::Job(job))])
        .chain(results)
        .chain(stream::iter([Ok(Event::End(Empty {}))]));
    Box::pin(all.map(|event| event.map(|event| JobEvent { event: Some(event) })))
}

impl Watcher {
    /// Leaves the results that the caller may see, and makes each what the caller is to be shown.
    fn prepare_for_caller(&self, results: &mut Vec<NodeResult>) -> Result<(), Problem> {
        results.retain(|result| self.nodes.contains_key(result.node_id.as_str()));
        // A value may have become a secret since the result was stored.
        let masker = if self.is_on_servers && !results.is_empty() {
            Some(self.state.read(Core::masker)?)
        } else {
            None
        };
        for result in results {
            if let Some(undo) = self.undone_by.get(result.node_id.as_str()) {
                result.undone_by = undo.to_string();
            }
            if let Some(masker) = &masker
                && let Some(report) = &mut result.report
            {
                mask_report(Some(masker), report, self.is_raw);
            }
            if let Some(mailbox) = &self.mailbox {
                mailbox.complete(result);
            }
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Event>, Problem> {
        loop {
            if self.caught_up
                && let Some(rollout) = self.due.take()
            {
                self.shown = Some(rollout.clone());
                return Ok(Some(Event::Rollout(rollout)));
            }
            if self.caught_up && self.finished {
                return Ok(None);
            }
            if self.caught_up {
                self.changes
                    .changed()
                    .await
                    .map_err(|_| Problem::new(ErrorCode::Unreachable, "the relay is stopping"))?;
            }
            self.changes.mark_unchanged();
            // Read first, so that it is never ahead of the results.
            let rollout = if self.shown.is_some() {
                self.store.rollout(&self.job).await.map_err(unreadable)?
            } else {
                None
            };
            let Page {
                mut results,
                more,
                finished,
            } = self
                .store
                .page(&self.job, self.after)
                .await
                .map_err(unreadable)?;
            let finished = rollout
                .as_ref()
                .map_or(finished, |rollout| rollout.stage() == Stage::Done);
            self.due = rollout.filter(|rollout| Some(rollout) != self.shown.as_ref());
            self.caught_up = !more;
            self.finished = self.finished || finished;
            self.after = results.last().map_or(self.after, |last| last.sequence);
            self.prepare_for_caller(&mut results)?;
            if !results.is_empty() {
                return Ok(Some(Event::Results(Results { results })));
            }
        }
    }
}
