//! Carries out a browser-control request.

use std::time::Duration;

use drover_ops::operations::{
    Call,
    browser::{
        control,
        control::{VERSION, method_names},
    },
};
use drover_proto::ErrorCode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::locators;
use crate::{
    browser::shown_address,
    error::{Error, Result},
    job::{Job, JobTarget, Reply, TextEntry, Work},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT},
    tab::{CaptureOptions, Click, Destination, FrameReader, Key, Page, Point, Target},
};

const DEFAULT_MAX_ELEMENTS: f64 = 200.0;
const DEFAULT_MAX_CHARS: f64 = 16_000.0;
/// The schema allows more, but a device takes no longer than a Kelpie client waits.
const MAX_SERVED_TIMEOUT_MS: f64 = 30_000.0;

pub struct Request {
    checked: control::Request,
    document: Option<String>,
    pub timeout: Duration,
}

impl Request {
    pub fn check(call: &Call) -> Result<Self> {
        let checked = control::Request::check(&call.params)
            .map_err(|it| Error::declined(it.code(), it.message))?;
        let timeout = match checked.params.get("timeoutMs").and_then(Value::as_f64) {
            None => DEFAULT_TIMEOUT,
            Some(ms @ 1.0..=MAX_SERVED_TIMEOUT_MS) => Duration::from_millis(ms as u64),
            Some(_) => {
                return Err(Error::declined(
                    ErrorCode::BrowserUnsupported,
                    format!("give a `timeoutMs` from 1 to {MAX_SERVED_TIMEOUT_MS}"),
                ));
            }
        };
        Ok(Self {
            checked,
            document: call
                .params
                .get("document")
                .and_then(Value::as_str)
                .map(str::to_owned),
            timeout,
        })
    }

    pub fn method(&self) -> &'static str {
        self.checked.method
    }

    /// A parameter, which has passed its rule if it is there.
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.checked.params.get(name)?).ok()
    }

    pub fn text(&self, name: &str) -> &str {
        self.checked
            .params
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }
}

impl Work for Request {
    fn address(&self) -> JobTarget {
        JobTarget {
            tab_id: self
                .checked
                .tab_id
                .clone()
                .filter(|_| self.checked.needs_tab()),
            document: self.document.clone(),
        }
    }

    fn time_allowed(&self) -> Duration {
        self.timeout + locators::time_to_act(self)
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        let value = match self.method() {
            "capabilities" => {
                json!({"version": VERSION, "methods": method_names(), "extensions": ["kelpie"]})
            }
            "documentation" => include_str!("documentation.txt").into(),
            "tabs.list" => job.describe_tabs().await?.into(),
            "tabs.new" => {
                let url = match self.text("url") {
                    "" => None,
                    url => Some(job.admit(url).await?),
                };
                job.open_tab(job.default_store().await?, url, None).await?
            }
            "tabs.select" => job.select_tab().await.map(|_| Value::Null)?,
            "tabs.close" => job.close_tab().await.map(|_| Value::Null)?,
            "tab.goto" => {
                let url = job.admit(self.text("url")).await?;
                json!(job.go(&job.tab().await?, &Destination::Url(url)).await?)
            }
            "tab.back" => json!(job.step(&job.tab().await?, -1).await?),
            "tab.forward" => json!(job.step(&job.tab().await?, 1).await?),
            "tab.reload" => json!(job.go(&job.tab().await?, &Destination::Reload).await?),
            "tab.url" => shown_address(job.tab().await?.state().url).into(),
            "tab.title" => job.browser.title(&job.tab().await?).await?.into(),
            "tab.snapshot" => snapshot(job, self).await?,
            "tab.click" => json!(click(job, self.text("ref")).await?),
            "tab.type" => json!(append(job, self.text("ref"), self.text("text")).await?),
            "tab.screenshot" => return screenshot(job, self).await,
            "page.press" => json!(
                job.press(&job.page().await?, &Key::read(self.text("key"))?)
                    .await?
            ),
            "page.scroll" => {
                let by = Point {
                    x: self.param("deltaX").unwrap_or(0.0),
                    y: self.param("deltaY").unwrap_or(0.0),
                };
                json!(job.scroll(&job.page().await?, by).await?)
            }
            _ => locators::serve(job, self).await?,
        };
        Ok(value.into())
    }
}

async fn snapshot(job: &Job, request: &Request) -> Result<Value> {
    let page = job.page().await?;
    let max_elements = request.param("maxElements").unwrap_or(DEFAULT_MAX_ELEMENTS);
    let max_chars = request.param("maxChars").unwrap_or(DEFAULT_MAX_CHARS);
    let params = json!({"prefix": page.tab.begin_snapshot(), "maxElements": max_elements, "maxChars": max_chars});
    let reader = FrameReader {
        in_frames: "snapshotEntries",
        in_page: "snapshotJson",
    };
    let (json, answers) = page.read::<String>(reader, &[params]).await?;
    let unreadable = |error| {
        Error::failed(
            ErrorCode::BrowserEvalError,
            format!("the snapshot cannot be read: {error}"),
        )
    };
    let mut snapshot: Value = json.parse().map_err(unreadable)?;
    if !answers.unread.is_empty() {
        snapshot["truncated"] = true.into();
    }
    Ok(snapshot)
}

/// The page on which a reference still holds. The page's script checks that its node is still
/// there.
async fn page_of(job: &Job, reference: &str) -> Result<Page> {
    let page = job.page().await?;
    if page
        .tab
        .state()
        .snapshot
        .is_some_and(|name| reference.starts_with(&name))
    {
        return Ok(page);
    }
    let message = "the ref is not from this tab's latest snapshot, or the page has changed since; \
                   take a new snapshot";
    Err(Error::declined(ErrorCode::BrowserStaleReference, message))
}

async fn click(job: &Job, reference: &str) -> Result<()> {
    let page = page_of(job, reference).await?;
    job.click(
        &page,
        Target::Ref(reference),
        Click::PLAIN,
        DEFAULT_ELEMENT_WAIT,
    )
    .await
    .map(drop)
}

async fn append(job: &Job, reference: &str, text: &str) -> Result<()> {
    let (page, entry) = (
        page_of(job, reference).await?,
        TextEntry {
            append: true,
            pause: None,
        },
    );
    match job
        .enter_text(
            &page,
            Target::Ref(reference),
            text,
            entry,
            DEFAULT_ELEMENT_WAIT,
        )
        .await
    {
        Err(Error::Failed(reason)) if reason.code == ErrorCode::BrowserInvalidParams => {
            Err(Error::Declined(reason))
        }
        entered => entered.map(drop),
    }
}

async fn screenshot(job: &Job, request: &Request) -> Result<Reply> {
    let is_jpeg = request.text("format") == "jpeg";
    let quality = request.param::<f64>("quality").map(|quality| quality as u8);
    if quality.is_some() && !is_jpeg {
        return Err(Error::declined(
            ErrorCode::BrowserUnsupported,
            "only a jpeg has a `quality`; leave it out",
        ));
    }
    let (full_page, jpeg_quality) = (
        request.param("fullPage") == Some(true),
        quality.or(is_jpeg.then_some(80)),
    );
    let picture = job
        .page()
        .await?
        .capture(&CaptureOptions {
            full_page,
            jpeg_quality,
            ..CaptureOptions::default()
        })
        .await?;
    let value = json!({"type": "image", "mimeType": format!("image/{}", picture.format)});
    Ok(Reply::with_picture(value, picture, "/value/data"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_help_has_every_method() {
        for method in super::method_names() {
            assert!(
                include_str!("documentation.txt").contains(&format!("\n{method} ")),
                "{method}"
            );
        }
    }
}
