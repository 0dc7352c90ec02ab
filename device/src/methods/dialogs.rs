//! `get-dialog` and `handle-dialog`.

use serde::Deserialize;
use serde_json::json;

use crate::{
    fault::{Fault, Result, code},
    job::{Change, Job, Reply},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handle {
    action: Option<String>,
    prompt_text: Option<String>,
}

pub async fn get(job: &Job) -> Result<Reply> {
    let dialog = job.tab().await?.state().dialog;
    Ok(json!({"showing": dialog.is_some(), "dialog": dialog}).into())
}

pub async fn handle(job: &Job, params: Handle) -> Result<Reply> {
    let tab = job.tab().await?;
    let Some(dialog) = tab.state().dialog else {
        return Err(Fault::failed(code::NO_DIALOG, "the page has no dialog open; `get-dialog` shows when it has"));
    };
    let action = params.action.as_deref().unwrap_or("accept");
    let text = params.prompt_text.as_ref().unwrap_or(&dialog.default_value);
    job.change(Change::Dialog, tab.answer_dialog(action == "accept", text)).await?;
    Ok(json!({"action": action, "dialogType": dialog.kind}).into())
}
