//! `view`: the active tab, live, and a person's mouse and keyboard in it.

mod gestures;
mod prompts;
mod scene;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use data_encoding::BASE64;
use drover_host::mutex::lock;
use drover_ops::operations::{Call, streams::View};
use drover_proto::{
    ErrorCode,
    limits::MAX_FRAME_BYTES,
    time::{millis, rough},
    v1::{AttemptId, Empty, Flow, Outcome, Problem, Report, flow::Part},
};
use drover_runtime::Attempt;
use drover_streams::{IncomingStream, ResumableStream, serve_first_session};
use futures_util::future::BoxFuture;
use prompts::Prompts;
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{job::lease_of, state::DeviceState, tab::Screencast};

/// The viewer may have this many pictures and scenes yet to show. No more are sent, so a slow link
/// gets fewer pictures and never old ones.
const MAX_UNDER_WAY: usize = 2;
/// A view is started again rather than waited for, so this is short.
const GRACE: Duration = Duration::from_secs(15);
const SCENE_EVERY: Duration = Duration::from_millis(300);
const RETRY: Duration = Duration::from_secs(1);
const MAX_STILL_BYTES: usize = MAX_FRAME_BYTES - 1024;

#[derive(Default)]
pub struct Views {
    /// A viewer's connection reaches each running view through its channel here.
    calls: Mutex<BTreeMap<AttemptId, mpsc::Sender<IncomingStream>>>,
}

impl Views {
    pub fn start(
        &self,
        device: Arc<DeviceState>,
        attempt: Attempt,
        call: Call,
    ) -> BoxFuture<'static, Report> {
        let (calls, incoming) = mpsc::channel(1);
        lock(&self.calls).retain(|_, calls| !calls.is_closed());
        lock(&self.calls).insert(attempt.id.clone(), calls);
        Box::pin(async move {
            let _running = device.activity.enter(&attempt, &call);
            let begun = Instant::now();
            let report = match call.parse() {
                Ok(view) => serve(&device, &attempt, &view, incoming).await,
                Err(problem) => Report::with_problem(Outcome::Refused, problem),
            };
            Report {
                duration_ms: millis(begun.elapsed()),
                ..report
            }
        })
    }

    pub fn join(
        &self,
        id: &AttemptId,
        mut from: mpsc::Receiver<Flow>,
        to: mpsc::Sender<Flow>,
    ) -> BoxFuture<'static, ()> {
        let calls = lock(&self.calls).get(id).cloned();
        Box::pin(async move {
            if let Some((calls, first)) = calls.zip(from.recv().await) {
                // If the view has just ended, the viewer sees its connection close.
                let _ = calls.send(IncomingStream { first, from, to }).await;
            }
        })
    }
}

async fn serve(
    device: &DeviceState,
    attempt: &Attempt,
    view: &View,
    incoming: mpsc::Receiver<IncomingStream>,
) -> Report {
    // With no window, the viewer is asked to confirm every part.
    let stream = ResumableStream::new(0);
    let prompts = Prompts::new(device, &stream);
    let mut gestures = 0;
    // The tab of a lease that has just begun may not be open yet.
    device.browser.settle_lease().await;
    let ended = tokio::select! {
        biased;
        problem = until_stopped(device, attempt, &stream) => Err(problem),
        never = serve_first_session(&stream, incoming) => match never {},
        ended = gestures::forward(&prompts, view.control, &mut gestures) => ended,
        Err(problem) = prompts.watch() => Err(problem),
        Err(problem) = show_stills(device, &stream, view) => Err(problem),
        Err(problem) = show_scenes(device, &stream, view) => Err(problem),
    };
    let value = json!({"gestures": gestures}).to_string();
    match ended {
        Ok(()) => {
            stream.push(Part::End(Empty {}));
            // A viewer that has asked for the end may leave without confirming it.
            let _ = timeout(RETRY, stream.delivered()).await;
            stream.close(Problem::new(ErrorCode::Ended, "the view has ended"));
            Report {
                value,
                ..Report::of(Outcome::Succeeded)
            }
        }
        Err(problem) => {
            stream.close(problem.clone());
            Report {
                value,
                ..Report::with_problem(Outcome::Cancelled, problem)
            }
        }
    }
}

/// Waits for anything but the viewer's own wish that ends a view.
async fn until_stopped(
    device: &DeviceState,
    attempt: &Attempt,
    stream: &ResumableStream,
) -> Problem {
    let mut paused = device.paused.subscribe();
    // The relay decides anew who may watch, and nobody's keys go on into a tab that they have not
    // seen.
    let lease_change = device
        .browser
        .shared
        .leases
        .until_other_than(lease_of(attempt));
    tokio::select! {
        biased;
        _ = paused.wait_for(|paused| *paused) => {
            Problem::new(ErrorCode::Paused, "the device's owner has paused it")
        }
        () = lease_change => Problem::new(
            ErrorCode::LeaseChanged,
            "a lease on the device has begun or ended, so this view has stopped",
        ),
        () = attempt.cancel.cancelled() => Problem::new(ErrorCode::Cancelled, "it was cancelled"),
        () = stream.abandoned(GRACE) => {
            Problem::new(ErrorCode::ReaderLost, format!("nobody has watched for {}", rough(GRACE)))
        }
    }
}

async fn show_stills(
    device: &DeviceState,
    stream: &ResumableStream,
    view: &View,
) -> Result<Infallible, Problem> {
    let mut tabs = device.browser.shared.tabs.subscribe();
    let mut max_width = view.max_width;
    loop {
        stream.until_carried(true).await;
        let Ok(tab) = device.browser.viewed_tab().await else {
            sleep(RETRY).await;
            continue;
        };
        let screencast = Screencast::start(tab.clone(), max_width);
        tokio::select! {
            _ = tabs.wait_for(|tabs| tabs.active().is_none_or(|active| active.id != tab.id)) => {}
            ended = until_too_large(device, stream, &screencast, view.fps) => {
                ended?;
                max_width = (max_width * 3 / 4).max(View::MIN_WIDTH);
            }
        }
        drop(screencast);
        sleep(Duration::from_secs(1) / view.fps).await;
    }
}

async fn until_too_large(
    device: &DeviceState,
    stream: &ResumableStream,
    Screencast { tab, .. }: &Screencast,
    fps: u32,
) -> Result<(), Problem> {
    let mut stills = tab.latest_frame.subscribe();
    let mut due = Instant::now();
    stills.mark_changed();
    while stills.changed().await.is_ok() {
        sleep_until(due).await;
        stream.keeps_fewer_than(MAX_UNDER_WAY).await?;
        let still = stills.borrow_and_update().clone();
        let state = tab.state();
        let may_show = state.unreachable || device.browser.shared.guard.may_show(&state.url);
        match still
            .filter(|_| may_show)
            .and_then(|still| BASE64.decode(still.jpeg.as_bytes()).ok())
        {
            Some(jpeg) if jpeg.len() > MAX_STILL_BYTES => break,
            Some(jpeg) => stream.push(Part::Still(jpeg.into())),
            None => continue,
        }
        due = Instant::now().max(due + Duration::from_secs(1) / fps);
    }
    Ok(())
}

async fn show_scenes(
    device: &DeviceState,
    stream: &ResumableStream,
    view: &View,
) -> Result<Infallible, Problem> {
    let mut shown = String::new();
    loop {
        // A scene may be one more than pictures may, so that they cannot crowd it out.
        stream.keeps_fewer_than(MAX_UNDER_WAY + 1).await?;
        let scene = scene::describe(device, view.logs).await.to_string();
        if scene != shown {
            stream.push(Part::Scene(scene.clone()));
            shown = scene;
        }
        sleep(SCENE_EVERY).await;
    }
}
