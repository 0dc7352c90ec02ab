//! `coordinate-diagnostics`, which says what is at points and what input there reaches.

use std::time::Duration;

use drover_ops::operations::{
    Call, browser,
    browser::{ImageOptions, Resolution},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{executor::JobMethod, screenshots::screenshot};
use crate::{
    dialect::parse_list,
    error::Result,
    job::{Job, Reply},
    tab::{Page, Point},
};

const DEFAULT_SWIPE_MS: u16 = 400;
const DEFAULT_SWIPE_STEPS: u8 = 20;
const JPEG_QUALITY: u64 = 80;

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
enum Gesture {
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

impl JobMethod for browser::CoordinateDiagnostics {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let points: Vec<Labelled<Point>> =
            parse_list("points", self.points.as_deref().unwrap_or_default())?;
        let gestures: Vec<Labelled<Gesture>> =
            parse_list("actions", self.actions.as_deref().unwrap_or_default())?;
        let page = job.page().await?;
        let mut value = json!({
            "coordinateSpace": "viewport-css-pixels", "inputSource": "trusted",
            "inputCapabilities": {"trustedNativeInput": true, "availableInputSources": ["trusted"]},
        });
        if let Some(expression) = &self.setup_expression {
            value["setupResult"] = job.evaluate(&page, expression).await?.result;
        }
        value["viewport"] = page.call("inspectViewport", &[]).await?;
        let mut inspected = Vec::new();
        for point in points {
            inspected.push(page.call("inspectPoint", &[json!(point)]).await?);
        }
        let mut performed = Vec::new();
        for gesture in gestures {
            performed.push(perform(job, &page, gesture).await?);
        }
        value["classification"] = classify(inspected.iter().chain(&performed));
        let events = performed
            .iter()
            .filter_map(|gesture| gesture["events"].as_array());
        value["eventLog"] = events.flatten().cloned().collect();
        value["points"] = inspected.into();
        value["actions"] = performed.into();
        if let Some(expression) = &self.export_expression {
            value["exportResult"] = job.evaluate(&page, expression).await?.result;
        }
        if !self.capture_screenshot {
            return Ok(value.into());
        }
        let image = ImageOptions {
            full_page: false,
            format: self.screenshot_format,
            quality: JPEG_QUALITY,
            resolution: self.screenshot_resolution,
            max_width: None,
        };
        let shot = screenshot(&page, &image, Resolution::Viewport, "/screenshot/image").await?;
        value["screenshot"] = shot.value;
        Ok(Reply {
            value,
            attachment: shot.attachment,
        })
    }
}

async fn perform(job: &Job, page: &Page, gesture: Labelled<Gesture>) -> Result<Value> {
    page.call::<()>("startEventLog", &[]).await?;
    match gesture.what {
        Gesture::Tap(point) => job.tap(page, point).await?,
        Gesture::Swipe {
            from,
            to,
            duration_ms,
            steps,
        } => {
            let duration = Duration::from_millis(duration_ms.unwrap_or(DEFAULT_SWIPE_MS).into());
            let steps = steps.unwrap_or(DEFAULT_SWIPE_STEPS).into();
            job.swipe(page, from, to, duration, steps).await?;
        }
        Gesture::Scroll { delta_x, delta_y } => {
            let by = Point {
                x: delta_x.unwrap_or(0.0),
                y: delta_y.unwrap_or(0.0),
            };
            job.scroll(page, by).await?;
        }
    }
    let mut result: Value = page
        .call("endEventLog", &[json!(gesture.expected_selector)])
        .await?;
    result["type"] = json!(gesture.what)["type"].take();
    result["label"] = gesture.label.into();
    result["accepted"] = true.into();
    Ok(result)
}

fn classify<'a>(results: impl Iterator<Item = &'a Value>) -> Value {
    let matches: Vec<bool> = results
        .filter_map(|result| result["matchesExpected"].as_bool())
        .collect();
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
