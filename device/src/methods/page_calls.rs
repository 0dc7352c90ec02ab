//! For the methods whose work is done by a function of `page/*.js`.
//!
//! Such a function is given the call's parameters as they came, and returns the reply.

use drover_ops::operations::{Call, browser::Matching};
use serde_json::json;

use crate::{
    error::Result,
    job::{Change, Job, Reply},
    tab::{FrameReader, Page, Selector, Target},
};

pub async fn call_in(job: &Job, call: &Call, page: &Page, function: &'static str) -> Result<Reply> {
    let arguments = [json!(call.params)];
    if !call.mutates() {
        return Ok(Reply::of(page.call(function, &arguments).await?));
    }
    page.whole().confirm().await?;
    Ok(Reply::of(
        job.change(Change::Script, page.call(function, &arguments))
            .await?,
    ))
}

/// Calls the function in the frame that the tab was last switched to.
pub async fn call_in_frame(job: &Job, call: &Call, function: &'static str) -> Result<Reply> {
    call_in(job, call, &job.frame().await?, function).await
}

/// Reads the current frame together with the frames within it.
pub async fn read_with_frames(job: &Job, call: &Call, reader: FrameReader) -> Result<Reply> {
    let mut reply = job
        .frame()
        .await?
        .reply(reader, &[json!(call.params)])
        .await?;
    if let Some(fields) = reply.as_object_mut() {
        // Only the frames needed it, to tell whose finding is best.
        fields.shift_remove("rank");
    }
    Ok(reply.into())
}

pub fn selector(text: &str, matching: Matching) -> Selector<'_> {
    Selector {
        selector: text,
        nth: matching.nth,
        partial: matching.partial,
        kelpie: matching.kelpie_matching,
    }
}

pub fn target(text: &str, matching: Matching) -> Target<'_> {
    Target::Selector(selector(text, matching))
}
