//! The one element that a reading method is about.

use drover_ops::operations::{Call, browser::Matching};
use serde_json::json;

use super::page_calls::{call_in, target};
use crate::{
    error::Result,
    job::{Job, Reply},
    tab::{FrameReader, Page, Purpose, Target},
};

/// It is looked for once, in the frame that the tab was last switched to.
pub struct Subject {
    element: Page,
    /// If a selector named the element, the reply says how many it fitted.
    matches: Option<u64>,
}

impl Subject {
    pub async fn named(job: &Job, selector: &str, matching: Matching) -> Result<Self> {
        let found = job
            .frame()
            .await?
            .find(target(selector, matching), Purpose::Read)
            .await?;
        Ok(Self {
            element: found.element,
            matches: Some(found.facts.matches),
        })
    }

    pub async fn named_or_body(
        job: &Job,
        selector: Option<&str>,
        matching: Matching,
    ) -> Result<Self> {
        match selector {
            Some(selector) => Self::named(job, selector, matching).await,
            None => Ok(Self {
                element: job.frame().await?.body().await?,
                matches: None,
            }),
        }
    }

    /// Finds an element that no selector of the caller's names.
    pub async fn found(job: &Job, target: Target<'_>) -> Result<Self> {
        let found = job.frame().await?.find(target, Purpose::Read).await?;
        Ok(Self {
            element: found.element,
            matches: None,
        })
    }

    /// Calls a function about the element, in its own document alone.
    pub async fn call(&self, job: &Job, call: &Call, function: &'static str) -> Result<Reply> {
        Ok(self.with_matches(call_in(job, call, &self.element, function).await?))
    }

    /// Reads the element together with the frames in it.
    pub async fn read(&self, call: &Call, reader: FrameReader) -> Result<Reply> {
        let value = self.element.reply(reader, &[json!(call.params)]).await?;
        Ok(self.with_matches(value.into()))
    }

    fn with_matches(&self, mut reply: Reply) -> Reply {
        if let Some(matches) = self.matches {
            reply.value["matches"] = matches.into();
        }
        reply
    }
}
