//! Frames and shadow roots.

use serde_json::{Value, json};

use super::Method;
use crate::{
    fault::{Fault, Result, code},
    job::{Job, Target, patiently},
    limits::DEFAULT_ELEMENT_WAIT,
};

pub async fn enter(job: &Job, method: Method<'_>) -> Result<Value> {
    let target = match (method.count("iframeId"), method.text("selector")) {
        (Some(id), None) => json!({"frame": id}),
        (None, Some(selector)) => json!(Target::Selector(selector)),
        _ => return Err(Fault::declined(code::MISSING_PARAM, "give either `iframeId` or `selector`")),
    };
    let outer = job.frame().await?;
    let inner = patiently(DEFAULT_ELEMENT_WAIT, || outer.enter(target.clone())).await?;
    inner.tab.notes().path = inner.path;
    context(job).await
}

pub async fn leave(job: &Job) -> Result<Value> {
    job.tab().await?.notes().path.clear();
    context(job).await
}

pub async fn context(job: &Job) -> Result<Value> {
    let tab = job.tab().await?;
    let Some(frame) = tab.notes().path.last().cloned() else { return Ok(json!({"context": "main"})) };
    job.frame().await?;
    let iframe: Value = tab.call_on_frame(&frame, "describeOwnFrame", &[]).await?;
    Ok(json!({"context": format!("iframe:{}", iframe["id"]), "iframe": iframe}))
}

pub async fn query_shadow(job: &Job, method: Method<'_>) -> Result<Value> {
    let page = job.frame().await?;
    let answer: Value = page.call("queryShadow", &[json!(method.call.params)]).await?;
    if answer["found"] == false && matches!(page.has_closed_root(method.words("hostSelector")).await, Ok(true)) {
        return Err(Fault::failed(
            "SHADOW_ROOT_CLOSED",
            "the element's shadow root is closed; `tap` can still reach into it",
        ));
    }
    Ok(answer)
}
