//! Screenshots, plain and with numbers.

use drover_ops::operations::{
    Call, browser,
    browser::{ImageFormat, ImageOptions, Resolution},
};
use serde_json::{Map, Value, json};

use super::executor::JobMethod;
use crate::{
    error::Result,
    job::{Job, Reply},
    tab::{CaptureOptions, FrameReader, Page},
};

impl JobMethod for browser::Screenshot {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        screenshot(
            &job.page().await?,
            &self.image,
            Resolution::Native,
            "/image",
        )
        .await
    }
}

impl JobMethod for browser::ScreenshotAnnotated {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let page = job.page().await?;
        let _annotated = Annotated(&page);
        let reader = FrameReader::new("annotationEntries", "drawAnnotations");
        let (annotations, _) = page
            .read::<Map<String, Value>>(reader, &[json!(call.params)])
            .await?;
        let mut reply = screenshot(&page, &self.image, Resolution::Viewport, "/image").await?;
        if let Some(fields) = reply.value.as_object_mut() {
            fields.extend(annotations);
        }
        Ok(reply)
    }
}

/// Takes the numbers off the page, even if the job is cut short.
struct Annotated<'a>(&'a Page);

impl Drop for Annotated<'_> {
    fn drop(&mut self) {
        self.0.send("hideAnnotations");
    }
}

/// The image belongs at `pointer` in the final value.
pub async fn screenshot(
    page: &Page,
    image: &ImageOptions,
    default_resolution: Resolution,
    pointer: &str,
) -> Result<Reply> {
    let resolution = image.resolution.unwrap_or(default_resolution);
    let options = CaptureOptions {
        full_page: image.full_page,
        jpeg_quality: (image.format == ImageFormat::Jpeg).then_some(image.quality as u8),
        css_pixels: resolution == Resolution::Viewport,
        max_width: image.max_width.map(|width| width as f64),
    };
    let picture = page.capture(&options).await?;
    page.tab.remember_scale(&picture);
    let view = &picture.view;
    let mut value = json!({
        "width": picture.size.width,
        "height": picture.size.height,
        "format": picture.format,
        "resolution": resolution,
        "coordinateSpace": "viewport-css-pixels",
        "viewportWidth": view.width,
        "viewportHeight": view.height,
        "devicePixelRatio": view.device_pixel_ratio,
        "imageScaleX": picture.scale_x(),
        "imageScaleY": picture.scale_y(),
    });
    if image.full_page {
        value["contentHeight"] = view.content_height.into();
    }
    if !picture.unread_frames.is_empty() {
        value["unreadFrames"] = picture.unread_frames.clone().into();
    }
    Ok(Reply::with_picture(value, picture, pointer))
}
