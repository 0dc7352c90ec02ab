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
use drover_ops::operations::{Call, streams::View};
use drover_proto::{
    ErrorCode,
    limits::MAX_FRAME_BYTES,
    time::{millis, rough},
    v1::{AttemptId, Empty, Flow, Outcome, Problem, Report, flow::Part},
};
use drover_runtime::Attempt;
use drover_streams::{Caller, Tether, host};
use futures_util::future::BoxFuture;
use prompts::Prompts;
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{DeviceState, mutex::lock, tab::Screencast};

/// Pictures and scenes that the viewer has not yet shown. No more are sent, so a slow link
/// gets fewer pictures and never old ones.
const MAX_UNDER_WAY: usize = 2;
/// A view is started again rather than waited for, so this is short.
const GRACE: Duration = Duration::from_secs(15);
const SCENE_EVERY: Duration = Duration::from_millis(300);
const RETRY: Duration = Duration::from_secs(1);
const MAX_STILL_BYTES: usize = MAX_FRAME_BYTES - 1024;

#[derive(Default)]
pub struct Views {
    /// The way to each that is running.
    calls: Mutex<BTreeMap<AttemptId, mpsc::Sender<Caller>>>,
    /// A view would otherwise outlast its owner's Pause for as long as the viewer liked.
    pub paused: watch::Sender<bool>,
}

impl Views {
    pub fn start(
        core: Arc<DeviceState>,
        attempt: Attempt,
        call: Call,
    ) -> BoxFuture<'static, Report> {
        let (calls, callers) = mpsc::channel(1);
        lock(&core.views.calls).retain(|_, calls| !calls.is_closed());
        lock(&core.views.calls).insert(attempt.id.clone(), calls);
        Box::pin(async move {
            let (_running, begun) = (core.activity.enter(&attempt, &call), Instant::now());
            let report = match call.parse() {
                Ok(view) => serve(&core, &attempt, &view, callers).await,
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
                drop(calls.send(Caller { first, from, to }).await);
            }
        })
    }
}

async fn serve(
    core: &DeviceState,
    attempt: &Attempt,
    view: &View,
    callers: mpsc::Receiver<Caller>,
) -> Report {
    // With no window, the viewer is asked to confirm every part.
    let (tether, mut paused, mut gestures) = (Tether::new(0), core.views.paused.subscribe(), 0);
    // The relay decides anew who may watch, and nobody's keys go on into a tab that they have not
    // seen.
    let lease = attempt
        .node_context
        .as_ref()
        .map_or("", |node_context| node_context.lease.as_str());
    let prompts = Prompts::new(core, &tether);
    // The tab of a lease that has just begun may not be open yet.
    drop(core.browser.enter_lease(None).await);
    let ended = tokio::select! {
        biased;
        _ = paused.wait_for(|paused| *paused) => Err(Problem::new(ErrorCode::Paused, "the device's owner has paused it")),
        () = core.browser.shared.leases.until_other_than(lease) => {
            Err(Problem::new(ErrorCode::LeaseChanged, "a lease on the device has begun or ended, so this view has stopped"))
        }
        () = attempt.cancel.cancelled() => Err(Problem::new(ErrorCode::Cancelled, "it was cancelled")),
        () = tether.abandoned(GRACE) => Err(Problem::new(ErrorCode::ReaderLost, format!("nobody has watched for {}", rough(GRACE)))),
        never = host(&tether, callers) => match never {},
        ended = gestures::obey(&prompts, view.control, &mut gestures) => ended,
        Err(problem) = prompts.watch() => Err(problem),
        Err(problem) = show_stills(core, &tether, view) => Err(problem),
        Err(problem) = show_scenes(core, &tether, view) => Err(problem),
    };
    let value = json!({"gestures": gestures}).to_string();
    match ended {
        Ok(()) => {
            tether.push(Part::End(Empty {}));
            drop(timeout(RETRY, tether.delivered()).await);
            tether.close(Problem::new(ErrorCode::Ended, "the view has ended"));
            Report {
                value,
                ..Report::of(Outcome::Succeeded)
            }
        }
        Err(problem) => {
            tether.close(problem.clone());
            Report {
                value,
                ..Report::with_problem(Outcome::Cancelled, problem)
            }
        }
    }
}

async fn show_stills(
    core: &DeviceState,
    tether: &Tether,
    view: &View,
) -> Result<Infallible, Problem> {
    let (mut tabs, mut max_width) = (core.browser.shared.tabs.subscribe(), view.max_width);
    loop {
        tether.until_carried(true).await;
        let Ok(tab) = core.browser.viewed_tab().await else {
            sleep(RETRY).await;
            continue;
        };
        let screencast = Screencast::start(tab.clone(), max_width);
        tokio::select! {
            _ = tabs.wait_for(|tabs| tabs.active().is_none_or(|active| active.id != tab.id)) => {}
            ended = until_too_large(core, tether, &screencast, view.fps) => {
                ended?;
                max_width = (max_width * 3 / 4).max(View::MIN_WIDTH);
            }
        }
        drop(screencast);
        sleep(Duration::from_secs(1) / view.fps).await;
    }
}

async fn until_too_large(
    core: &DeviceState,
    tether: &Tether,
    Screencast { tab, .. }: &Screencast,
    fps: u32,
) -> Result<(), Problem> {
    let (mut stills, mut due) = (tab.latest_frame.subscribe(), Instant::now());
    stills.mark_changed();
    while stills.changed().await.is_ok() {
        sleep_until(due).await;
        tether.keeps_fewer_than(MAX_UNDER_WAY).await?;
        let (still, state) = (stills.borrow_and_update().clone(), tab.state());
        let may_show = state.unreachable || core.browser.shared.guard.may_show(&state.url);
        match still
            .filter(|_| may_show)
            .and_then(|still| BASE64.decode(still.jpeg.as_bytes()).ok())
        {
            Some(jpeg) if jpeg.len() > MAX_STILL_BYTES => break,
            Some(jpeg) => tether.push(Part::Still(jpeg.into())),
            None => continue,
        }
        due = Instant::now().max(due + Duration::from_secs(1) / fps);
    }
    Ok(())
}

async fn show_scenes(
    core: &DeviceState,
    tether: &Tether,
    view: &View,
) -> Result<Infallible, Problem> {
    let mut shown = String::new();
    loop {
        // One more than pictures may, so that they cannot crowd it out.
        tether.keeps_fewer_than(MAX_UNDER_WAY + 1).await?;
        let scene = scene::describe(core, view.logs).await.to_string();
        if scene != shown {
            tether.push(Part::Scene(scene.clone()));
            shown = scene;
        }
        sleep(SCENE_EVERY).await;
    }
}
