//! Tells the person and the model what others have changed since the last turn, and what has
//! drifted.

use std::time::Duration;

use drover_mcp::{
    JobRequest,
    answer::{is_pending, text_of},
};
use drover_ops::{
    operations::{Call, Params, look::DRIFT},
    selector::fold_names,
};
use drover_proto::{
    ids::Id,
    time::{millis, unix_ms},
    v1::{
        ChatEntry, Kind, ListJobsRequest, ModelLimits, Node, Outcome, PermissionClass, Problem,
        chat_entry, chat_settings::Access,
    },
};
use drover_render::{board::outcome, looks};
use tokio::time::timeout;

use super::{Turn, job::submit};
use crate::{cards::shorten, rules};

/// Drift is looked for once in each such period of the clock that has a message in it.
const DRIFT_PERIOD: Duration = Duration::from_secs(60);
const DRIFT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPORTED_JOBS: u32 = 20;

impl Turn {
    /// The turn can do without either report, so a failure here is only logged.
    pub(super) async fn catch_up(&self, nodes: &[Node]) {
        if self.live.settings().access() == Access::None {
            return;
        }
        let previous_ms = self.live.read(time_of_previous_message);
        if let Some(since_ms) = previous_ms
            && let Err(problem) = self.report_changes(nodes, since_ms).await
        {
            tracing::debug!(code = %problem.code, "cannot list what others have changed");
        }
        let has_servers = nodes.iter().any(|node| node.kind() == Kind::Server);
        if has_servers
            && is_drift_check_due(previous_ms, unix_ms())
            && let Err(problem) = self.report_drift().await
        {
            tracing::debug!(code = %problem.code, "cannot look for drift");
        }
    }

    async fn report_changes(&self, nodes: &[Node], since_unix_ms: u64) -> Result<(), Problem> {
        let request = ListJobsRequest {
            limit: MAX_REPORTED_JOBS,
            since_unix_ms,
            without_looks: true,
            ..Default::default()
        };
        let jobs = self
            .operator_api()
            .rpc()
            .list_jobs(request)
            .await?
            .into_inner()
            .jobs;
        for job in jobs.iter().rev() {
            let is_own = self.live.has_action(|action| action.job == job.id);
            let is_approved_change = job
                .rollout
                .as_ref()
                .is_some_and(|rollout| !rollout.approver.is_empty());
            if is_own || !is_approved_change {
                continue;
            }
            let board = self.operator_api().snapshot(&job.id).await?;
            let changed = board
                .unsorted()
                .filter(|result| outcome(result) == Outcome::Succeeded)
                .filter(|result| nodes.iter().any(|node| node.id == result.node_id));
            let names = fold_names(changed.map(|result| result.node.as_str()));
            if !names.is_empty() {
                self.live.notify_both(format!(
                    "Meanwhile {} changed {names:.400}: {}",
                    job.operator, job.summary
                ));
            }
        }
        Ok(())
    }

    /// This look is the relay's own doing and not the model's, so nobody is asked.
    async fn report_drift(&self) -> Result<(), Problem> {
        let limits = ModelLimits {
            unasked: vec![PermissionClass::Look.into()],
            ..rules::model_limits(&self.live.head())
        };
        let api = self.host.model_api(&self.actor, limits);
        let id = Id::Job.generate();
        let job_request = JobRequest::new("all", Call::new(DRIFT.name, Params::new())?);
        let mut job = submit(&api, &id, &job_request).await?;
        // However the wait ends, the nodes that have answered by then are reported.
        let _ = timeout(DRIFT_TIMEOUT, job.until(is_pending)).await;
        if !job.board.closed {
            api.cancel(&id).await?;
        }

        let mut drifted = job.board.results();
        drifted.retain(|result| {
            looks::value(result.report.as_ref())["drift"]
                .as_array()
                .is_some_and(|items| !items.is_empty())
        });
        if drifted.is_empty() {
            return Ok(());
        }
        let differences = self.masks()?.apply(&text_of(&job.board, &drifted));
        let text = format!(
            "Some nodes differ from how changes left them:\n{}",
            shorten(differences, self.max_result_bytes() / 2)
        );
        if !self.live.read(|entries| has_notice(entries, &text)) {
            self.live.notify_both(text);
        }
        Ok(())
    }
}

/// The last message is the one that this turn answers.
fn time_of_previous_message(entries: &[ChatEntry]) -> Option<u64> {
    let mut messages = entries
        .iter()
        .rev()
        .filter(|entry| matches!(entry.kind, Some(chat_entry::Kind::Message(_))));
    Some(messages.nth(1)?.at_unix_ms)
}

fn is_drift_check_due(previous_message_ms: Option<u64>, now_ms: u64) -> bool {
    let period = millis(DRIFT_PERIOD);
    previous_message_ms.is_none_or(|previous_ms| previous_ms / period != now_ms / period)
}

fn has_notice(entries: &[ChatEntry], text: &str) -> bool {
    entries.iter().any(|entry| match &entry.kind {
        Some(chat_entry::Kind::Notice(notice)) => notice.text == text,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn somebody_who_writes_all_the_time_still_gets_a_drift_check_each_minute() {
        let mut previous_ms = None;
        let mut checks = Vec::new();
        for seconds in (0..180).step_by(10) {
            if is_drift_check_due(previous_ms, seconds * 1000) {
                checks.push(seconds);
            }
            previous_ms = Some(seconds * 1000);
        }
        assert_eq!(checks, [0, 60, 120]);
    }
}
