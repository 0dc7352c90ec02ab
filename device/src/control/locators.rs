//! The `locator.*` methods. Steps of the kind `frame` are taken here, and all others by the page.

use std::{sync::Arc, time::Duration};

use drover_engine::MouseButton;
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Request;
use crate::{
    error::Result,
    job::{Job, TextEntry, retry_until_usable},
    limits::DEFAULT_TIMEOUT,
    tab::{Click, FoundElement, Key, Page, Purpose, Tab, Target, modifier_bits},
};

const TYPING: TextEntry = TextEntry {
    append: true,
    pause: Some(Duration::ZERO),
};

/// A locator's timeout is for finding its element, so that an error can say what was in the way.
pub fn time_to_act(request: &Request) -> Duration {
    match request.method() {
        "locator.waitFor" => Duration::ZERO,
        method if method.starts_with("locator.") => {
            DEFAULT_TIMEOUT + TYPING.time_for(request.text("text"))
        }
        _ => Duration::ZERO,
    }
}

/// The document that the last of the steps are to be taken in, and those steps.
async fn descend<'a>(
    job: &Job,
    tab: &Arc<Tab>,
    mut steps: &'a [Value],
) -> Result<(Page, &'a [Value])> {
    let mut page = job.page_of(tab.clone()).await?;
    while let Some(at) = steps.iter().position(|step| step["kind"] == "frame") {
        let to_frame = [
            &steps[..at],
            &[json!({"kind": "css", "value": steps[at]["value"]})],
        ]
        .concat();
        (page, steps) = (
            page.find(Target::Locator(&to_frame), Purpose::Frame)
                .await?
                .element
                .enter()
                .await?,
            &steps[at + 1..],
        );
    }
    Ok((page, steps))
}

async fn find(job: &Job, tab: &Arc<Tab>, steps: &[Value]) -> Result<FoundElement> {
    let (page, rest) = descend(job, tab, steps).await?;
    page.find(Target::Locator(rest), Purpose::Read).await
}

/// No frame means no element.
fn unless_missing<T>(looked: Result<T>) -> Result<Option<T>> {
    match looked {
        Err(error) if error.code() == ErrorCode::BrowserElementNotFound => Ok(None),
        looked => looked.map(Some),
    }
}

pub async fn serve(job: &Job, request: &Request) -> Result<Value> {
    let steps: Vec<Value> = request.param("locator").unwrap_or_default();
    let action = request.method().trim_start_matches("locator.");
    if action == "waitFor" {
        let (tab, state) = (job.shared_tab().await?, request.param::<String>("state"));
        let look = || Box::pin(async { Ok(find(job, &tab, &steps).await) }) as _;
        return job
            .await_state(state.as_deref().unwrap_or("visible"), look)
            .await
            .map(|_| Value::Null);
    }
    let tab = job.tab().await?;
    match action {
        "count" => {
            let Some((page, rest)) = unless_missing(descend(job, &tab, &steps).await)? else {
                return Ok(0.into());
            };
            return page
                .call("countLocated", &[json!(Target::Locator(rest))])
                .await;
        }
        "isVisible" => {
            let found = unless_missing(find(job, &tab, &steps).await)?;
            return Ok(found
                .is_some_and(|found| found.facts.sight["visible"] == true)
                .into());
        }
        _ => {}
    }
    let left = || request.timeout.saturating_sub(job.begun.elapsed());
    let (page, rest) = retry_until_usable(left(), || descend(job, &tab, &steps)).await?;
    let target = Target::Locator(rest);
    match action {
        "click" | "dblclick" => {
            let held: Vec<String> = request.param("modifiers").unwrap_or_default();
            let how = Click {
                button: match request.text("button") {
                    "right" => MouseButton::Right,
                    "middle" => MouseButton::Middle,
                    _ => MouseButton::Left,
                },
                count: if action == "dblclick" { 2 } else { 1 },
                modifiers: modifier_bits(held.iter().map(String::as_str)).unwrap_or(0),
            };
            job.click(&page, target, how, left()).await?;
        }
        "fill" => drop(
            job.enter_text(
                &page,
                target,
                request.text("value"),
                TextEntry::REPLACE,
                left(),
            )
            .await?,
        ),
        "type" => drop(
            job.enter_text(&page, target, request.text("text"), TYPING, left())
                .await?,
        ),
        "press" => {
            let key = Key::read(request.text("key"))?;
            retry_until_usable(left(), || {
                page.find_then::<()>(target, Purpose::Read, "focusTarget", &[])
            })
            .await?;
            job.press(&page, &key).await?;
        }
        "check" | "uncheck" => drop(job.tick(&page, target, action == "check", left()).await?),
        "selectOption" => {
            let choices = request
                .param::<Vec<Value>>("value")
                .unwrap_or_else(|| request.param("value").into_iter().collect());
            let chosen = job
                .select(&page, target, choices.into(), false, left())
                .await?
                .chosen;
            return Ok(chosen
                .as_array()
                .into_iter()
                .flatten()
                .map(|option| option["value"].clone())
                .collect());
        }
        _ => {
            let arguments = [json!(action), json!(request.text("name"))];
            return Ok(retry_until_usable(left(), || {
                page.find_then(target, Purpose::Read, "readTarget", &arguments)
            })
            .await?
            .1);
        }
    }
    Ok(Value::Null)
}
