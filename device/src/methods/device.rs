//! What a device says of itself, the reports that are left with it, and closing its browser.

use std::{env::consts, fs, path::Path};

use drover_host::private_file;
use drover_ops::operations::{
    Call, Params, browser,
    browser::{KELPIE_APPS_ONLY, Method, served},
};
use drover_proto::{
    ErrorCode, ids,
    time::{iso, unix_ms},
    v1::Report,
};
use drover_runtime::Attempt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::executor::{DeviceMethod, JobMethod};
use crate::{
    dialect::method_reply::report,
    error::{Error, Result},
    job::{Job, Reply, sandbox_of},
    limits::{BUSY_AFTER, MAX_REPORTS},
    state::DeviceState,
    task::spawn_blocking,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const REPORT_FORMAT: u64 = 1;

impl JobMethod for browser::GetDeviceInfo {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        let version = tab.store.browser.version().await?;
        // A page that does not answer leaves the display unknown.
        let display = match timeout(BUSY_AFTER, async { tab.page().await?.view().await }).await {
            Ok(Ok(view)) => {
                json!({"width": view.width, "height": view.height, "scale": view.device_pixel_ratio})
            }
            _ => Value::Null,
        };
        let name = job.device_name();
        let engine = job.browser.shared.engine.name();
        Ok(json!({
            "name": name, "platform": consts::OS, "version": VERSION,
            "device": {"name": name, "model": "Drover", "platform": consts::OS},
            "display": display,
            "browser": {"engine": engine, "engineVersion": version.product, "userAgent": version.user_agent},
            "app": {"name": "drover", "version": VERSION},
            "system": {"os": consts::OS, "architecture": consts::ARCH},
        }).into())
    }
}

impl JobMethod for browser::GetCapabilities {
    async fn execute(&self, _: &Job, _: &Call) -> Result<Reply> {
        // Kelpie's clients know `control` by the name of its protocol.
        let supported: Value = served()
            .map(|operation| match operation.name {
                browser::Control::NAME => "browser-control",
                name => name,
            })
            .collect();
        let unsupported: Value = KELPIE_APPS_ONLY
            .operations()
            .map(|operation| operation.name)
            .collect();
        Ok(json!({
            "version": VERSION, "platform": consts::OS, "supported": supported, "partial": [],
            "unsupported": unsupported,
        })
        .into())
    }
}

impl JobMethod for browser::ReportIssue {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let dir = job.browser.dir.join("reports");
        let id = ids::uuid();
        let now = unix_ms();
        let name = format!("{now:015}-{id}.json");
        let issue = call.params.clone();
        let storing = spawn_blocking(move || store_issue(&dir, &name, &issue));
        if let Err(error) = storing.await.map_err(anyhow::Error::from).flatten() {
            return Err(Error::failed(
                ErrorCode::BrowserStorageWriteFailed,
                format!("cannot keep the report: {error:#}"),
            ));
        }
        Ok(json!({
            "reportId": id, "storedAt": iso(now), "platform": consts::OS,
            "deviceId": job.device_name(),
        })
        .into())
    }
}

/// The files' names sort by age, and the oldest make way.
fn store_issue(dir: &Path, name: &str, issue: &Params) -> anyhow::Result<()> {
    private_file::create_dir(dir)?;
    private_file::write_json(&dir.join(name), REPORT_FORMAT, issue)?;
    let mut kept: Vec<_> = fs::read_dir(dir)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    kept.sort();
    for old in kept.iter().rev().skip(MAX_REPORTS) {
        fs::remove_file(old)?;
    }
    Ok(())
}

/// A model's browser is only its own tabs.
impl DeviceMethod for browser::CloseBrowser {
    async fn execute(&self, device: &DeviceState, _: &Call, attempt: &Attempt) -> Report {
        let accepted = json!({"accepted": true});
        if let Some(sandbox) = sandbox_of(attempt) {
            let closed = device.browser.close_sandbox(&sandbox.partition).await;
            return report(closed.map(|()| accepted));
        }
        device.browser.close(false).await;
        device.exit_requested.notify_one();
        report(Ok(accepted))
    }
}
