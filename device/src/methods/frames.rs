//! Frames and dialogs.

use drover_ops::operations::{
    Call, browser,
    browser::{DialogAnswer, DialogPolicy},
};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::{
    executor::JobMethod,
    page_calls::{call_in_frame, target},
};
use crate::{
    error::{Error, Result},
    job::{Change, Job, Reply, retry_until_usable},
    limits::DEFAULT_ELEMENT_WAIT,
    tab::{AutoAnswer, Purpose, Setting, Target},
};

impl JobMethod for browser::GetIframes {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "listFrames").await
    }
}

impl JobMethod for browser::SwitchToIframe {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let target = match (self.iframe_id, &self.selector) {
            (Some(id), None) => Target::Frame(id),
            (None, Some(selector)) => target(selector, self.matching),
            _ => {
                return Err(Error::declined(
                    ErrorCode::BrowserMissingParam,
                    "give either `iframeId` or `selector`",
                ));
            }
        };
        let outer = job.frame().await?;
        let inner = retry_until_usable(DEFAULT_ELEMENT_WAIT, || async {
            let frame = outer.find(target, Purpose::Frame).await?;
            frame.element.enter().await
        })
        .await?;
        inner.tab.notes().path = inner.path;
        describe_context(job).await
    }
}

impl JobMethod for browser::SwitchToMain {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        job.tab().await?.notes().path.clear();
        describe_context(job).await
    }
}

impl JobMethod for browser::GetIframeContext {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        describe_context(job).await
    }
}

async fn describe_context(job: &Job) -> Result<Reply> {
    let tab = job.tab().await?;
    let Some(frame) = tab.notes().path.last().cloned() else {
        return Ok(json!({"context": "main"}).into());
    };
    // This fails if the frame has gone.
    job.frame().await?;
    let iframe: Value = tab.call_on_frame(&frame, "describeOwnFrame", &[]).await?;
    Ok(json!({"context": format!("iframe:{}", iframe["id"]), "iframe": iframe}).into())
}

impl JobMethod for browser::GetDialog {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let dialog = job.shared_tab().await?.state().dialog;
        Ok(json!({"showing": dialog.is_some(), "dialog": dialog}).into())
    }
}

impl JobMethod for browser::HandleDialog {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let Some(dialog) = tab.state().dialog else {
            return Err(Error::failed(
                ErrorCode::BrowserNoDialog,
                "the page has no dialog open; `get-dialog` shows when it has",
            ));
        };
        let accept = self.action == DialogAnswer::Accept;
        let text = self.prompt_text.as_ref().unwrap_or(&dialog.default_value);
        if !accept {
            tab.notes().closed_by_job = false;
        }
        job.change(Change::Dialog, tab.answer_dialog(accept, text))
            .await?;
        Ok(json!({"action": self.action, "dialogType": dialog.kind}).into())
    }
}

impl JobMethod for browser::SetDialogAutoHandler {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let answer = AutoAnswer {
            accept: self.default_action == DialogPolicy::Accept,
            text: self.prompt_text.clone(),
        };
        let answers = self.enabled && self.default_action != DialogPolicy::Queue;
        job.apply_setting(Setting::Dialogs(answers.then_some(answer)))
            .await?;
        Ok(json!({"enabled": self.enabled}).into())
    }
}
