//! Screenshots.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Page, Point, Setting};
use crate::{
    fault::{Fault, Result, code},
    limits::MAX_SCREENSHOT_PIXELS,
};

/// What to capture. The default is the viewport as a PNG, at the screen's resolution.
#[derive(Default)]
pub struct Framing {
    pub full_page: bool,
    pub jpeg_quality: Option<u8>,
    pub css_pixels: bool,
    pub max_width: Option<f64>,
}

pub struct Picture {
    pub format: &'static str,
    pub bytes: Vec<u8>,
    pub size: imagesize::ImageSize,
    /// The width and height that it shows, in CSS pixels.
    pub shown: (f64, f64),
    pub view: View,
}

/// In CSS pixels.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub width: u32,
    pub height: u32,
    scroll_x: f64,
    scroll_y: f64,
    content_width: u32,
    pub content_height: u32,
    pub device_pixel_ratio: f64,
}

#[derive(Deserialize)]
struct Captured {
    data: String,
}

impl Page {
    pub async fn view(&self) -> Result<View> {
        self.call("measureView", &[]).await
    }

    pub async fn capture(&self, framing: &Framing) -> Result<Picture> {
        let view = self.view().await?;
        let (x, y, width, height) = match framing.full_page {
            true => (0.0, 0.0, f64::from(view.content_width), f64::from(view.content_height)),
            false => (view.scroll_x, view.scroll_y, f64::from(view.width), f64::from(view.height)),
        };
        let density = framing.density(width, view.device_pixel_ratio);
        check_size(width * density, height * density)?;
        let format = if framing.jpeg_quality.is_some() { "jpeg" } else { "png" };
        let mut params =
            json!({"format": format, "optimizeForSpeed": true, "captureBeyondViewport": framing.full_page});
        if let Some(quality) = framing.jpeg_quality {
            params["quality"] = quality.into();
        }
        if framing.full_page || density != view.device_pixel_ratio {
            let scale = density / view.device_pixel_ratio;
            params["clip"] = json!({"x": x, "y": y, "width": width, "height": height, "scale": scale});
        }
        let stretched = if framing.full_page { self.stretch_over_frames(&view).await? } else { None };
        let captured = self.tab.ask::<Captured>(&self.session, "Page.captureScreenshot", params).await;
        if let Some(stretched) = stretched {
            stretched.shrink();
            self.call::<()>("endStretch", &[]).await?;
        }
        let data = captured.map_err(|fault| fault.blamed_on(code::SCREENSHOT_FAILED))?.data;
        self.check_current()?;
        let bytes = data_encoding::BASE64.decode(data.as_bytes()).map_err(no_image)?;
        let size = imagesize::blob_size(&bytes).map_err(no_image)?;
        Ok(Picture { format, bytes, size, shown: (width, height), view })
    }

    /// Makes the viewport high enough to have every frame in it, if there is one from another site.
    async fn stretch_over_frames(&self, view: &View) -> Result<Option<Stretched<'_>>> {
        if self.tab.frame_sessions().is_empty() {
            return Ok(None);
        }
        let Some(height) = self.call::<Option<u32>>("prepareStretch", &[]).await? else { return Ok(None) };
        let stretched = Stretched(self);
        let height = height.min(view.content_height);
        let metrics = json!({"width": view.width, "height": height, "deviceScaleFactor": 0, "mobile": false});
        self.tab.ask::<Value>(&self.session, "Emulation.setDeviceMetricsOverride", metrics).await?;
        self.call::<()>("keepLayout", &[]).await?;
        self.ask_frames("scrollingEnds", &[]).await?;
        Ok(Some(stretched))
    }
}

/// Gives the page its own viewport back, even if the job is cut short.
struct Stretched<'a>(&'a Page);

impl Stretched<'_> {
    fn shrink(&self) {
        let viewport = self.0.tab.notes().settings.viewport;
        self.0.tab.set(Setting::Viewport(viewport));
    }
}

impl Drop for Stretched<'_> {
    fn drop(&mut self) {
        self.shrink();
        self.0.send("endStretch");
    }
}

impl View {
    pub fn check_holds(&self, Point { x, y }: Point) -> Result<()> {
        let Self { width, height, .. } = *self;
        let message = format!("({x}, {y}) is outside the viewport of {width} × {height}; scroll there first");
        let holds = (0.0..f64::from(width)).contains(&x) && (0.0..f64::from(height)).contains(&y);
        holds.then_some(()).ok_or_else(|| Fault::invalid(message))
    }
}

impl Framing {
    /// Image pixels for each CSS pixel.
    fn density(&self, width: f64, native: f64) -> f64 {
        let wanted = if self.css_pixels { 1.0 } else { native };
        self.max_width.map_or(wanted, |max| wanted.min(max / width))
    }
}

fn check_size(width: f64, height: f64) -> Result<()> {
    let (advice, limit) = ("set maxWidth or leave out fullPage", MAX_SCREENSHOT_PIXELS / 1e6);
    let message = if width * height > MAX_SCREENSHOT_PIXELS {
        format!("a picture of {width:.0} × {height:.0} is over the limit of {limit} million pixels; {advice}")
    } else if width.min(height).round() < 1.0 {
        "the picture would be less than one pixel high or wide; raise maxWidth".to_owned()
    } else {
        return Ok(());
    };
    Err(Fault::failed(code::SCREENSHOT_FAILED, message))
}

fn no_image(error: impl std::fmt::Display) -> Fault {
    Fault::failed(code::SCREENSHOT_FAILED, format!("Chromium gave no image ({error}); try a smaller one with maxWidth"))
}
