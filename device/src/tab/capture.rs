//! Screenshots.

use drover_engine::{Clip, ScreenshotOptions};
use drover_proto::ErrorCode;
use serde::Deserialize;

use super::{Page, Point, Setting, Tab};
use crate::{
    error::{Error, Result},
    limits::MAX_SCREENSHOT_PIXELS,
};

/// What to capture. The default is the viewport as a PNG, at the screen's resolution.
#[derive(Debug, Default, PartialEq)]
pub struct CaptureOptions {
    pub full_page: bool,
    pub jpeg_quality: Option<u8>,
    pub css_pixels: bool,
    pub max_width: Option<f64>,
}

pub struct Picture {
    pub format: &'static str,
    pub bytes: Vec<u8>,
    pub size: imagesize::ImageSize,
    /// It shows this width and height, in CSS pixels.
    shown: (f64, f64),
    pub view: View,
    /// These are the selectors of the frames that may be blank.
    pub unread_frames: Vec<String>,
}

/// The viewport and the document, measured in CSS pixels.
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

impl Picture {
    /// Returns the image pixels for each CSS pixel, across.
    pub fn scale_x(&self) -> f64 {
        self.size.width as f64 / self.shown.0
    }

    pub fn scale_y(&self) -> f64 {
        self.size.height as f64 / self.shown.1
    }
}

impl Tab {
    /// Lets a later `tap` be given in the pixels of this picture.
    pub fn remember_scale(&self, picture: &Picture) {
        self.notes().screenshot_scale = Some(picture.scale_x());
    }
}

impl Page {
    pub async fn view(&self) -> Result<View> {
        self.call("measureView", &[]).await
    }

    pub async fn capture(&self, framing: &CaptureOptions) -> Result<Picture> {
        let view = self.view().await?;
        let mut area = view.area(framing.full_page);
        let density = framing.density(area.width, view.device_pixel_ratio);
        check_size(area.width * density, area.height * density)?;
        area.scale = density / view.device_pixel_ratio;
        let is_clipped = framing.full_page || density != view.device_pixel_ratio;
        let options = ScreenshotOptions {
            jpeg_quality: framing.jpeg_quality,
            clip: is_clipped.then_some(area),
            beyond_viewport: framing.full_page
                && (view.content_width > view.width || view.content_height > view.height),
        };
        let (base64, unread_frames) = self.capture_with_frames(&view, options).await?;
        self.check_current()?;
        let bytes = data_encoding::BASE64
            .decode(base64.as_bytes())
            .map_err(no_image)?;
        Ok(Picture {
            format: if framing.jpeg_quality.is_some() {
                "jpeg"
            } else {
                "png"
            },
            size: imagesize::blob_size(&bytes).map_err(no_image)?,
            bytes,
            shown: (area.width, area.height),
            view,
            unread_frames,
        })
    }

    /// Stretches the viewport over frames that would otherwise be blank. Returns the image in
    /// base64, and the selectors of the frames that may be blank even so.
    async fn capture_with_frames(
        &self,
        view: &View,
        mut options: ScreenshotOptions,
    ) -> Result<(String, Vec<String>)> {
        let mut unread_frames = Vec::new();
        if options.beyond_viewport && self.tab.driver.may_leave_frames_blank() {
            unread_frames = self.call("shownFrames", &[]).await?;
        }
        let mut stretched = None;
        if !unread_frames.is_empty() && view.can_stretch() {
            stretched = Some(self.stretch(view).await?);
            unread_frames = self.ask_frames("beDrawn", &[]).await?.unread;
            options.beyond_viewport = false;
        }
        let captured = self.tab.ask(|| self.tab.driver.screenshot(&options)).await;
        if let Some(stretched) = stretched {
            stretched.shrink();
            self.call::<()>("endStretch", &[]).await?;
        }
        let base64 =
            captured.map_err(|error| error.attributed_to(ErrorCode::BrowserScreenshotFailed))?;
        Ok((base64, unread_frames))
    }

    /// Makes the viewport as high as the page.
    async fn stretch(&self, view: &View) -> Result<Stretched<'_>> {
        self.call::<()>("prepareStretch", &[]).await?;
        let stretched = Stretched(self);
        self.tab
            .ask(|| {
                self.tab
                    .driver
                    .stretch_viewport(view.width, view.content_height)
            })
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
    /// Returns the whole document, or the part of it that the viewport shows.
    fn area(&self, full_page: bool) -> Clip {
        let (x, y, width, height) = if full_page {
            (0.0, 0.0, self.content_width, self.content_height)
        } else {
            (self.scroll_x, self.scroll_y, self.width, self.height)
        };
        Clip {
            x,
            y,
            width: width.into(),
            height: height.into(),
            scale: 1.0,
        }
    }

    /// A wider viewport would change the page's layout, and a huge one would take too much memory.
    fn can_stretch(&self) -> bool {
        let pixels = f64::from(self.width)
            * f64::from(self.content_height)
            * self.device_pixel_ratio.powi(2);
        self.content_width <= self.width && pixels <= MAX_SCREENSHOT_PIXELS
    }

    pub fn check_holds(&self, Point { x, y }: Point) -> Result<()> {
        let Self { width, height, .. } = *self;
        if (0.0..f64::from(width)).contains(&x) && (0.0..f64::from(height)).contains(&y) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "({x}, {y}) is outside the viewport of {width} × {height}; scroll there first"
        )))
    }
}

impl CaptureOptions {
    /// Returns the image pixels for each CSS pixel.
    fn density(&self, width: f64, native: f64) -> f64 {
        let wanted = if self.css_pixels { 1.0 } else { native };
        self.max_width.map_or(wanted, |max| wanted.min(max / width))
    }
}

fn check_size(width: f64, height: f64) -> Result<()> {
    let limit = MAX_SCREENSHOT_PIXELS / 1e6;
    let message = if width * height > MAX_SCREENSHOT_PIXELS {
        format!(
            "a picture of {width:.0} × {height:.0} is over the limit of {limit} million pixels; \
             set maxWidth or leave out fullPage"
        )
    } else if width.min(height).round() < 1.0 {
        "the picture would be less than one pixel high or wide; raise maxWidth".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::failed(ErrorCode::BrowserScreenshotFailed, message))
}

fn no_image(error: impl std::fmt::Display) -> Error {
    Error::failed(
        ErrorCode::BrowserScreenshotFailed,
        format!("Chromium gave no image ({error}); try a smaller one with maxWidth"),
    )
}
