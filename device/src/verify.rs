//! `verify`: sees a page as a first-time visitor would, for a rollout.

use std::{sync::Arc, time::Duration};

use drover_ops::operations::browser::Verify;
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{
    error::{Error, Result},
    job::{self, Job, JobContext, JobTarget, Reply, Work},
    tab::{CaptureOptions, Destination, FrameReader, Tab},
};

const LOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a page's scripts get to show the text, once it has loaded.
const TEXT_TIMEOUT: Duration = Duration::from_secs(5);
const TEXT_POLL: Duration = Duration::from_millis(100);
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_ERROR_STATUS: u64 = 400;

pub async fn serve(context: &JobContext, check: Verify, cancel: &CancellationToken) -> Report {
    let ended = job::run(context, &check, false, cancel).await;
    let Reply { value, attachment } = match ended.result {
        Ok(reply) => reply,
        Err(error) => return ended.progress.report(&error),
    };
    let report = match value["flaw"].as_str() {
        Some(flaw) => {
            Report::with_problem(Outcome::Failed, Problem::new(ErrorCode::VerifyFailed, flaw))
        }
        None => Report::of(Outcome::Succeeded),
    };
    Report {
        value: value.to_string(),
        attachment,
        ..report
    }
}

impl Work for Verify {
    fn target(&self) -> JobTarget {
        JobTarget::default()
    }

    fn time_allowed(&self) -> Duration {
        LOAD_TIMEOUT + 2 * SCREENSHOT_TIMEOUT
    }

    /// A page that fails the check is a reply too, so that it can carry its screenshot.
    async fn serve(&self, job: &Job) -> Result<Reply> {
        let url = job.browser.shared.guard.admit(&self.url).await?;
        let hidden = job.browser.open_isolated_tab().await?;
        let tab = &hidden.tab;
        let flaw = match timeout(
            LOAD_TIMEOUT,
            check_page(job, tab, url, self.text.as_deref()),
        )
        .await
        {
            Ok(Ok(status)) => return Ok(json!({"url": tab.state().url, "status": status}).into()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => {
                // This only makes a screenshot likelier.
                let _ = timeout(SCREENSHOT_TIMEOUT, tab.stop_loading()).await;
                format!("it did not load within {}s", LOAD_TIMEOUT.as_secs())
            }
        };
        let value = json!({"url": tab.state().url, "flaw": flaw});
        let options = CaptureOptions {
            css_pixels: true,
            ..CaptureOptions::default()
        };
        let capturing = async { tab.page().await?.capture(&options).await };
        Ok(match timeout(SCREENSHOT_TIMEOUT, capturing).await {
            Ok(Ok(picture)) => Reply::with_picture(value, picture, "/screenshot"),
            _ => value.into(),
        })
    }
}

/// Returns the status with which the site answered.
async fn check_page(job: &Job, tab: &Arc<Tab>, url: Url, text: Option<&str>) -> Result<Value> {
    job.go(tab, &Destination::Url(url)).await?;
    let status = tab.page().await?.http_status().await?;
    if status
        .as_u64()
        .is_none_or(|status| status >= FIRST_ERROR_STATUS)
    {
        return Err(Error::failed(
            ErrorCode::BrowserNavigationError,
            format!("it answered with status {status}"),
        ));
    }
    if let Some(text) = text
        && !text.trim().is_empty()
    {
        await_text(tab, text).await?;
    }
    Ok(status)
}

async fn await_text(tab: &Arc<Tab>, text: &str) -> Result<()> {
    let deadline = Instant::now() + TEXT_TIMEOUT;
    loop {
        match shows(tab, text).await {
            Ok(true) => return Ok(()),
            Ok(false) | Err(Error::DocumentGone) if Instant::now() < deadline => {
                sleep(TEXT_POLL).await
            }
            Ok(false) => {
                return Err(Error::failed(
                    ErrorCode::BrowserNavigationError,
                    format!("it does not show {text:?}"),
                ));
            }
            Err(error) => return Err(error),
        }
    }
}

async fn shows(tab: &Arc<Tab>, text: &str) -> Result<bool> {
    let page = tab.page().await?;
    let (is_shown, _) = page
        .read(
            FrameReader::everywhere("showsWords"),
            &[json!({"text": text})],
        )
        .await?;
    Ok(is_shown)
}
