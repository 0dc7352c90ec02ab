//! What is drawn over a page for people to see.

use drover_ops::operations::{Call, browser};
use serde_json::{Value, json};

use super::{
    executor::JobMethod,
    page_calls::{call_in, call_in_frame, target},
};
use crate::{
    error::Result,
    job::{Change, Job, Reply},
    tab::Purpose,
};

/// All but a highlight belong to the top document, whichever frame is current.
async fn call_in_top(job: &Job, call: &Call, function: &'static str) -> Result<Reply> {
    call_in(job, call, &job.page().await?, function).await
}

impl JobMethod for browser::Toast {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "showToast").await
    }
}

impl JobMethod for browser::ShowCommentary {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "showCommentary").await
    }
}

impl JobMethod for browser::HideCommentary {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "hideCommentary").await
    }
}

impl JobMethod for browser::Snapshot3dEnter {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "enterLayers").await
    }
}

impl JobMethod for browser::Snapshot3dExit {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "exitLayers").await
    }
}

impl JobMethod for browser::Snapshot3dStatus {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "layersStatus").await
    }
}

impl JobMethod for browser::Snapshot3dSetMode {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "setLayersMode").await
    }
}

impl JobMethod for browser::Snapshot3dZoom {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "zoomLayers").await
    }
}

impl JobMethod for browser::Snapshot3dResetView {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_top(job, call, "resetLayers").await
    }
}

/// It is drawn in the current frame, where its element is looked for.
impl JobMethod for browser::Highlight {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let page = job.frame().await?;
        let target = target(&self.element.selector, self.element.matching);
        let element = page.find(target, Purpose::Read).await?.element;
        let rect: Value = element.call("rectOf", &[]).await?;
        let arguments = [rect, json!(call.params)];
        Ok(Reply::of(
            job.change(Change::Script, page.call("showHighlight", &arguments))
                .await?,
        ))
    }
}

impl JobMethod for browser::HideHighlight {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        call_in_frame(job, call, "hideHighlight").await
    }
}
