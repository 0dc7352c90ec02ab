//! `play-script`: many steps in one job, which can be watched, aborted and filmed.

mod plan;
mod recording;
mod runs;
mod strict;

use std::{sync::Arc, time::Duration};

use drover_ops::operations::Call;
use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{Attachment, Outcome, Problem, Report},
};
use drover_runtime::Attempt;
use plan::{Plan, Step};
use recording::Recording;
use runs::Run;
pub use runs::Runs;
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::{
    browser::Browser,
    error::{Error, Result},
    job::{self, Job, JobContext, JobTarget, Reply, Work},
    limits::{DEFAULT_TIMEOUT, MAX_DOWNLOAD_BYTES},
    methods,
    tab::Tab,
};

struct Player<'a> {
    context: JobContext,
    run: Arc<Run>,
    plan: &'a Plan,
    /// The job's own, except that `abort-script` cancels it too.
    attempt: Attempt,
    tab: Arc<Tab>,
    recording: Option<Recording>,
    /// The steps that were tried, and how each that did not succeed ended.
    tried: usize,
    failures: Vec<(usize, Report)>,
    screenshots: Vec<Value>,
    outputs: Map<String, Value>,
}

/// Takes a tab's turn, which then stays with the seat.
struct Enter(Option<String>);

impl Work for Enter {
    fn address(&self) -> JobTarget {
        JobTarget {
            tab_id: self.0.clone(),
            document: None,
        }
    }

    fn time_allowed(&self) -> Duration {
        DEFAULT_TIMEOUT
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        job.tab().await.map(|_| Value::Null.into())
    }
}

async fn enter(context: &JobContext, tab: Option<&str>, attempt: &Attempt) -> Result<Arc<Tab>> {
    let ending = job::run(
        context,
        &Enter(tab.map(str::to_owned)),
        false,
        &attempt.cancel,
    )
    .await;
    ending.result?;
    context.refuse_other_jobs();
    ending
        .place
        .and_then(|place| context.browser.shared.tabs.borrow().called(&place.tab_id))
        .ok_or(Error::TabClosed)
}

pub async fn play(browser: &Arc<Browser>, runs: &Runs, call: &Call, attempt: &Attempt) -> Report {
    let playing = async {
        let method = methods::Method {
            call,
            node: &attempt.node,
        };
        let plan = Plan::read(method)?;
        let context = JobContext::new(browser.clone(), Some(plan.marker.clone()), attempt);
        let tab = enter(&context, method.text("tabId"), attempt).await?;
        let run = runs.begin(&plan, &attempt.cancel)?;
        let attempt = Attempt {
            cancel: run.abort.clone(),
            ..attempt.clone()
        };
        let recording = match Recording::start(&plan.capture, &tab, &run.dir).await {
            Ok(recording) => recording,
            Err(error) => return Ok(run.end(methods::report(error.into()))),
        };
        let (failures, screenshots, outputs) = Default::default();
        let mut player = Player {
            context,
            run,
            plan: &plan,
            attempt,
            tab,
            recording,
            tried: 0,
            failures,
            screenshots,
            outputs,
        };
        player.take_steps().await;
        Ok(player.finish().await)
    };
    playing
        .await
        .unwrap_or_else(|error: Error| methods::report(error.into()))
}

impl Player<'_> {
    async fn take_steps(&mut self) {
        let cancel = self.attempt.cancel.clone();
        for (index, (name, step)) in self.plan.steps.iter().enumerate() {
            if index > 0 && !name.starts_with("wait") && !self.plan.pause.is_zero() {
                cancel.run_until_cancelled(sleep(self.plan.pause)).await;
            }
            if cancel.is_cancelled() {
                return;
            }
            self.run.reach(index, name);
            let report = self.take(index, step).await;
            self.tried += 1;
            if !report.outcome().is_success() {
                self.failures.push((index, report));
                if !self.plan.keeps_going {
                    return;
                }
            }
        }
    }

    async fn take(&mut self, index: usize, step: &Step) -> Report {
        let (report, output) = match step {
            Step::Wait(time) => {
                let waited = self.attempt.cancel.run_until_cancelled(sleep(*time)).await;
                return waited.map_or_else(
                    || methods::report(Error::Cancelled.into()),
                    |()| Report::of(Outcome::Succeeded),
                );
            }
            Step::Method(call) => {
                let mut call = call.clone();
                let takes_tab = call
                    .operation
                    .params
                    .iter()
                    .any(|param| param.name == "tabId");
                let has_own = call.params.contains_key("partition")
                    || call
                        .params
                        .get("request")
                        .is_some_and(|it| it["tabId"].is_string());
                if takes_tab && !has_own {
                    call.params
                        .entry("tabId")
                        .or_insert(self.tab.id.as_str().into());
                }
                let report = Box::pin(crate::serve_one(&self.context, &call, &self.attempt)).await;
                let name = call.operation.name;
                if ["new-tab", "switch-tab", "close-tab"].contains(&name)
                    && report.outcome().is_success()
                {
                    self.follow_tabs(name).await;
                }
                let is_output = !call.mutates() || name == "evaluate";
                (report, is_output.then(|| index.to_string()))
            }
            Step::Strict(action) => {
                let work = strict::Bound {
                    action,
                    tab: &self.tab.id,
                };
                (
                    methods::report(
                        job::run(&self.context, &work, true, &self.attempt.cancel).await,
                    ),
                    action.output_name(),
                )
            }
        };
        self.keep(index, &report, output)
            .await
            .map_or_else(|error| methods::report(error.into()), |()| report)
    }

    /// The script goes on in whichever tab its step has made the active one.
    async fn follow_tabs(&mut self, step: &str) {
        if (step != "close-tab" || self.tab.state().lost.is_some())
            && let Ok(tab) = enter(&self.context, None, &self.attempt).await
        {
            self.recording
                .iter()
                .for_each(|recording| recording.follow(&tab));
            self.tab = tab;
        }
    }

    async fn keep(&mut self, index: usize, report: &Report, output: Option<String>) -> Result<()> {
        let Some(Value::Object(mut value)) = report.bare_value().filter(|_| report.error.is_none())
        else {
            return Ok(());
        };
        if let Some(Attachment {
            media_type, data, ..
        }) = report
            .attachment
            .as_ref()
            .filter(|it| it.media_type.starts_with("image/"))
        {
            let id = format!(
                "screenshot-{index}.{}",
                media_type.trim_start_matches("image/")
            );
            let (width, height) = (value.get("width").cloned(), value.get("height").cloned());
            let file = self.run.add(&id, media_type, data, false).await?;
            self.screenshots
                .push(json!({"index": index, "file": file, "artifactId": id, "width": width, "height": height}));
        } else if let Some(name) = output {
            value.retain(|key, _| !["success", "tabId", "document"].contains(&key.as_str()));
            self.outputs
                .insert(name, value.remove("output").unwrap_or(value.into()));
        }
        Ok(())
    }

    async fn finish(mut self) -> Report {
        let elapsed = millis(self.run.begun.elapsed());
        let aborted = self.run.abort.is_cancelled()
            && (self.tried < self.plan.steps.len() || !self.failures.is_empty());
        let filmed = match self.recording.take() {
            Some(recording) => recording.finish(&self.run).await,
            None => Ok(None),
        };
        let (mut report, video) = match (self.verdict(aborted), filmed) {
            (report, Ok(video)) => (report, video),
            (report, Err(error)) if report.error.is_none() => {
                (Report::because(Outcome::Failed, error.code(), &error), None)
            }
            (report, Err(_)) => (report, None),
        };
        let shown = |problem: &Problem| json!({"code": problem.code, "message": problem.message});
        let error = |(index, report): &(usize, Report)| {
            let (action, skipped) = (&self.plan.steps[*index].0, self.plan.keeps_going);
            json!({"index": index, "action": action, "error": report.error.as_ref().map(shown), "skipped": skipped})
        };
        let mut value = json!({
            "success": report.error.is_none(), "runId": self.run.id, "actionsExecuted": self.tried,
            "actionsSucceeded": self.tried - self.failures.len(), "totalDurationMs": elapsed,
            "errors": self.failures.iter().map(error).collect::<Value>(), "screenshots": self.screenshots,
            "outputs": self.outputs, "artifacts": self.run.artifacts(), "aborted": aborted, "tabId": self.tab.id,
        });
        if let Some(problem) = &report.error {
            value["error"] = shown(problem);
        }
        report.value = value.to_string();
        let video = video
            .filter(|bytes| self.plan.returns_video && bytes.len() as u64 <= MAX_DOWNLOAD_BYTES);
        report.attachment = video.map(|bytes| Attachment {
            media_type: "video/mp4".into(),
            data: bytes.into(),
            pointer: "/video".into(),
        });
        self.run.end(report)
    }

    fn verdict(&self, aborted: bool) -> Report {
        let uncertain = self
            .failures
            .iter()
            .find(|(_, report)| report.outcome() == Outcome::Uncertain);
        let total = self.plan.steps.len();
        match uncertain.or(self.failures.last()) {
            None if !aborted => Report::of(Outcome::Succeeded),
            _ if aborted && uncertain.is_none() => {
                let done = self.tried - self.failures.len();
                Report::because(
                    Outcome::Cancelled,
                    ErrorCode::BrowserScriptAborted,
                    format!("the script was aborted with {done} of {total} steps done"),
                )
            }
            Some((index, step)) if uncertain.is_some() || !self.plan.keeps_going => {
                let Problem { code, message } = step.error.clone().unwrap_or_default();
                // The script as a whole was not refused, once an earlier step has run.
                let outcome = Some(step.outcome())
                    .filter(|it| *it != Outcome::Refused || *index == 0)
                    .unwrap_or(Outcome::Failed);
                let why = format!("step {index} ({}): {message}", self.plan.steps[*index].0);
                Report {
                    phase: step.phase.clone(),
                    ..Report::because(outcome, ErrorCode::from_wire(&code), why)
                }
            }
            _ => {
                let steps: Vec<String> = self
                    .failures
                    .iter()
                    .map(|(index, _)| index.to_string())
                    .collect();
                Report::because(
                    Outcome::Failed,
                    ErrorCode::BrowserScriptPartialFailure,
                    format!(
                        "{} of {total} steps failed, at index {}",
                        steps.len(),
                        steps.join(", ")
                    ),
                )
            }
        }
    }
}
