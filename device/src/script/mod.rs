//! Plays a script: many steps in one job, which can be watched, aborted and recorded.

mod recording;
mod runs;
mod summary;

use std::{sync::Arc, time::Duration};

use drover_ops::operations::{
    Call,
    browser::{CloseTab, Evaluate, NewTab, SwitchTab},
};
use drover_proto::{
    time::millis,
    v1::{Attachment, Outcome, Report},
};
use drover_runtime::Attempt;
use recording::Recording;
use runs::Run;
pub use runs::Runs;
use serde_json::{Map, Value, json};
use summary::{Tally, describe_problem};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    action::ActionJob,
    browser::Browser,
    dialect::{
        method_reply,
        script::{Script, Step, StepKind},
    },
    error::{Error, Result},
    job::{self, Job, JobContext, JobTarget, Reply, StepRunner, Work},
    limits::{DEFAULT_TIMEOUT, MAX_DOWNLOAD_BYTES},
    tab::Tab,
};

/// A script that is ready to be played.
pub struct Playback {
    pub script: Script,
    pub tab_id: Option<String>,
    pub run_step: StepRunner,
}

struct Player {
    context: JobContext,
    run: Arc<Run>,
    run_step: StepRunner,
    tab: Arc<Tab>,
    recording: Option<Recording>,
    tally: Tally,
    screenshots: Vec<Value>,
    outputs: Map<String, Value>,
}

/// Takes a tab's turn, which then stays with the job's context.
struct TakeTurn(JobTarget);

impl Work for TakeTurn {
    fn target(&self) -> JobTarget {
        self.0.clone()
    }

    fn time_allowed(&self) -> Duration {
        DEFAULT_TIMEOUT
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        job.tab().await?;
        Ok(Value::Null.into())
    }
}

/// Without an id, it takes the active tab.
async fn take_tab(
    context: &JobContext,
    tab_id: Option<String>,
    cancel: &CancellationToken,
) -> Result<Arc<Tab>> {
    let work = TakeTurn(JobTarget {
        tab_id,
        document: None,
    });
    let ended = job::run(context, &work, false, cancel).await;
    ended.result?;
    context.refuse_other_jobs();
    let tabs = context.browser.shared.tabs.borrow();
    ended
        .final_tab
        .and_then(|tab| tabs.called(&tab.tab_id))
        .ok_or(Error::TabClosed)
}

impl Playback {
    pub async fn play(self, browser: &Arc<Browser>, runs: &Runs, attempt: &Attempt) -> Report {
        let Self {
            mut script,
            tab_id,
            run_step,
        } = self;
        let context = JobContext::new(browser.clone(), Some(script.marker.clone()), attempt);
        let tab = match take_tab(&context, tab_id, &attempt.cancel).await {
            Ok(tab) => tab,
            Err(error) => return method_reply::report(error),
        };
        let run = match runs.begin(script.steps.len(), &attempt.cancel) {
            Ok(run) => run,
            Err(error) => return method_reply::report(error),
        };
        let recording = match Recording::start(&script.recording, &tab, &run.dir).await {
            Ok(recording) => recording,
            Err(error) => return run.end(method_reply::report(error)),
        };
        let mut player = Player {
            context,
            run,
            run_step,
            tab,
            recording,
            tally: Tally::new(script.steps.len(), script.continues_on_error),
            screenshots: Vec::new(),
            outputs: Map::new(),
        };
        player
            .take_steps(std::mem::take(&mut script.steps), script.pause)
            .await;
        player.finish(script.returns_video).await
    }
}

impl Player {
    async fn take_steps(&mut self, steps: Vec<Step>, pause: Duration) {
        for (index, Step { name, kind }) in steps.into_iter().enumerate() {
            if index > 0 && !name.starts_with("wait") && !pause.is_zero() {
                self.run.abort.run_until_cancelled(sleep(pause)).await;
            }
            if self.run.abort.is_cancelled() {
                return;
            }
            self.run.reach(index, &name);
            let report = match kind {
                StepKind::Wait(time) => self.wait(time).await,
                StepKind::Method(call) => self.run_method(index, call).await,
                StepKind::Action { job, output_name } => {
                    self.run_action(index, *job, output_name).await
                }
            };
            if !self.tally.record(name, report) {
                return;
            }
        }
    }

    async fn wait(&self, time: Duration) -> Report {
        match self.run.abort.run_until_cancelled(sleep(time)).await {
            Some(()) => Report::of(Outcome::Succeeded),
            None => method_reply::report(Error::Cancelled),
        }
    }

    async fn run_method(&mut self, index: usize, mut call: Call) -> Report {
        if needs_scripts_tab(&call) {
            call.params
                .entry("tabId")
                .or_insert(self.tab.id.as_str().into());
        }
        let report = (self.run_step)(&self.context, &call, &self.run.abort).await;
        let has_left_tab = call.is::<NewTab>()
            || call.is::<SwitchTab>()
            || (call.is::<CloseTab>() && self.tab.state().lost.is_some());
        if has_left_tab && report.outcome().is_success() {
            self.follow_active_tab().await;
        }
        let has_output = !call.mutates() || call.is::<Evaluate>();
        self.keep(index, report, has_output.then(|| index.to_string()))
            .await
    }

    async fn run_action(
        &mut self,
        index: usize,
        mut work: ActionJob,
        output_name: Option<String>,
    ) -> Report {
        work.target.tab_id = Some(self.tab.id.clone());
        let ended = job::run(&self.context, &work, true, &self.run.abort).await;
        self.keep(index, method_reply::report(ended), output_name)
            .await
    }

    /// The script goes on in whichever tab its step has made the active one. If that cannot be had,
    /// the next step meets the old tab and says what is wrong with it.
    async fn follow_active_tab(&mut self) {
        let Ok(tab) = take_tab(&self.context, None, &self.run.abort).await else {
            return;
        };
        if let Some(recording) = &self.recording {
            recording.follow(&tab);
        }
        self.tab = tab;
    }

    /// Keeps a step's picture or its output. Returns its report, unless that fails.
    async fn keep(&mut self, index: usize, report: Report, output_name: Option<String>) -> Report {
        let (None, Some(Value::Object(mut value))) = (&report.error, report.bare_value()) else {
            return report;
        };
        if let Some(Attachment {
            media_type, data, ..
        }) = &report.attachment
            && let Some(format) = media_type.strip_prefix("image/")
        {
            let id = format!("screenshot-{index}.{format}");
            let file = match self.run.add(&id, media_type, data, false).await {
                Ok(file) => file,
                Err(error) => return method_reply::report(error),
            };
            self.screenshots.push(json!({
                "index": index, "file": file, "artifactId": id,
                "width": value.get("width"), "height": value.get("height"),
            }));
        } else if let Some(name) = output_name {
            value.retain(|key, _| !["success", "tabId", "document"].contains(&key.as_str()));
            let output = value.remove("output").unwrap_or(value.into());
            self.outputs.insert(name, output);
        }
        report
    }

    async fn finish(self, returns_video: bool) -> Report {
        let elapsed = millis(self.run.begun.elapsed());
        let aborted = self.run.abort.is_cancelled() && !self.tally.is_complete();
        let mut report = self.tally.verdict(aborted);
        let mut video = None;
        if let Some(recording) = self.recording {
            match recording.finish(&self.run).await {
                Ok(bytes) => video = bytes,
                Err(error) if report.error.is_none() => {
                    report = Report::because(Outcome::Failed, error.code(), &error)
                }
                // The script's own failure says more.
                Err(_) => {}
            }
        }
        let mut value = json!({
            "success": report.error.is_none(), "runId": self.run.id,
            "actionsExecuted": self.tally.tried, "actionsSucceeded": self.tally.succeeded(),
            "totalDurationMs": elapsed, "errors": self.tally.describe_failures(),
            "screenshots": self.screenshots, "outputs": self.outputs,
            "artifacts": self.run.artifacts(), "aborted": aborted, "tabId": self.tab.id,
        });
        if let Some(problem) = &report.error {
            value["error"] = describe_problem(problem);
        }
        report.value = value.to_string();
        if returns_video
            && let Some(bytes) = video
            && bytes.len() as u64 <= MAX_DOWNLOAD_BYTES
        {
            report.attachment = Some(Attachment {
                media_type: "video/mp4".into(),
                data: bytes.into(),
                pointer: "/video".into(),
            });
        }
        self.run.end(report)
    }
}

/// A step acts in the script's tab, unless it takes no tab or says where to act in some other way.
fn needs_scripts_tab(call: &Call) -> bool {
    let takes_tab = call.operation.params.named("tabId").is_some();
    let names_store = call.params.contains_key("partition");
    let names_tab = call
        .params
        .get("request")
        .is_some_and(|request| request["tabId"].is_string());
    takes_tab && !names_store && !names_tab
}
