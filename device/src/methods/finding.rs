//! Finding things by their words, and reading a page as a whole.

use drover_ops::operations::{Call, browser};
use drover_proto::ErrorCode;

use super::{executor::JobMethod, page_calls::read_with_frames, subject::Subject};
use crate::{
    error::{Error, Result},
    job::{Job, Reply},
    tab::FrameReader,
};

impl JobMethod for browser::FindElement {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(job, call, FrameReader::everywhere("findElement")).await
    }
}

impl JobMethod for browser::FindButton {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(job, call, FrameReader::everywhere("findButton")).await
    }
}

impl JobMethod for browser::FindLink {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(job, call, FrameReader::everywhere("findLink")).await
    }
}

impl JobMethod for browser::FindInput {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        if self.label.is_none() && self.placeholder.is_none() && self.name.is_none() {
            return Err(Error::declined(
                ErrorCode::BrowserMissingParam,
                "give `label`, `placeholder` or `name`",
            ));
        }
        read_with_frames(job, call, FrameReader::everywhere("findInput")).await
    }
}

impl JobMethod for browser::GetAccessibilityTree {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = Subject::named_or_body(job, self.root.as_deref(), self.matching).await?;
        subject
            .read(call, FrameReader::new("frameTree", "readTree"))
            .await
    }
}

impl JobMethod for browser::GetVisibleElements {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(job, call, FrameReader::new("visibleEntries", "listVisible")).await
    }
}

impl JobMethod for browser::GetPageText {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let Some(selector) = &self.selector else {
            return read_with_frames(job, call, FrameReader::new("documentText", "pageText")).await;
        };
        let subject = Subject::named(job, selector, self.matching).await?;
        subject
            .read(call, FrameReader::new("documentText", "partText"))
            .await
    }
}

impl JobMethod for browser::GetFormState {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = Subject::named_or_body(job, self.selector.as_deref(), self.matching).await?;
        subject
            .read(call, FrameReader::new("frameForms", "readForms"))
            .await
    }
}

impl JobMethod for browser::GetLinks {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(job, call, FrameReader::new("linkEntries", "listLinks")).await
    }
}
