//! Screenshots.

use drover_proto::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Page, Point, Setting};
use crate::{
    fault::{Fault, Result},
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
    /// The selectors of the frames that may be blank.
    pub unread_frames: Vec<String>,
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
            true => (
                0.0,
                0.0,
                f64::from(view.content_width),
                f64::from(view.content_height),
            ),
            false => (
                view.scroll_x,
                view.scroll_y,
                f64::from(view.width),
                f64::from(view.height),
            ),
        };
        let density = framing.density(width, view.device_pixel_ratio);
        check_size(width * density, height * density)?;
        let format = if framing.jpeg_quality.is_some() {
            "jpeg"
        } else {
            "png"
        };
        let is_beyond = framing.full_page
            && (view.content_width > view.width || view.content_height > view.height);
        let mut params =
            json!({"format": format, "optimizeForSpeed": true, "captureBeyondViewport": is_beyond});
        if let Some(quality) = framing.jpeg_quality {
            params["quality"] = quality.into();
        }
        if framing.full_page || density != view.device_pixel_ratio {
            let scale = density / view.device_pixel_ratio;
            params["clip"] =
                json!({"x": x, "y": y, "width": width, "height": height, "scale": scale});
        }
        // Beyond the viewport Chromium draws a frame from another site late, or not at all.
        let has_other_sites = is_beyond && !self.tab.frame_sessions().is_empty();
        let mut unread_frames: Vec<String> = if has_other_sites {
            self.call("shownFrames", &[]).await?
        } else {
            Vec::new()
        };
        let mut stretched = None;
        if !unread_frames.is_empty() && view.can_stretch() {
            stretched = Some(self.stretch(&view).await?);
            unread_frames = self.ask_frames("beDrawn", &[]).await?.unread;
            params["captureBeyondViewport"] = false.into();
        }
        let captured = self
            .tab
            .ask::<Captured>(&self.session, "Page.captureScreenshot", params)
            .await;
        if let Some(stretched) = stretched {
            stretched.shrink();
            self.call::<()>("endStretch", &[]).await?;
        }
        let data = captured
            .map_err(|fault| fault.blamed_on(ErrorCode::BrowserScreenshotFailed))?
            .data;
        self.check_current()?;
        let bytes = data_encoding::BASE64
            .decode(data.as_bytes())
            .map_err(no_image)?;
        let size = imagesize::blob_size(&bytes).map_err(no_image)?;
        Ok(Picture {
            format,
            bytes,
            size,
            shown: (width, height),
            view,
            unread_frames,
        })
    }

    /// Makes the viewport as high as the page.
    async fn stretch(&self, view: &View) -> Result<Stretched<'_>> {
        self.call::<()>("prepareStretch", &[]).await?;
        let stretched = Stretched(self);
        let metrics = json!({"width": view.width, "height": view.content_height, "deviceScaleFactor": 0, "mobile": false});
        self.tab
            .ask::<Value>(&self.session, "Emulation.setDeviceMetricsOverride", metrics)
            .await?;
        self.call::<()>("keepLayout", &[]).await?;
        Ok(stretched)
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
    /// A wider viewport would change the page's layout, and a huge one would take too much memory.
    fn can_stretch(&self) -> bool {
        let pixels = f64::from(self.width)
            * f64::from(self.content_height)
            * self.device_pixel_ratio.powi(2);
        self.content_width <= self.width && pixels <= MAX_SCREENSHOT_PIXELS
    }

    pub fn check_holds(&self, Point { x, y }: Point) -> Result<()> {
        let Self { width, height, .. } = *self;
        let message =
            format!("({x}, {y}) is outside the viewport of {width} × {height}; scroll there first");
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
    let (advice, limit) = (
        "set maxWidth or leave out fullPage",
        MAX_SCREENSHOT_PIXELS / 1e6,
    );
    let message = if width * height > MAX_SCREENSHOT_PIXELS {
        format!(
            "a picture of {width:.0} × {height:.0} is over the limit of {limit} million pixels; \
             {advice}"
        )
    } else if width.min(height).round() < 1.0 {
        "the picture would be less than one pixel high or wide; raise maxWidth".to_owned()
    } else {
        return Ok(());
    };
    Err(Fault::failed(ErrorCode::BrowserScreenshotFailed, message))
}

fn no_image(error: impl std::fmt::Display) -> Fault {
    Fault::failed(
        ErrorCode::BrowserScreenshotFailed,
        format!("Chromium gave no image ({error}); try a smaller one with maxWidth"),
    )
}
