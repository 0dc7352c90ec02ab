//! The viewport's size and turn, the window, and the pretended position.

use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::Method;
use crate::{
    error::{Error, Result},
    job::{Change, Job},
    tab::{Position, Setting, Viewport},
};

pub const NAMES: &[&str] = &[
    "get-viewport",
    "resize-viewport",
    "reset-viewport",
    "get-viewport-presets",
    "set-viewport-preset",
    "get-orientation",
    "set-orientation",
    "set-fullscreen",
    "get-fullscreen",
    "set-geolocation",
    "clear-geolocation",
];
const DEFAULT_ACCURACY: f64 = 10.0;

/// Kelpie's ids, with the width and height when upright.
const PRESETS: &[(&str, u32, u32)] = &[
    ("flip-fold-cover", 360, 380),
    ("book-fold-cover", 360, 800),
    ("compact-base", 393, 852),
    ("standard-pro", 402, 874),
    ("flip-fold-internal", 412, 914),
    ("large-plus", 430, 932),
    ("ultra-pro-max", 440, 956),
    ("book-fold-internal", 904, 1136),
    ("tri-fold-internal", 980, 1120),
    ("ipad-mini", 744, 1133),
    ("ipad-10", 820, 1180),
    ("ipad-pro-11", 834, 1194),
    ("ipad-air-13", 1024, 1366),
    ("ipad-pro-13", 1032, 1376),
    ("laptop-13", 800, 1280),
    ("laptop-15", 900, 1440),
    ("laptop-16", 1117, 1728),
];

fn size((width, height): (u32, u32)) -> Value {
    json!({"width": width, "height": height})
}

fn preset(&(id, width, height): &(&str, u32, u32)) -> Value {
    let viewport = json!({"portrait": size((width, height)), "landscape": size((height, width))});
    json!({"id": id, "name": id.replace('-', " "), "pixels": format!("{width} × {height}"), "viewport": viewport})
}

fn lie(landscape: bool) -> &'static str {
    if landscape { "landscape" } else { "portrait" }
}

pub async fn serve(job: &Job, method: Method<'_>) -> Result<Value> {
    match method.name() {
        "set-geolocation" => {
            let [latitude, longitude] =
                ["latitude", "longitude"].map(|name| method.number(name).unwrap_or_default());
            let position = Position {
                latitude,
                longitude,
                accuracy: method.number("accuracy").unwrap_or(DEFAULT_ACCURACY),
            };
            super::set(job, Setting::Position(Some(position)))
                .await
                .map(|()| json!({"geolocation": position}))
        }
        "clear-geolocation" => super::set(job, Setting::Position(None))
            .await
            .map(|()| json!({})),
        "set-fullscreen" | "get-fullscreen" => fullscreen(job, method).await,
        "get-viewport-presets" => {
            let active = job
                .shared_tab()
                .await?
                .notes()
                .settings
                .viewport
                .and_then(|viewport| viewport.preset);
            Ok(json!({
                "supportsViewportPresets": true, "presets": PRESETS.iter().map(preset).collect::<Value>(),
                "availablePresetIds": PRESETS.iter().map(|(id, ..)| *id).collect::<Value>(), "activePresetId": active,
            }))
        }
        _ => shape(job, method).await,
    }
}

async fn shape(job: &Job, method: Method<'_>) -> Result<Value> {
    let page = job.page().await?;
    let (view, before) = (page.view().await?, page.tab.notes().settings.viewport);
    let plain = |size| Viewport {
        size,
        preset: None,
        landscape: None,
    };
    let mut value = json!({});
    let wanted = match method.name() {
        "resize-viewport" => {
            value["originalViewport"] = size((view.width, view.height));
            let side = |name, now| method.count(name).map_or(now, |given| given as u32);
            Some(plain((
                side("width", view.width),
                side("height", view.height),
            )))
        }
        "set-viewport-preset" => {
            let unknown = || {
                Error::declined(
                    ErrorCode::BrowserInvalidParam,
                    "there is no such preset; `get-viewport-presets` lists them",
                )
            };
            let found = PRESETS
                .iter()
                .find(|(id, ..)| id.eq_ignore_ascii_case(method.words("presetId")))
                .ok_or_else(unknown)?;
            value["preset"] = preset(found);
            Some(Viewport {
                size: (found.1, found.2),
                preset: Some(found.0),
                landscape: before.and_then(|it| it.landscape),
            })
        }
        "set-orientation" => match method.words("orientation") {
            "auto" => before.map(|viewport| Viewport {
                landscape: None,
                ..viewport
            }),
            way => Some(Viewport {
                landscape: Some(way == "landscape"),
                ..before.unwrap_or(plain((view.width, view.height)))
            }),
        },
        "reset-viewport" => None,
        _ => before,
    };
    let view = if method.call.mutates() {
        super::set(job, Setting::Viewport(wanted)).await?;
        page.call::<()>("scrollingEnds", &[]).await?;
        page.view().await?
    } else {
        view
    };
    value["orientation"] = lie(view.width > view.height).into();
    value["locked"] = wanted
        .and_then(|viewport| viewport.landscape)
        .map(lie)
        .into();
    value["activePresetId"] = wanted.and_then(|viewport| viewport.preset).into();
    if method.name() == "get-viewport" {
        (value["width"], value["height"]) = (view.width.into(), view.height.into());
        value["devicePixelRatio"] = view.device_pixel_ratio.into();
        (value["platform"], value["deviceName"]) =
            (std::env::consts::OS.into(), method.node.into());
    } else {
        value["viewport"] = size((view.width, view.height));
    }
    Ok(value)
}

async fn fullscreen(job: &Job, method: Method<'_>) -> Result<Value> {
    let tab = job.shared_tab().await?;
    let now = tab.is_fullscreen().await?;
    let wanted = if method.call.mutates() {
        method.flag("enabled").unwrap_or(true)
    } else {
        now
    };
    if wanted != now {
        job.change(Change::Store, tab.set_fullscreen(wanted))
            .await?;
    }
    Ok(json!({"enabled": wanted}))
}
