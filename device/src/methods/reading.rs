//! `get-page-text` and `screenshot`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    fault::Result,
    job::{Job, Reply},
    tab::Framing,
};

const DEFAULT_JPEG_QUALITY: u8 = 80;

#[derive(Deserialize)]
pub struct PageText {
    mode: Option<String>,
    selector: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Screenshot {
    #[serde(default)]
    full_page: bool,
    format: Option<String>,
    quality: Option<u8>,
    resolution: Option<String>,
    max_width: Option<f64>,
}

pub async fn page_text(job: &Job, params: PageText) -> Result<Reply> {
    let arguments = [json!(params.mode.as_deref().unwrap_or("readable")), json!(params.selector)];
    Ok(job.page().await?.call::<Value>("pageText", &arguments).await?.into())
}

pub async fn screenshot(job: &Job, params: Screenshot) -> Result<Reply> {
    let resolution = params.resolution.as_deref().unwrap_or("native");
    let is_jpeg = params.format.as_deref() == Some("jpeg");
    let framing = Framing {
        full_page: params.full_page,
        jpeg_quality: is_jpeg.then(|| params.quality.unwrap_or(DEFAULT_JPEG_QUALITY)),
        css_pixels: resolution == "viewport",
        max_width: params.max_width,
    };
    let picture = job.page().await?.capture(&framing).await?;
    let (size, view) = (picture.size, &picture.view);
    let mut value = json!({
        "width": size.width,
        "height": size.height,
        "format": picture.format,
        "resolution": resolution,
        "coordinateSpace": "viewport-css-pixels",
        "viewportWidth": view.width,
        "viewportHeight": view.height,
        "devicePixelRatio": view.device_pixel_ratio,
        "imageScaleX": size.width as f64 / picture.shown.0,
        "imageScaleY": size.height as f64 / picture.shown.1,
    });
    if params.full_page {
        value["contentHeight"] = view.content_height.into();
    }
    Ok(Reply::with_picture(value, picture, "/image"))
}
