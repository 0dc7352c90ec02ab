//! The steps of Kelpie's version 1 scripts, which run no JavaScript and allow no doubt about a
//! target.

use std::time::Duration;

use drover_ops::operations::{Params, browser::MAX_TIMEOUT_MS};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    error::{Error, Result},
    job::{Change, Job, JobTarget, Reply, TextEntry, Work, retry_until_usable},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT, ELEMENT_POLL},
    methods::{Shot, screenshot},
    tab::{Click, Destination, Key, Page, Point, Purpose, Target},
};

const MAX_TEXT_CHARS: usize = 16_000;

#[derive(Deserialize)]
#[serde(
    tag = "action",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum Action {
    Navigate {
        url: String,
    },
    #[serde(alias = "tap")]
    Click {
        target: Aim,
    },
    Fill(Text),
    Type(Text),
    PressKey {
        key: String,
    },
    Scroll {
        delta_y: f64,
        delta_x: Option<f64>,
    },
    WaitReady {
        state: Option<Readiness>,
        selector: Option<String>,
        timeout_ms: Option<u64>,
    },
    Assert {
        target: Aim,
        state: Expected,
        timeout_ms: Option<u64>,
    },
    Screenshot {
        #[serde(rename = "name")]
        _name: Option<String>,
    },
    Commentary(Caption),
    Output {
        name: String,
        source: Source,
    },
    Extract {
        name: String,
        params: Value,
    },
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Aim {
    Role { role: String, name: String },
    Label { label: String },
    Selector { selector: String },
    Point { x: f64, y: f64 },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Text {
    target: Aim,
    text: String,
    #[serde(rename = "sensitive")]
    _sensitive: Option<bool>,
    typing_delay_ms: Option<u16>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Caption {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    Interactive,
    Complete,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expected {
    Visible,
    Hidden,
    Enabled,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Url,
    Title,
    Status,
}

impl Action {
    pub fn read(params: Params) -> std::result::Result<Self, String> {
        match serde_json::from_value(params.into()).map_err(|error| error.to_string())? {
            Self::Fill(entry) | Self::Type(entry)
                if entry.text.chars().count() > MAX_TEXT_CHARS =>
            {
                Err(format!("`text` has more than {MAX_TEXT_CHARS} characters"))
            }
            action => Ok(action),
        }
    }

    pub fn output_name(&self) -> Option<String> {
        match self {
            Self::Output { name, .. } | Self::Extract { name, .. } => Some(name.clone()),
            _ => None,
        }
    }

    fn entry(&self) -> Option<(&Text, TextEntry)> {
        let (Self::Fill(text) | Self::Type(text)) = self else {
            return None;
        };
        let (append, pause) = (
            matches!(self, Self::Type(_)),
            text.typing_delay_ms
                .map(|ms| Duration::from_millis(ms.into())),
        );
        Some((
            text,
            TextEntry {
                append,
                pause: pause.or(append.then_some(Duration::ZERO)),
            },
        ))
    }
}

impl Aim {
    async fn steps(&self, page: &Page) -> Result<[Value; 1]> {
        Ok([match self {
            Self::Role { role, name } => {
                json!({"kind": "role", "role": role, "name": name, "exact": true})
            }
            Self::Label { label } => json!({"kind": "label", "value": label, "exact": true}),
            Self::Selector { selector } => json!({"kind": "css", "value": selector}),
            Self::Point { x, y } => {
                let there: Value = page
                    .call("inspectPoint", &[json!({"x": x, "y": y})])
                    .await?;
                json!({"kind": "css", "value": there["elementFromPoint"]["selector"].as_str().unwrap_or(":not(*)")})
            }
        }])
    }
}

/// A step, and the tab that it is taken in.
pub struct Bound<'a> {
    pub action: &'a Action,
    pub tab: &'a str,
}

impl Work for Bound<'_> {
    fn address(&self) -> JobTarget {
        JobTarget {
            tab_id: Some(self.tab.to_owned()),
            document: None,
        }
    }

    fn time_allowed(&self) -> Duration {
        match (self.action, self.action.entry()) {
            (Action::WaitReady { timeout_ms, .. } | Action::Assert { timeout_ms, .. }, _) => {
                timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| {
                    Duration::from_millis(ms.min(MAX_TIMEOUT_MS as u64))
                })
            }
            (_, entry) => {
                DEFAULT_TIMEOUT
                    + entry.map_or(Duration::ZERO, |(text, entry)| entry.time_for(&text.text))
            }
        }
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        if let Action::Navigate { url } = self.action {
            let url = job.admit(url).await?;
            return job
                .go(&job.tab().await?, &Destination::Url(url))
                .await
                .map(|()| json!({}).into());
        }
        let page = job.page().await?;
        if let Some((text, entry)) = self.action.entry() {
            let steps = text.target.steps(&page).await?;
            job.enter_text(
                &page,
                Target::Locator(&steps),
                &text.text,
                entry,
                DEFAULT_ELEMENT_WAIT,
            )
            .await?;
        }
        match self.action {
            Action::Click {
                target: Aim::Point { x, y },
            } => job.tap(&page, Point { x: *x, y: *y }).await?,
            Action::Click { target } => {
                let steps = target.steps(&page).await?;
                job.click(
                    &page,
                    Target::Locator(&steps),
                    Click::PLAIN,
                    DEFAULT_ELEMENT_WAIT,
                )
                .await?;
            }
            Action::PressKey { key } => job.press(&page, &Key::read(key)?).await?,
            Action::Scroll { delta_y, delta_x } => {
                job.scroll(
                    &page,
                    Point {
                        x: delta_x.unwrap_or(0.0),
                        y: *delta_y,
                    },
                )
                .await?
            }
            Action::WaitReady {
                state, selector, ..
            } => {
                let ready = |now: String| {
                    now == "complete"
                        || now == "interactive" && *state == Some(Readiness::Interactive)
                };
                while !ready(page.call("readyState", &[]).await?) {
                    sleep(ELEMENT_POLL).await;
                }
                if let Some(selector) = selector {
                    await_state(job, &page, Target::selector(selector), "visible").await?;
                }
            }
            Action::Assert { target, state, .. } => {
                let steps = target.steps(&page).await?;
                let state = match state {
                    Expected::Visible => "visible",
                    Expected::Hidden => "hidden",
                    Expected::Enabled => "enabled",
                };
                await_state(job, &page, Target::Locator(&steps), state).await?;
            }
            Action::Screenshot { .. } => {
                return screenshot(&page, &Shot::default(), "viewport", "/image").await;
            }
            Action::Commentary(caption) => {
                job.change(
                    Change::Script,
                    page.call::<Value>("showCommentary", &[json!(caption)]),
                )
                .await?;
            }
            Action::Output { source, .. } => {
                let output = match source {
                    Source::Url => page.url.clone().into(),
                    Source::Title => page.title().await?.into(),
                    Source::Status => {
                        page.call::<Value>("resourceTimeline", &[]).await?["status"].take()
                    }
                };
                return Ok(json!({"output": output}).into());
            }
            Action::Extract { params, .. } => {
                if !params["fields"].is_array() {
                    return Err(Error::invalid("`params` needs a list of `fields`"));
                }
                let scope = Target::selector(params["scope"].as_str().unwrap_or(":root"));
                let root =
                    retry_until_usable(DEFAULT_ELEMENT_WAIT, || page.find(scope, Purpose::Read))
                        .await?
                        .element;
                let output: Value = root
                    .call("extractFields", std::slice::from_ref(params))
                    .await?;
                return Ok(json!({"output": output}).into());
            }
            Action::Navigate { .. } | Action::Fill(_) | Action::Type(_) => {}
        }
        Ok(json!({}).into())
    }
}

async fn await_state(job: &Job, page: &Page, target: Target<'_>, state: &str) -> Result<()> {
    job.await_state(state, || {
        Box::pin(async { Ok(page.find(target, Purpose::Wait).await) })
    })
    .await
    .map(drop)
}
