//! Whose jobs are running, and whose ran last, for the owner's controls.

use drover_ops::operations::Call;
use drover_proto::time::unix_ms;
use drover_runtime::Attempt;
use serde::Serialize;
use tokio::sync::watch;

#[derive(Default)]
pub struct Activity(watch::Sender<Jobs>);

#[derive(Default, Serialize)]
pub struct Jobs {
    running: Vec<JobSummary>,
    last: Option<JobSummary>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct JobSummary {
    who: String,
    what: &'static str,
    at_ms: u64,
}

/// The job is listed as running until this is dropped.
pub struct RunningJob<'a> {
    activity: &'a Activity,
    summary: JobSummary,
}

impl Activity {
    pub fn subscribe(&self) -> watch::Receiver<Jobs> {
        self.0.subscribe()
    }

    pub fn enter(&self, attempt: &Attempt, call: &Call) -> RunningJob<'_> {
        let who = match &attempt.node_context {
            Some(context) if !context.operator.is_empty() => context.operator.clone(),
            _ => "the relay".to_owned(),
        };
        let summary = JobSummary {
            who,
            what: call.operation.name,
            at_ms: unix_ms(),
        };
        self.0
            .send_modify(|jobs| jobs.running.push(summary.clone()));
        RunningJob {
            activity: self,
            summary,
        }
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        self.activity.0.send_modify(|jobs| {
            if let Some(index) = jobs.running.iter().position(|job| *job == self.summary) {
                jobs.running.remove(index);
            }
            jobs.last = Some(JobSummary {
                at_ms: unix_ms(),
                ..self.summary.clone()
            });
        });
    }
}
