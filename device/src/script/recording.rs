//! Films a tab. Chromium sends a picture whenever the page changes, and ffmpeg is given the latest
//! at a steady rate.

use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};

use data_encoding::BASE64;
use drover_proto::ErrorCode;
use serde::Deserialize;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    sync::watch,
    time::{Instant, interval, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::Run;
use crate::{
    error::{Error, Result, excerpt},
    tab::{Screencast, Tab},
};

const FIRST_PICTURE: Duration = Duration::from_secs(5);
/// The film runs on for this long, to show what the last step did.
const TAIL: Duration = Duration::from_millis(400);
const ENCODING: Duration = Duration::from_secs(120);
const VIDEO: &str = "video.mp4";
const GIF: &str = "film.gif";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RecordingOptions {
    formats: Vec<Format>,
    fps: u32,
    max_width: u32,
    max_duration_ms: u64,
    max_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Video,
    Gif,
    /// The script's own `screenshot` steps, which are kept in any case.
    Screenshots,
}

pub struct Recording {
    capture: RecordingOptions,
    tab: watch::Sender<Screencast>,
    stop: CancellationToken,
    /// Ends with whether the film was cut short.
    feeding: AbortOnDropHandle<Result<bool>>,
}

impl Default for RecordingOptions {
    fn default() -> Self {
        Self {
            formats: Vec::new(),
            fps: 15,
            max_width: 1280,
            max_duration_ms: 60_000,
            max_bytes: 64 << 20,
        }
    }
}

impl RecordingOptions {
    pub fn checked(mut self, with_video: bool) -> Result<Self> {
        self.formats.extend(with_video.then_some(Format::Video));
        let fits = (1..=30).contains(&self.fps)
            && (16..=1920).contains(&self.max_width)
            && (1..=300_000).contains(&self.max_duration_ms)
            && (1..=256 << 20).contains(&self.max_bytes);
        let limits =
            "`capture` takes at most 30 fps, a maxWidth of 16 to 1920, 300000 ms and 256 MiB";
        fits.then_some(self).ok_or_else(|| Error::invalid(limits))
    }

    pub fn is_wanted(&self) -> bool {
        !self.formats.is_empty()
    }

    fn outputs(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let known = [
            (Format::Video, VIDEO, "video/mp4"),
            (Format::Gif, GIF, "image/gif"),
        ];
        known
            .into_iter()
            .filter(|(format, ..)| self.formats.contains(format))
            .map(|(_, name, media_type)| (name, media_type))
    }

    fn encoder(&self, dir: &Path) -> io::Result<Child> {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args([
            "-loglevel",
            "error",
            "-f",
            "image2pipe",
            "-c:v",
            "mjpeg",
            "-framerate",
            &self.fps.to_string(),
            "-i",
            "-",
        ]);
        for (name, _) in self.outputs() {
            if name == VIDEO {
                // H.264 in this form, which every player knows, needs even sides.
                ffmpeg.args([
                    "-vf",
                    "pad=ceil(iw/2)*2:ceil(ih/2)*2",
                    "-pix_fmt",
                    "yuv420p",
                    "-c:v",
                    "libx264",
                ]);
                ffmpeg.args(["-preset", "veryfast", "-movflags", "+faststart"]);
            }
            ffmpeg.args(["-fs", &self.max_bytes.to_string(), name]);
        }
        ffmpeg
            .current_dir(dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
    }
}

impl Recording {
    pub async fn start(
        capture: &RecordingOptions,
        tab: &Arc<Tab>,
        dir: &Path,
    ) -> Result<Option<Self>> {
        if capture.outputs().next().is_none() {
            return Ok(None);
        }
        let ffmpeg = capture.encoder(dir).map_err(|error| {
            Error::declined(
                ErrorCode::BrowserCaptureFailed,
                format!(
                    "filming needs ffmpeg on the device's PATH ({error}); on Debian: apt install \
                     ffmpeg"
                ),
            )
        })?;
        let (subject, stop) = (
            watch::Sender::new(Screencast::start(tab.clone(), capture.max_width)),
            CancellationToken::new(),
        );
        let feeding = AbortOnDropHandle::new(tokio::spawn(feed(
            ffmpeg,
            capture.clone(),
            subject.subscribe(),
            stop.clone(),
        )));
        let recording = Self {
            capture: capture.clone(),
            tab: subject,
            stop,
            feeding,
        };
        match timeout(
            FIRST_PICTURE,
            tab.latest_frame.subscribe().wait_for(Option::is_some),
        )
        .await
        .is_ok()
        {
            true => Ok(Some(recording)),
            false => Err(Error::declined(
                ErrorCode::BrowserCaptureFailed,
                "the tab draws nothing; answer its dialog, or `switch-tab` to it",
            )),
        }
    }

    pub fn follow(&self, tab: &Arc<Tab>) {
        self.tab
            .send_replace(Screencast::start(tab.clone(), self.capture.max_width));
    }

    /// Adds the films to the run's artifacts, and returns the video if there is one.
    pub async fn finish(mut self, run: &Run) -> Result<Option<Vec<u8>>> {
        sleep(TAIL).await;
        self.stop.cancel();
        let fed = timeout(ENCODING, &mut self.feeding)
            .await
            .ok()
            .and_then(std::result::Result::ok);
        let cut_short = fed.ok_or_else(|| {
            Error::failed(
                ErrorCode::BrowserCaptureFailed,
                "ffmpeg did not finish in time; lower fps or maxWidth",
            )
        })??;
        let mut video = None;
        for (name, media_type) in self.capture.outputs() {
            let bytes = tokio::fs::read(run.dir.join(name))
                .await
                .map_err(|error| Error::failed(ErrorCode::BrowserCaptureFailed, error))?;
            run.add(
                name,
                media_type,
                &bytes,
                cut_short || bytes.len() as u64 >= self.capture.max_bytes,
            )
            .await?;
            video = video.or((name == VIDEO).then_some(bytes));
        }
        Ok(video)
    }
}

async fn feed(
    mut ffmpeg: Child,
    capture: RecordingOptions,
    tab: watch::Receiver<Screencast>,
    stop: CancellationToken,
) -> Result<bool> {
    let mut ticks = interval(Duration::from_secs(1) / capture.fps);
    let (end, mut picture) = (
        Instant::now() + Duration::from_millis(capture.max_duration_ms),
        Vec::new(),
    );
    let (mut input, mut cut_short) = (ffmpeg.stdin.take(), false);
    while let Some(pipe) = &mut input
        && let Some(now) = stop.run_until_cancelled(ticks.tick()).await
    {
        let latest = tab
            .borrow()
            .tab
            .latest_frame
            .borrow()
            .as_ref()
            .and_then(|still| BASE64.decode(still.jpeg.as_bytes()).ok());
        picture = latest.unwrap_or(picture);
        // ffmpeg closes the pipe once the file has its size.
        if now > end || pipe.write_all(&picture).await.is_err() {
            (input, cut_short) = (None, true);
        }
    }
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
