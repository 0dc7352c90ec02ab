//! Frames and shadow roots.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    error::{Error, Result},
    job::{Job, retry_until_usable},
    limits::DEFAULT_ELEMENT_WAIT,
    tab::{Purpose, Target},
};

pub async fn enter(job: &Job, method: Method<'_>) -> Result<Value> {
    let target = match (method.count("iframeId"), method.text("selector")) {
        (Some(id), None) => Target::Frame(id),
        (None, Some(_)) => method.target(),
        _ => {
            return Err(Error::declined(
                ErrorCode::BrowserMissingParam,
                "give either `iframeId` or `selector`",
            ));
        }
    };
    let outer = job.frame().await?;
    let inner = retry_until_usable(DEFAULT_ELEMENT_WAIT, || async {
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
        Err(error) if error.code() == ErrorCode::BrowserElementNotFound => {
            return Ok(json!({"found": false}));
        }
        found => found?.element,
    };
    let answer = method.call_in(job, &host, "queryShadow").await?;
    if answer["found"] == false && matches!(host.has_closed_root().await, Ok(true)) {
        return Err(Error::failed(
            ErrorCode::BrowserShadowRootClosed,
            "the element's shadow root is closed; `tap` can still reach into it",
        ));
    }
    Ok(answer)
}
