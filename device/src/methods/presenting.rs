//! What is drawn over a page for people to see. It belongs to the top document, whichever frame is
//! current.

use serde_json::{Value, json};

use super::Method;
use crate::{
    error::Result,
    job::{Change, Job},
    tab::Purpose,
};

/// The function of `page/*.js` that is the whole of a method.
pub fn function(method: &str) -> Option<&'static str> {
    Some(match method {
        "toast" => "showToast",
        "show-commentary" => "showCommentary",
        "hide-commentary" => "hideCommentary",
        "snapshot-3d-enter" => "enterLayers",
        "snapshot-3d-exit" => "exitLayers",
        "snapshot-3d-status" => "layersStatus",
        "snapshot-3d-set-mode" => "setLayersMode",
        "snapshot-3d-zoom" => "zoomLayers",
        "snapshot-3d-reset-view" => "resetLayers",
        _ => return None,
    })
}

/// This one alone is drawn in the current frame, where its element is looked for.
pub async fn highlight(job: &Job, method: Method<'_>) -> Result<Value> {
    let page = job.frame().await?;
    let rect: Value = page
        .find(method.target(), Purpose::Read)
        .await?
        .element
        .call("rectOf", &[])
        .await?;
    job.change(
        Change::Script,
        page.call("showHighlight", &[rect, json!(method.call.params)]),
    )
    .await
}
