//! Waiting for an element.

use std::time::Duration;

use drover_proto::time::millis;
use serde_json::{Value, json};

use super::Method;
use crate::{error::Result, job::Job, tab::Purpose};

const DEFAULT_WAIT: Duration = Duration::from_secs(5);

pub fn time_allowed(method: Method<'_>) -> Option<Duration> {
    (method.name() == "wait-for-element").then(|| method.timeout().unwrap_or(DEFAULT_WAIT))
}

pub async fn await_element(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let look = async || {
        Ok(job
            .frame_of(tab.clone())
            .await?
            .find(method.target(), Purpose::Wait)
            .await)
    };
    let element = job
        .await_state(method.text("state").unwrap_or("visible"), || {
            Box::pin(look())
        })
        .await?;
    Ok(json!({"element": element, "waitTime": millis(job.begun.elapsed())}))
}
