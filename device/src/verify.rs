//! `verify`: sees a page as a first-time visitor would, for a rollout.

use std::{sync::Arc, time::Duration};

use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem, Report},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    error::{Error, Result},
    job::{Job, JobResult, JobTarget, Reply, Work},
    tab::{CaptureOptions, Destination, FrameReader, Tab},
};

const LOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a page's scripts get to show the text, once it has loaded.
const TEXT_TIMEOUT: Duration = Duration::from_secs(5);
const TEXT_POLL: Duration = Duration::from_millis(100);
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_ERROR_STATUS: u64 = 400;

#[derive(Deserialize)]
pub struct Verify {
    url: String,
    text: Option<String>,
}

impl Work for Verify {
    fn address(&self) -> JobTarget {
        JobTarget::default()
    }

    fn time_allowed(&self) -> Duration {
        LOAD_TIMEOUT + 2 * SCREENSHOT_TIMEOUT
    }

    /// A page that is found wanting is a reply too, so that it can carry its screenshot.
    async fn serve(&self, job: &Job) -> Result<Reply> {
        let url = job.browser.shared.guard.admit(&self.url).await?;
        let hidden = job.browser.open_isolated_tab().await?;
        let tab = &hidden.tab;
        let looking = async {
            job.go(tab, &Destination::Url(url)).await?;
            let status = tab
                .page()
                .await?
                .call::<Value>("resourceTimeline", &[])
                .await?["status"]
                .take();
            if status
                .as_u64()
                .is_none_or(|status| status >= FIRST_ERROR_STATUS)
            {
                return Err(Error::failed(
                    ErrorCode::BrowserNavigationError,
                    format!("it answered with status {status}"),
                ));
            }
            let deadline = Instant::now() + TEXT_TIMEOUT;
            while let Some(wanted) = self.text.as_ref().filter(|text| !text.trim().is_empty()) {
                match shows(tab, wanted).await {
                    Ok(true) => break,
                    Ok(_) | Err(Error::DocumentGone) if Instant::now() < deadline => {
                        sleep(TEXT_POLL).await
                    }
                    Ok(_) => {
                        return Err(Error::failed(
                            ErrorCode::BrowserNavigationError,
                            format!("it does not show {wanted:?}"),
                        ));
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(status)
        };
        let flaw = match timeout(LOAD_TIMEOUT, looking).await {
            Ok(Ok(status)) => return Ok(json!({"url": tab.state().url, "status": status}).into()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => {
                drop(timeout(SCREENSHOT_TIMEOUT, tab.stop_loading()).await);
                format!("it did not load within {}s", LOAD_TIMEOUT.as_secs())
            }
        };
        let value = json!({"url": tab.state().url, "flaw": flaw});
        let framing = CaptureOptions {
            full_page: false,
            jpeg_quality: None,
            css_pixels: true,
            max_width: None,
        };
        Ok(
            match timeout(SCREENSHOT_TIMEOUT, async {
                tab.page().await?.capture(&framing).await
            })
            .await
            {
                Ok(Ok(picture)) => Reply::with_picture(value, picture, "/screenshot"),
                _ => value.into(),
            },
        )
    }
}

async fn shows(tab: &Arc<Tab>, text: &str) -> Result<bool> {
    let (is_shown, _) = tab
        .page()
        .await?
        .read(
            FrameReader::everywhere("showsWords"),
            &[json!({"text": text})],
        )
        .await?;
    Ok(is_shown)
}

pub fn report(ending: JobResult) -> Report {
    match ending.result {
        Ok(Reply { value, attachment }) => {
            let error = value["flaw"]
                .as_str()
                .map(|flaw| Problem::new(ErrorCode::VerifyFailed, flaw));
            let outcome = if error.is_some() {
                Outcome::Failed
            } else {
                Outcome::Succeeded
            };
            Report {
                error,
                value: value.to_string(),
                attachment,
                ..Report::of(outcome)
            }
        }
        Err(error) => ending.progress.report(&error),
    }
}
