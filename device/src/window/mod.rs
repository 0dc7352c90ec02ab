//! For the person at a device that has a window: who is in control, Pause, Resume and Stop,
//! signing in and out, and the requests to pair.

mod takeover;

mod prompts;

use std::{future::pending, time::Duration};

use drover_engine::{Panel, PanelPage};
use drover_kelpie::server::Lan;
use drover_ops::operations::Call;
use drover_proto::{ErrorCode, time::unix_ms, v1::Problem};
use drover_runtime::{Attempt, Desk, journal::Mode};
use futures_util::{FutureExt, future::BoxFuture};
use prompts::Prompts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{DeviceState, limits::CONTROL_LASTS};

/// The controls are drawn no more often than this, however many jobs come and go.
const REDRAW: Duration = Duration::from_millis(100);
const TAKEN_OVER: &str =
    "Paused, because you switched from or closed the tab that was being controlled.";

/// The controls are in a browser process of their own. No job has a way into it and it has no
/// address, so automation can neither see nor press anything there, and it still works when the
/// device's browser hangs.
const CONTROLS: PanelPage = PanelPage {
    html: concat!(
        include_str!("../../window/controls.html"),
        "<script type=module>",
        include_str!("../../window/controls.js"),
        "</script>"
    ),
    send_function: "tellDevice",
};

/// Whose jobs are running, and whose ran last.
#[derive(Default)]
pub struct Activity(watch::Sender<Jobs>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Jobs {
    running: Vec<JobSummary>,
    last: Option<JobSummary>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct JobSummary {
    who: String,
    what: &'static str,
    at_ms: u64,
}

pub struct RunningJob<'a>(&'a Activity, JobSummary);

impl Activity {
    pub fn enter(&self, attempt: &Attempt, call: &Call) -> RunningJob<'_> {
        let who = attempt
            .node_context
            .as_ref()
            .map(|node_context| node_context.operator.clone())
            .filter(|name| !name.is_empty());
        let visitor = JobSummary {
            who: who.unwrap_or_else(|| "the relay".to_owned()),
            what: call.operation.name,
            at_ms: unix_ms(),
        };
        self.0
            .send_modify(|visits| visits.running.push(visitor.clone()));
        RunningJob(self, visitor)
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|visits| {
            visits
                .running
                .iter()
                .position(|visitor| *visitor == self.1)
                .map(|index| visits.running.remove(index));
            visits.last = Some(JobSummary {
                at_ms: unix_ms(),
                ..self.1.clone()
            });
        });
    }
}

/// What the person did.
#[derive(Deserialize)]
#[serde(tag = "press", rename_all = "camelCase")]
enum Press {
    Mode { mode: Mode },
    SignIn,
    SignOut,
    Answer { text: String },
    Cancel,
    Pairing { order: Value },
}

pub async fn attend(core: &DeviceState, lan: Option<&Lan>, desk: Desk) -> anyhow::Result<()> {
    let (profile, prompts) = (core.browser.dir.join("controls"), Prompts::default());
    let (mut status, mut visits, mut asked) = (
        desk.clone(),
        core.activity.0.subscribe(),
        prompts.subscribe(),
    );
    let mut pairings = lan.map(Lan::subscribe);
    let mut watching = Box::pin(takeover::until_taken_over(&core.browser));
    let mut account: Option<BoxFuture<'_, Result<(), Problem>>> = None;
    let (mut panel, mut notice) = (None, String::new());
    loop {
        // Controls that were closed come back as soon as there is something new to show.
        let shown = match panel.take() {
            Some(open) => panel.insert(open),
            None => panel.insert(
                core.browser
                    .shared
                    .engine
                    .open_panel(&profile, CONTROLS)
                    .await?,
            ),
        };
        shown.call("render", json!({
            "name": desk.name(), "status": desk.status(), "visits": *visits.borrow_and_update(), "notice": notice,
            "controlLastsMs": CONTROL_LASTS.as_millis(), "prompt": account.is_some().then(|| json!(*asked.borrow_and_update())),
            "lan": lan.map(|lan| json!({"url": lan.url(), "pairings": lan.obey(json!({"order": "list"})).ok()})),
        }));
        sleep(REDRAW).await;
        let outcome = loop {
            tokio::select! {
                press = async { next_press(panel.as_mut()?).await }, if panel.is_some() => match press {
                    None => panel = None,
                    Some(Press::Mode { mode }) => break Some(desk.order(mode).await),
                    Some(press @ (Press::SignIn | Press::SignOut)) => {
                        let signs_in = matches!(press, Press::SignIn);
                        account = Some(if signs_in { prompts.sign_in(&desk).boxed() } else { desk.sign_out().boxed() });
                        break Some(Ok(()));
                    }
                    Some(Press::Answer { text }) => prompts.answer(text),
                    Some(Press::Cancel) => break account.take().map(|_| Ok(())),
                    Some(Press::Pairing { order }) => break lan.map(|lan| lan.obey(order).map(drop)),
                },
                Some(ended) = async { Some(account.as_mut()?.await) } => break account.take().map(|_| ended),
                () = &mut watching => {
                    watching = Box::pin(takeover::until_taken_over(&core.browser));
                    if desk.status().mode == Mode::Active {
                        break Some(desk.order(Mode::Paused).await.and(Err(Problem::new(ErrorCode::Paused, TAKEN_OVER))));
                    }
                }
                () = status.changed() => break (desk.status().mode == Mode::Active && notice == TAKEN_OVER).then_some(Ok(())),
                _ = visits.changed() => break None,
                _ = asked.changed() => break None,
                () = async { match &mut pairings { Some(changes) => drop(changes.changed().await), None => pending().await } } => break None,
            }
        };
        if let Some(outcome) = outcome {
            notice = outcome
                .err()
                .map(|problem| problem.message)
                .unwrap_or_default();
        }
    }
}

/// There is none once the window is closed, or has been reloaded and must be opened anew.
async fn next_press(panel: &mut Box<dyn Panel>) -> Option<Press> {
    serde_json::from_str(&panel.next_message().await?).ok()
}
