//! `click`, `fill` and `evaluate`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::{
    fault::Result,
    job::{Change, Entry, Job, Reply, Target},
    limits::{DEFAULT_ELEMENT_WAIT, DEFAULT_TIMEOUT},
};

const DEFAULT_KEY_DELAY_MS: u64 = 50;
/// What a page may take over each typed key, besides the delay.
const KEY_ALLOWANCE: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
pub struct Click {
    selector: String,
    timeout: Option<u64>,
}

#[derive(Deserialize)]
pub struct Fill {
    selector: String,
    value: String,
    mode: Option<String>,
    delay: Option<u64>,
    timeout: Option<u64>,
}

#[derive(Deserialize)]
pub struct Evaluate {
    expression: String,
}

impl Click {
    pub fn time_allowed(&self) -> Duration {
        patience(self.timeout) + DEFAULT_TIMEOUT
    }
}

impl Fill {
    pub fn time_allowed(&self) -> Duration {
        let typing = match self.entry() {
            Entry::Type(pause) => (pause + KEY_ALLOWANCE) * self.value.chars().count() as u32,
            _ => Duration::ZERO,
        };
        patience(self.timeout) + typing + DEFAULT_TIMEOUT
    }

    fn entry(&self) -> Entry {
        match self.mode.as_deref() {
            Some("typing") => Entry::Type(Duration::from_millis(self.delay.unwrap_or(DEFAULT_KEY_DELAY_MS))),
            _ => Entry::Replace,
        }
    }
}

fn patience(timeout: Option<u64>) -> Duration {
    timeout.map_or(DEFAULT_ELEMENT_WAIT, Duration::from_millis)
}

pub async fn click(job: &Job, params: Click) -> Result<Reply> {
    let page = job.page().await?;
    let element = job.click(&page, Target::Selector(&params.selector), patience(params.timeout)).await?;
    Ok(json!({"element": element}).into())
}

pub async fn fill(job: &Job, params: Fill) -> Result<Reply> {
    let page = job.page().await?;
    let target = Target::Selector(&params.selector);
    let held = job.enter(&page, target, &params.value, params.entry(), patience(params.timeout)).await?;
    Ok(json!({"selector": params.selector, "value": held.unwrap_or(params.value)}).into())
}

pub async fn evaluate(job: &Job, params: Evaluate) -> Result<Reply> {
    let page = job.page().await?;
    // Sent to a page that is stuck, the script would run whenever that came free.
    page.confirm().await?;
    let result = job.change(Change::Script, page.evaluate(&params.expression)).await?;
    Ok(json!({"result": result}).into())
}
