//! The mouse, the keyboard and a finger.

use std::time::Duration;

use serde_json::{Value, json};

use super::Method;
use crate::{
    error::Result,
    job::{FieldContent, Job, TextEntry},
    limits::DEFAULT_TIMEOUT,
    tab::{Click, FoundElement, Key, Point, Target},
};

const DEFAULT_KEY_DELAY_MS: u64 = 50;
pub const DEFAULT_SWIPE_MS: u64 = 400;
pub const DEFAULT_SWIPE_STEPS: u64 = 20;
/// Chromium hands over one move of a finger for each frame.
const SWIPE_STEP_ALLOWANCE: Duration = Duration::from_millis(40);
const ON_ELEMENT: &[&str] = &[
    "click",
    "click-annotation",
    "fill",
    "fill-annotation",
    "type",
    "select-option",
    "check",
    "uncheck",
    "set-input-files",
];

pub fn time_allowed(method: Method<'_>) -> Option<Duration> {
    if method.name() == "swipe" {
        let (duration, steps) = pace(method);
        return Some(
            duration + SWIPE_STEP_ALLOWANCE * steps + method.timeout().unwrap_or(DEFAULT_TIMEOUT),
        );
    }
    let text = method.text("value").unwrap_or(method.words("text"));
    ON_ELEMENT
        .contains(&method.name())
        .then(|| method.max_wait() + entry(method).time_for(text) + DEFAULT_TIMEOUT)
}

fn entry(method: Method<'_>) -> TextEntry {
    let append = method.name() == "type";
    let pause = Duration::from_millis(method.count("delay").unwrap_or(DEFAULT_KEY_DELAY_MS));
    TextEntry {
        append,
        pause: (append || method.text("mode") == Some("typing")).then_some(pause),
    }
}

fn pace(method: Method<'_>) -> (Duration, u32) {
    let duration = Duration::from_millis(method.count("durationMs").unwrap_or(DEFAULT_SWIPE_MS));
    (
        duration,
        method.count("steps").unwrap_or(DEFAULT_SWIPE_STEPS) as u32,
    )
}

/// Numbers belong to the top document, as screenshots do.
async fn subject<'a>(job: &Job, method: Method<'a>) -> Result<(crate::tab::Page, Target<'a>)> {
    Ok(match method.count("index") {
        Some(index) => (job.page().await?, Target::Annotation(index)),
        None => (job.frame().await?, method.target()),
    })
}

/// Every reply says which element it was, and how many others the selector would have fitted.
fn reply(found: FoundElement, mut fields: Value) -> Value {
    fields["element"] = found.facts.description;
    fields["matches"] = found.facts.matches.into();
    fields
}

pub async fn click(job: &Job, method: Method<'_>) -> Result<Value> {
    let (page, target) = subject(job, method).await?;
    Ok(reply(
        job.click(&page, target, Click::PLAIN, method.max_wait())
            .await?,
        json!({}),
    ))
}

pub async fn fill(job: &Job, method: Method<'_>) -> Result<Value> {
    let ((page, target), value) = (subject(job, method).await?, method.words("value"));
    let (found, held) = job
        .enter_text(&page, target, value, entry(method), method.max_wait())
        .await?;
    let mut fields = match held {
        // What is left of a secret could not be masked.
        FieldContent::Text(held) if held != value => {
            json!({"value": (!job.has_secrets()).then_some(held), "altered": true})
        }
        FieldContent::Text(_) | FieldContent::NotRead => json!({"value": value}),
        FieldContent::Unknown => json!({"value": null}),
    };
    if let Some(selector) = method.text("selector") {
        fields["selector"] = selector.into();
    }
    Ok(reply(found, fields))
}

pub async fn type_text(job: &Job, method: Method<'_>) -> Result<Value> {
    let target = if method.text("selector").is_some() {
        method.target()
    } else {
        Target::Focus(())
    };
    let text = method.words("text");
    let (found, _) = job
        .enter_text(
            &job.frame().await?,
            target,
            text,
            entry(method),
            method.max_wait(),
        )
        .await?;
    Ok(reply(found, json!({"typed": text})))
}

pub async fn select(job: &Job, method: Method<'_>) -> Result<Value> {
    let (page, target) = subject(job, method).await?;
    let (choices, add) = (json!([method.words("value")]), method.call.flag("add"));
    let choice = job
        .select(&page, target, choices, add, method.max_wait())
        .await?;
    let mut value = json!({"selected": choice.chosen[0]});
    if !choice.deselected.is_empty() {
        value["deselected"] = choice.deselected.into();
    }
    Ok(reply(choice.list, value))
}

pub async fn tick(job: &Job, method: Method<'_>) -> Result<Value> {
    let ((page, target), wanted) = (subject(job, method).await?, method.name() == "check");
    Ok(reply(
        job.tick(&page, target, wanted, method.max_wait()).await?,
        json!({"checked": wanted}),
    ))
}

pub async fn press(job: &Job, method: Method<'_>) -> Result<Value> {
    let mut chord: Vec<String> = method.parse::<Option<_>>("modifiers")?.unwrap_or_default();
    chord.push(method.words("key").to_owned());
    let key = Key::read(&chord.join("+"))?.with_code(method.text("code"));
    job.press(&job.frame().await?, &key).await?;
    Ok(json!({"key": chord.join("+")}))
}

pub async fn tap(job: &Job, method: Method<'_>) -> Result<Value> {
    let page = job.page().await?;
    let [x, y] = ["x", "y"].map(|name| method.number(name).unwrap_or_default());
    let last_scale = page.tab.notes().screenshot_scale;
    let scale = match method.text("coordinateSpace") {
        Some("screenshot") => last_scale.unwrap_or(page.view().await?.device_pixel_ratio),
        _ => 1.0,
    };
    let offset = job.browser.shared.user_data.read().tap_offset;
    let point = Point {
        x: x / scale + offset.x,
        y: y / scale + offset.y,
    };
    let diagnostics: Value = page.call("inspectPoint", &[json!(point)]).await?;
    job.tap(&page, point).await?;
    Ok(json!({
        "x": x, "y": y, "appliedX": point.x, "appliedY": point.y, "offsetX": offset.x, "offsetY": offset.y,
        "diagnostics": diagnostics,
    }))
}

pub async fn swipe(job: &Job, method: Method<'_>) -> Result<Value> {
    let ((duration, steps), from, to) = (
        pace(method),
        method.parse::<Point>("from")?,
        method.parse::<Point>("to")?,
    );
    job.swipe(&job.page().await?, [from, to], duration, steps)
        .await?;
    let direction = match (to.x - from.x, to.y - from.y) {
        (across, down) if across.abs() > down.abs() => {
            if across > 0.0 {
                "right"
            } else {
                "left"
            }
        }
        (_, down) => {
            if down > 0.0 {
                "down"
            } else {
                "up"
            }
        }
    };
    Ok(
        json!({"from": from, "to": to, "durationMs": duration.as_millis(), "steps": steps, "direction": direction}),
    )
}
