//! What a device says of itself, and the reports that are left with it.

use std::{env::consts, fs};

use drover_host::private_file;
use drover_ops::operations::browser::{ELSEWHERE, served};
use drover_proto::{
    ErrorCode, ids,
    time::{iso, unix_ms},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Method;
use crate::{
    error::{Error, Result},
    job::Job,
    limits::{BUSY_AFTER, MAX_REPORTS},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn describe(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let version = tab.store.browser.version().await?;
    let view = timeout(BUSY_AFTER, async { tab.page().await?.view().await })
        .await
        .ok()
        .and_then(Result::ok);
    Ok(json!({
        "name": method.node, "platform": consts::OS, "version": VERSION,
        "device": {"name": method.node, "model": "Drover", "platform": consts::OS},
        "display": view.map(|view| json!({"width": view.width, "height": view.height, "scale": view.device_pixel_ratio})),
        "browser": {"engine": job.browser.shared.engine.name(), "engineVersion": version.product, "userAgent": version.user_agent},
        "app": {"name": "drover", "version": VERSION},
        "system": {"os": consts::OS, "architecture": consts::ARCH},
    }))
}

pub fn capabilities() -> Value {
    let supported = served().map(|operation| {
        if operation.name == "control" {
            "browser-control"
        } else {
            operation.name
        }
    });
    json!({
        "version": VERSION, "platform": consts::OS, "supported": supported.collect::<Value>(), "partial": [],
        "unsupported": ELSEWHERE.operations().map(|operation| operation.name).collect::<Value>(),
    })
}

pub async fn report_issue(job: &Job, method: Method<'_>) -> Result<Value> {
    let (dir, id, now) = (job.browser.dir.join("reports"), ids::uuid(), unix_ms());
    let (path, report) = (
        dir.join(format!("{now:015}-{id}.json")),
        method.call.params.clone(),
    );
    let storing = tokio::task::spawn_blocking(move || -> anyhow::Result<()> {
        private_file::create_dir(&dir)?;
        private_file::write_json(&path, 1, &report)?;
        let mut kept: Vec<_> = fs::read_dir(&dir)?
            .flatten()
            .map(|entry| entry.path())
            .collect();
        kept.sort();
        Ok(kept
            .iter()
            .rev()
            .skip(MAX_REPORTS)
            .try_for_each(fs::remove_file)?)
    });
    let stored = storing.await.map_err(anyhow::Error::from).flatten();
    stored.map_err(|error| {
        Error::failed(
            ErrorCode::BrowserStorageWriteFailed,
            format!("cannot keep the report: {error:#}"),
        )
    })?;
    Ok(
        json!({"reportId": id, "storedAt": iso(now), "platform": consts::OS, "deviceId": method.node}),
    )
}
