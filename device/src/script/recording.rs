//! Records a tab. The browser sends a picture whenever the page changes, and ffmpeg is given the
//! latest at a steady rate.

use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};

use data_encoding::BASE64;
use drover_engine::ScreencastFrame;
use drover_proto::ErrorCode;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    sync::watch,
    time::{Instant, interval, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::runs::Run;
use crate::{
    dialect::script::{Format, RecordingOptions},
    error::{Error, Result, excerpt},
    tab::{Screencast, Tab},
};

const FIRST_PICTURE_TIMEOUT: Duration = Duration::from_secs(5);
/// The recording runs on for this long, to show what the last step did.
const TAIL: Duration = Duration::from_millis(400);
const ENCODING_TIMEOUT: Duration = Duration::from_secs(120);
const VIDEO: &str = "video.mp4";
const GIF: &str = "film.gif";

pub struct Recording {
    options: RecordingOptions,
    screencast: watch::Sender<Screencast>,
    stop: CancellationToken,
    /// It ends with whether the recording was cut short.
    feeding: AbortOnDropHandle<Result<bool>>,
}

/// Lists the name and the media type of each file that is to be made.
fn outputs(options: &RecordingOptions) -> Vec<(&'static str, &'static str)> {
    let mut outputs = Vec::new();
    if options.formats.contains(&Format::Video) {
        outputs.push((VIDEO, "video/mp4"));
    }
    if options.formats.contains(&Format::Gif) {
        outputs.push((GIF, "image/gif"));
    }
    outputs
}

fn start_ffmpeg(options: &RecordingOptions, dir: &Path) -> io::Result<Child> {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-loglevel", "error", "-f", "image2pipe", "-c:v", "mjpeg"]);
    ffmpeg.args(["-framerate", &options.fps.to_string(), "-i", "-"]);
    for (name, _) in outputs(options) {
        if name == VIDEO {
            // H.264 in this form, which every player knows, needs even sides.
            ffmpeg.args(["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]);
            ffmpeg.args(["-pix_fmt", "yuv420p", "-c:v", "libx264"]);
            ffmpeg.args(["-preset", "veryfast", "-movflags", "+faststart"]);
        }
        ffmpeg.args(["-fs", &options.max_bytes.to_string(), name]);
    }
    ffmpeg
        .current_dir(dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}

impl Recording {
    pub async fn start(
        options: &RecordingOptions,
        tab: &Arc<Tab>,
        dir: &Path,
    ) -> Result<Option<Self>> {
        if outputs(options).is_empty() {
            return Ok(None);
        }
        let ffmpeg = start_ffmpeg(options, dir).map_err(|error| {
            Error::declined(
                ErrorCode::BrowserCaptureFailed,
                format!(
                    "filming needs ffmpeg on the device's PATH ({error}); on Debian: apt install \
                     ffmpeg"
                ),
            )
        })?;
        let screencast = watch::Sender::new(Screencast::start(tab.clone(), options.max_width));
        let first_frame = first_frame(tab).await?;
        let stop = CancellationToken::new();
        let feeding = feed(
            ffmpeg,
            options.clone(),
            first_frame,
            screencast.subscribe(),
            stop.clone(),
        );
        Ok(Some(Self {
            options: options.clone(),
            screencast,
            stop,
            feeding: AbortOnDropHandle::new(tokio::spawn(feeding.in_current_span())),
        }))
    }

    pub fn follow(&self, tab: &Arc<Tab>) {
        self.screencast
            .send_replace(Screencast::start(tab.clone(), self.options.max_width));
    }

    /// Adds the files to the run's artifacts, and returns the video if there is one.
    pub async fn finish(mut self, run: &Run) -> Result<Option<Vec<u8>>> {
        sleep(TAIL).await;
        self.stop.cancel();
        let Ok(Ok(fed)) = timeout(ENCODING_TIMEOUT, &mut self.feeding).await else {
            return Err(Error::failed(
                ErrorCode::BrowserCaptureFailed,
                "ffmpeg did not finish in time; lower fps or maxWidth",
            ));
        };
        let cut_short = fed?;
        let mut video = None;
        for (name, media_type) in outputs(&self.options) {
            let bytes = tokio::fs::read(run.dir.join(name))
                .await
                .map_err(|error| Error::failed(ErrorCode::BrowserCaptureFailed, error))?;
            let is_partial = cut_short || bytes.len() as u64 >= self.options.max_bytes;
            run.add(name, media_type, &bytes, is_partial).await?;
            if name == VIDEO {
                video = Some(bytes);
            }
        }
        Ok(video)
    }
}

async fn first_frame(tab: &Tab) -> Result<Arc<ScreencastFrame>> {
    let mut frames = tab.latest_frame.subscribe();
    let frame = match timeout(FIRST_PICTURE_TIMEOUT, frames.wait_for(Option::is_some)).await {
        Ok(Ok(frame)) => frame.clone(),
        _ => None,
    };
    frame.ok_or_else(|| {
        Error::declined(
            ErrorCode::BrowserCaptureFailed,
            "the tab draws nothing; answer its dialog, or `switch-tab` to it",
        )
    })
}

/// The film opens with `first_frame`, however soon the script's first step replaces it.
async fn feed(
    mut ffmpeg: Child,
    options: RecordingOptions,
    first_frame: Arc<ScreencastFrame>,
    screencast: watch::Receiver<Screencast>,
    stop: CancellationToken,
) -> Result<bool> {
    let mut ticks = interval(Duration::from_secs(1) / options.fps);
    let end = Instant::now() + Duration::from_millis(options.max_duration_ms);
    let mut first_frame = Some(first_frame);
    let mut picture = Vec::new();
    let mut input = ffmpeg.stdin.take();
    let mut cut_short = false;
    while let Some(pipe) = &mut input
        && let Some(now) = stop.run_until_cancelled(ticks.tick()).await
    {
        // Without a new picture, the last one is shown again.
        let latest = screencast.borrow().tab.latest_frame.borrow().clone();
        if let Some(frame) = first_frame.take().or(latest)
            && let Ok(jpeg) = BASE64.decode(frame.jpeg.as_bytes())
        {
            picture = jpeg;
        }
        // ffmpeg closes the pipe once the file has its size.
        if now > end || pipe.write_all(&picture).await.is_err() {
            cut_short = true;
            break;
        }
    }
    // The end of its input has ffmpeg finish the files.
    drop(input);
    match ffmpeg.wait_with_output().await {
        Ok(output) if output.status.success() => Ok(cut_short),
        Ok(output) => Err(Error::failed(
            ErrorCode::BrowserCaptureFailed,
            format!(
                "ffmpeg failed: {}",
                excerpt(String::from_utf8_lossy(&output.stderr).trim())
            ),
        )),
        Err(error) => Err(Error::failed(ErrorCode::BrowserCaptureFailed, error)),
    }
}
