//! Frames and shadow roots.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    fault::{Fault, Result},
    job::{Job, patiently},
    limits::DEFAULT_ELEMENT_WAIT,
    tab::{Purpose, Target},
};

pub async fn enter(job: &Job, method: Method<'_>) -> Result<Value> {
    let target = match (method.count("iframeId"), method.text("selector")) {
        (Some(id), None) => Target::Frame(id),
        (None, Some(_)) => method.target(),
        _ => {
            return Err(Fault::declined(
                ErrorCode::BrowserMissingParam,
                "give either `iframeId` or `selector`",
            ));
        }
    };
    let outer = job.frame().await?;
    let inner = patiently(DEFAULT_ELEMENT_WAIT, || async {
        outer
            .find(target, Purpose::Frame)
            .await?
            .element
            .enter()
            .await
    })
    .await?;
    inner.tab.notes().path = inner.path;
    context(job).await
}

pub async fn leave(job: &Job) -> Result<Value> {
    job.tab().await?.notes().path.clear();
    context(job).await
}

pub async fn context(job: &Job) -> Result<Value> {
    let tab = job.tab().await?;
    let Some(frame) = tab.notes().path.last().cloned() else {
        return Ok(json!({"context": "main"}));
    };
    job.frame().await?;
    let iframe: Value = tab.call_on_frame(&frame, "describeOwnFrame", &[]).await?;
    Ok(json!({"context": format!("iframe:{}", iframe["id"]), "iframe": iframe}))
}

pub async fn query_shadow(job: &Job, method: Method<'_>) -> Result<Value> {
    let host = match job
        .frame()
        .await?
        .find(
            Target::Selector(method.selector("hostSelector")),
            Purpose::Read,
        )
        .await
    {
        Err(fault) if fault.code() == ErrorCode::BrowserElementNotFound => {
            return Ok(json!({"found": false}));
        }
        found => found?.element,
    };
    let answer = method.call_in(job, &host, "queryShadow").await?;
    if answer["found"] == false && matches!(host.has_closed_root().await, Ok(true)) {
        return Err(Fault::failed(
            ErrorCode::BrowserShadowRootClosed,
            "the element's shadow root is closed; `tap` can still reach into it",
        ));
    }
    Ok(answer)
}
