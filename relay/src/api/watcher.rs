//! Streams a job's results to whoever watches it.

use std::{collections::BTreeMap, sync::Arc};

use drover_ops::operations::browser;
use drover_proto::{
    ErrorCode,
    v1::{Empty, JobEvent, Outcome, Problem, Results, Rollout, job_event::Event, rollout::Stage},
};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tonic::{Status, codegen::BoxStream};

use super::{Api, sight::Sight};
use crate::{
    hub::{Hub, Mailbox, mask_report, unreadable},
    store::{Page, Store},
};

/// A watcher is only a cursor into the store, read as fast as its caller takes events.
/// A slow one therefore holds nothing up, and a new one can carry on where another stopped.
struct Watcher {
    hub: Hub,
    store: Store,
    job: String,
    is_on_servers: bool,
    is_raw: bool,
    /// The nodes whose results its caller may see.
    nodes: Arc<BTreeMap<String, Outcome>>,
    /// The job that has since taken the change back, by node id.
    undone_by: BTreeMap<String, String>,
    changes: watch::Receiver<()>,
    after: u64,
    /// Whatever the store holds now is all that will be shown.
    finished: bool,
    caught_up: bool,
    /// Of a change: its state as last shown,
    shown: Option<Rollout>,
    /// and one that is to follow the results which led to it.
    due: Option<Rollout>,
    /// Only the job's submitter has one.
    mailbox: Option<Mailbox>,
}

pub(super) fn events(
    api: &Api,
    Sight {
        mut job,
        authorization,
        nodes,
        undone_by,
        ..
    }: Sight,
    changes: watch::Receiver<()>,
    after: u64,
    snapshot: bool,
    mailbox: Option<Mailbox>,
) -> BoxStream<JobEvent> {
    let finished = snapshot || job.finished_unix_ms.is_some();
    // No real state is like this one, so the first that is read is shown.
    let shown = job.rollout.as_ref().map(|_| Rollout::default());
    let watcher = Watcher {
        hub: api.hub.clone(),
        store: api.store.clone(),
        job: job.id.clone(),
        is_on_servers: job
            .body
            .as_ref()
            .is_none_or(|body| browser::find(&body.operation).is_none()),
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
            (self.caught_up, self.finished) = (!more, self.finished || finished);
            self.after = results.last().map_or(self.after, |last| last.sequence);
            results.retain(|result| self.nodes.contains_key(&result.node_id));
            for result in &mut results {
                result.undone_by = self
                    .undone_by
                    .get(&result.node_id)
                    .cloned()
                    .unwrap_or_default();
            }
            // A value may have become a secret since the result was stored.
            if self.is_on_servers && !results.is_empty() {
                let masker = self.hub.masker()?;
                for report in results
                    .iter_mut()
                    .filter_map(|result| result.report.as_mut())
                {
                    mask_report(Some(&masker), report, self.is_raw);
                }
            }
            self.mailbox.iter().for_each(|mailbox| {
                results
                    .iter_mut()
                    .for_each(|result| mailbox.complete(result))
            });
            if !results.is_empty() {
                return Ok(Some(Event::Results(Results { results })));
            }
        }
    }
}
