//! `coordinate-diagnostics`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Method, Shot,
    interaction::{DEFAULT_SWIPE_MS, DEFAULT_SWIPE_STEPS},
    screenshot,
};
use crate::{
    error::Result,
    job::{Job, Reply},
    tab::{Page, Point},
};

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Labelled<T> {
    #[serde(flatten)]
    what: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_selector: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Action {
    Tap(Point),
    Swipe {
        from: Point,
        to: Point,
        duration_ms: Option<u16>,
        steps: Option<u8>,
    },
    Scroll {
        delta_x: Option<f64>,
        delta_y: Option<f64>,
    },
}

pub async fn run(job: &Job, method: Method<'_>) -> Result<Reply> {
    let points: Vec<Labelled<Point>> = method.parse::<Option<_>>("points")?.unwrap_or_default();
    let actions: Vec<Labelled<Action>> = method.parse::<Option<_>>("actions")?.unwrap_or_default();
    let page = job.page().await?;
    let mut value = json!({
        "coordinateSpace": "viewport-css-pixels", "inputSource": "trusted",
        "inputCapabilities": {"trustedNativeInput": true, "availableInputSources": ["trusted"]},
    });
    if let Some(expression) = method.text("setupExpression") {
        value["setupResult"] = job.evaluate(&page, expression).await?.result;
    }
    value["viewport"] = page.call("inspectViewport", &[]).await?;
    let (mut seen, mut done) = (Vec::<Value>::new(), Vec::new());
    for point in points {
        seen.push(page.call("inspectPoint", &[json!(point)]).await?);
    }
    for action in actions {
        done.push(perform(job, &page, action).await?);
    }
    value["classification"] = classify(
        seen.iter()
            .chain(&done)
            .filter_map(|it| it["matchesExpected"].as_bool())
            .collect(),
    );
    value["eventLog"] = done
        .iter()
        .filter_map(|action| action["events"].as_array())
        .flatten()
        .cloned()
        .collect();
    (value["points"], value["actions"]) = (seen.into(), done.into());
    if let Some(expression) = method.text("exportExpression") {
        value["exportResult"] = job.evaluate(&page, expression).await?.result;
    }
    if method.flag("captureScreenshot") != Some(true) {
        return Ok(value.into());
    }
    let [format, resolution] = ["screenshotFormat", "screenshotResolution"]
        .map(|name| method.text(name).map(str::to_owned));
    let shot = screenshot(
        &page,
        &Shot {
            format,
            resolution,
            ..Shot::default()
        },
        "viewport",
        "/screenshot/image",
    )
    .await?;
    value["screenshot"] = shot.value;
    Ok(Reply {
        value,
        attachment: shot.attachment,
    })
}

async fn perform(job: &Job, page: &Page, action: Labelled<Action>) -> Result<Value> {
    page.call::<()>("startEventLog", &[]).await?;
    match action.what {
        Action::Tap(point) => job.tap(page, point).await?,
        Action::Swipe {
            from,
            to,
            duration_ms,
            steps,
        } => {
            let duration = Duration::from_millis(duration_ms.map_or(DEFAULT_SWIPE_MS, u64::from));
            job.swipe(
                page,
                [from, to],
                duration,
                steps.map_or(DEFAULT_SWIPE_STEPS as u32, u32::from),
            )
            .await?;
        }
        Action::Scroll { delta_x, delta_y } => {
            job.scroll(
                page,
                Point {
                    x: delta_x.unwrap_or(0.0),
                    y: delta_y.unwrap_or(0.0),
                },
            )
            .await?;
        }
    }
    let mut result: Value = page
        .call("endEventLog", &[json!(action.expected_selector)])
        .await?;
    result["type"] = json!(action.what)["type"].take();
    (result["label"], result["accepted"]) = (action.label.into(), true.into());
    Ok(result)
}

fn classify(matches: Vec<bool>) -> Value {
    let missed = matches.iter().filter(|matched| !**matched).count();
    let (status, reason) = match missed {
        _ if matches.is_empty() => ("needs-review", "nothing had an expectedSelector".to_owned()),
        0 => (
            "pass",
            "everything met the element that was expected".to_owned(),
        ),
        _ => (
            "fail",
            format!(
                "{missed} of {} met another element than was expected",
                matches.len()
            ),
        ),
    };
    json!({"status": status, "reason": reason})
}
