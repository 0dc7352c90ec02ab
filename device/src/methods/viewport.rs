//! The viewport's size and turn, the window, and the pretended position.

use drover_ops::operations::{Call, browser, browser::Orientation};
use drover_proto::ErrorCode;
use serde_json::{Value, json};

use super::executor::JobMethod;
use crate::{
    error::{Error, Result},
    job::{Change, Job, Reply},
    tab::{Page, Position, Setting, View, Viewport},
};

/// Each has Kelpie's id, and the width and height when upright.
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

/// A tab's viewport as a method finds it.
struct Current {
    page: Page,
    view: View,
    setting: Option<Viewport>,
}

impl Current {
    async fn read(job: &Job) -> Result<Self> {
        let page = job.page().await?;
        let view = page.view().await?;
        let setting = page.tab.notes().settings.viewport;
        Ok(Self {
            page,
            view,
            setting,
        })
    }

    /// Adds what every reply says of the viewport's turn and preset.
    fn describe(&self, mut value: Value) -> Value {
        let name = |is_landscape| {
            if is_landscape {
                "landscape"
            } else {
                "portrait"
            }
        };
        let locked = self.setting.and_then(|viewport| viewport.landscape);
        value["orientation"] = name(self.view.width > self.view.height).into();
        value["locked"] = locked.map(name).into();
        value["activePresetId"] = self.setting.and_then(|viewport| viewport.preset).into();
        value
    }

    fn reply(&self, value: Value) -> Reply {
        let mut value = self.describe(value);
        value["viewport"] = size(self.view.width, self.view.height);
        value.into()
    }

    /// Replies with `value` and the viewport as it is afterwards.
    async fn change(self, job: &Job, setting: Option<Viewport>, value: Value) -> Result<Reply> {
        job.apply_setting(Setting::Viewport(setting)).await?;
        self.page.call::<()>("scrollingEnds", &[]).await?;
        let view = self.page.view().await?;
        Ok(Self {
            view,
            setting,
            ..self
        }
        .reply(value))
    }
}

fn size(width: u32, height: u32) -> Value {
    json!({"width": width, "height": height})
}

fn plain_viewport(width: u32, height: u32) -> Viewport {
    Viewport {
        size: (width, height),
        preset: None,
        landscape: None,
    }
}

fn describe_preset(id: &str, width: u32, height: u32) -> Value {
    json!({
        "id": id, "name": id.replace('-', " "), "pixels": format!("{width} × {height}"),
        "viewport": {"portrait": size(width, height), "landscape": size(height, width)},
    })
}

impl JobMethod for browser::GetViewport {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let current = Current::read(job).await?;
        let mut value = current.describe(json!({}));
        value["width"] = current.view.width.into();
        value["height"] = current.view.height.into();
        value["devicePixelRatio"] = current.view.device_pixel_ratio.into();
        value["platform"] = std::env::consts::OS.into();
        value["deviceName"] = job.device_name().into();
        Ok(value.into())
    }
}

impl JobMethod for browser::ResizeViewport {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let current = Current::read(job).await?;
        let View { width, height, .. } = current.view;
        let wanted = plain_viewport(
            self.width.map_or(width, |width| width as u32),
            self.height.map_or(height, |height| height as u32),
        );
        let value = json!({"originalViewport": size(width, height)});
        current.change(job, Some(wanted), value).await
    }
}

impl JobMethod for browser::ResetViewport {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        Current::read(job).await?.change(job, None, json!({})).await
    }
}

impl JobMethod for browser::GetViewportPresets {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let setting = job.shared_tab().await?.notes().settings.viewport;
        let presets: Value = PRESETS
            .iter()
            .map(|&(id, width, height)| describe_preset(id, width, height))
            .collect();
        let ids: Value = PRESETS.iter().map(|(id, ..)| *id).collect();
        Ok(json!({
            "supportsViewportPresets": true, "presets": presets, "availablePresetIds": ids,
            "activePresetId": setting.and_then(|viewport| viewport.preset),
        })
        .into())
    }
}

impl JobMethod for browser::SetViewportPreset {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let current = Current::read(job).await?;
        let Some(&(id, width, height)) = PRESETS
            .iter()
            .find(|(id, ..)| id.eq_ignore_ascii_case(&self.preset_id))
        else {
            return Err(Error::declined(
                ErrorCode::BrowserInvalidParam,
                "there is no such preset; `get-viewport-presets` lists them",
            ));
        };
        let wanted = Viewport {
            size: (width, height),
            preset: Some(id),
            landscape: current.setting.and_then(|viewport| viewport.landscape),
        };
        let value = json!({"preset": describe_preset(id, width, height)});
        current.change(job, Some(wanted), value).await
    }
}

impl JobMethod for browser::GetOrientation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        Ok(Current::read(job).await?.reply(json!({})))
    }
}

impl JobMethod for browser::SetOrientation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let current = Current::read(job).await?;
        let wanted = match self.orientation {
            Orientation::Auto => current.setting.map(|viewport| Viewport {
                landscape: None,
                ..viewport
            }),
            Orientation::Portrait | Orientation::Landscape => {
                let as_shown = plain_viewport(current.view.width, current.view.height);
                Some(Viewport {
                    landscape: Some(self.orientation == Orientation::Landscape),
                    ..current.setting.unwrap_or(as_shown)
                })
            }
        };
        current.change(job, wanted, json!({})).await
    }
}

impl JobMethod for browser::SetFullscreen {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let tab = job.shared_tab().await?;
        if tab.is_fullscreen().await? != self.enabled {
            job.change(Change::Store, tab.set_fullscreen(self.enabled))
                .await?;
        }
        Ok(json!({"enabled": self.enabled}).into())
    }
}

impl JobMethod for browser::GetFullscreen {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let enabled = job.shared_tab().await?.is_fullscreen().await?;
        Ok(json!({"enabled": enabled}).into())
    }
}

impl JobMethod for browser::SetGeolocation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let position = Position {
            latitude: self.latitude,
            longitude: self.longitude,
            accuracy: self.accuracy,
        };
        job.apply_setting(Setting::Position(Some(position))).await?;
        Ok(json!({"geolocation": position}).into())
    }
}

impl JobMethod for browser::ClearGeolocation {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        job.apply_setting(Setting::Position(None)).await?;
        Ok(json!({}).into())
    }
}
