//! Screenshots, plain and with numbers.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method;
use crate::{
    error::{Error, Result},
    job::{Job, Reply},
    tab::{CaptureOptions, FrameReader, Page},
};

const DEFAULT_JPEG_QUALITY: u8 = 80;

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
pub struct Shot {
    pub full_page: bool,
    pub format: Option<String>,
    pub quality: Option<u8>,
    pub resolution: Option<String>,
    pub max_width: Option<f64>,
}

impl Shot {
    pub fn of(method: Method<'_>) -> Result<Self> {
        method.call.parse().map_err(Error::invalid)
    }
}

/// The image belongs at `pointer` in the final value.
pub async fn screenshot(
    page: &Page,
    shot: &Shot,
    usual_resolution: &str,
    pointer: &str,
) -> Result<Reply> {
    let resolution = shot.resolution.as_deref().unwrap_or(usual_resolution);
    let is_jpeg = shot.format.as_deref() == Some("jpeg");
    let framing = CaptureOptions {
        full_page: shot.full_page,
        jpeg_quality: is_jpeg.then(|| shot.quality.unwrap_or(DEFAULT_JPEG_QUALITY)),
        css_pixels: resolution == "viewport",
        max_width: shot.max_width,
    };
    let picture = page.capture(&framing).await?;
    let (size, view) = (picture.size, &picture.view);
    let scale = size.width as f64 / picture.shown.0;
    page.tab.notes().screenshot_scale = Some(scale);
    let mut value = json!({
        "width": size.width,
        "height": size.height,
        "format": picture.format,
        "resolution": resolution,
        "coordinateSpace": "viewport-css-pixels",
        "viewportWidth": view.width,
        "viewportHeight": view.height,
        "devicePixelRatio": view.device_pixel_ratio,
        "imageScaleX": scale,
        "imageScaleY": size.height as f64 / picture.shown.1,
    });
    if shot.full_page {
        value["contentHeight"] = view.content_height.into();
    }
    if !picture.unread_frames.is_empty() {
        value["unreadFrames"] = picture.unread_frames.clone().into();
    }
    Ok(Reply::with_picture(value, picture, pointer))
}

/// Takes the numbers off the page, even if the job is cut short.
struct Numbered<'a>(&'a Page);

impl Drop for Numbered<'_> {
    fn drop(&mut self) {
        self.0.send("hideAnnotations");
    }
}

pub async fn annotated(job: &Job, method: Method<'_>) -> Result<Reply> {
    let page = job.page().await?;
    let _numbered = Numbered(&page);
    let reader = FrameReader {
        in_frames: "annotationEntries",
        in_page: "drawAnnotations",
    };
    let (notes, _) = page
        .read::<serde_json::Map<String, Value>>(reader, &[json!(method.call.params)])
        .await?;
    let mut reply = screenshot(&page, &Shot::of(method)?, "viewport", "/image").await?;
    reply
        .value
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.extend(notes.clone()));
    Ok(reply)
}
