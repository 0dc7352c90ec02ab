//! For the person at a device that has a window: who is in control, Pause, Resume and Stop,
//! signing in and out, and the requests to pair.

mod takeover;

mod prompts;

use std::{future::pending, time::Duration};

use drover_engine::{Panel, PanelPage};
use drover_lan::server::Server as LanServer;
use drover_proto::v1::Problem;
use drover_runtime::{NodeHandle, answer_owner, journal::Mode};
use futures_util::{FutureExt, future::BoxFuture};
use prompts::Prompts;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::{limits::CONTROL_LASTS, state::DeviceState};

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

/// What the controls show and act on.
struct Controls<'a> {
    node: &'a NodeHandle,
    lan: Option<&'a LanServer>,
    prompts: &'a Prompts,
    /// This is a sign-in or a sign-out that is under way.
    account_change: Option<BoxFuture<'a, Result<(), Problem>>>,
    /// This says what went wrong last, and is empty if nothing did.
    notice: String,
}

/// Keeps the controls open and up to date. It ends only if they cannot be opened.
pub async fn run(
    device: &DeviceState,
    lan: Option<&LanServer>,
    node: NodeHandle,
) -> anyhow::Result<()> {
    let engine = &device.browser.shared.engine;
    let profile = device.browser.dir.join("controls");
    let prompts = Prompts::default();
    let mut controls = Controls {
        node: &node,
        lan,
        prompts: &prompts,
        account_change: None,
        notice: String::new(),
    };
    let mut status = node.clone();
    let mut jobs = device.activity.subscribe();
    let mut prompt = prompts.subscribe();
    let mut kelpie_clients = lan.map(LanServer::subscribe);
    let mut computers = node.subscribe_to_pairings();
    let mut takeover = Box::pin(takeover::until_taken_over(&device.browser));
    let mut panel = None;
    loop {
        // Controls that were closed come back as soon as there is something new to show.
        let shown = match &mut panel {
            Some(open) => open,
            None => panel.insert(engine.open_panel(&profile, CONTROLS).await?),
        };
        let asked = controls
            .account_change
            .is_some()
            .then(|| json!(*prompt.borrow_and_update()));
        let running = json!(*jobs.borrow_and_update());
        let pairings = describe_lan(&node, lan).await;
        shown.call("render", controls.describe(running, asked, pairings));
        sleep(REDRAW).await;
        let mut needs_redraw = false;
        while !needs_redraw {
            needs_redraw = tokio::select! {
                press = async { next_press(panel.as_mut()?).await }, if panel.is_some() => {
                    match press {
                        Some(press) => controls.handle(press).await,
                        None => {
                            panel = None;
                            false
                        }
                    }
                }
                () = controls.until_account_changed() => true,
                () = &mut takeover => {
                    takeover = Box::pin(takeover::until_taken_over(&device.browser));
                    controls.pause_for_takeover().await
                }
                () = status.changed() => {
                    controls.forget_takeover_if_resumed();
                    true
                }
                _ = jobs.changed() => true,
                _ = prompt.changed() => true,
                () = until_changed(&mut kelpie_clients) => true,
                () = until_changed(&mut computers) => true,
            };
        }
    }
}

impl Controls<'_> {
    /// Returns the argument of `render` in `window/controls.js`.
    fn describe(&self, jobs: Value, prompt: Option<Value>, lan: Option<Value>) -> Value {
        json!({
            "name": self.node.name(), "status": self.node.status(), "visits": jobs,
            "notice": self.notice, "controlLastsMs": CONTROL_LASTS.as_millis(), "prompt": prompt,
            "lan": lan,
        })
    }

    /// Says whether the controls must be drawn again.
    async fn handle(&mut self, press: Press) -> bool {
        match press {
            Press::Mode { mode } => {
                let result = self.node.set_mode(mode).await;
                self.show(result);
            }
            Press::SignIn => {
                self.account_change = Some(self.prompts.sign_in(self.node).boxed());
                self.notice.clear();
            }
            Press::SignOut => {
                self.account_change = Some(self.node.sign_out().boxed());
                self.notice.clear();
            }
            Press::Answer { text } => {
                self.prompts.answer(text);
                return false;
            }
            Press::Cancel => {
                if self.account_change.take().is_some() {
                    self.notice.clear();
                }
            }
            Press::Pairing { order } => {
                if let Some(lan) = self.lan {
                    let kelpie = |order| lan.handle_owner_request(order);
                    let result = answer_owner(self.node, order, kelpie).await;
                    self.show(result);
                }
            }
        }
        true
    }

    /// The change is not lost if this wait is given up.
    async fn until_account_changed(&mut self) {
        let Some(change) = &mut self.account_change else {
            return pending().await;
        };
        let result = change.await;
        self.account_change = None;
        self.show(result);
    }

    /// Says whether the device was active.
    async fn pause_for_takeover(&mut self) -> bool {
        if self.node.status().mode != Mode::Active {
            return false;
        }
        self.notice = match self.node.set_mode(Mode::Paused).await {
            Ok(()) => TAKEN_OVER.to_owned(),
            Err(problem) => problem.message,
        };
        true
    }

    fn forget_takeover_if_resumed(&mut self) {
        if self.node.status().mode == Mode::Active && self.notice == TAKEN_OVER {
            self.notice.clear();
        }
    }

    fn show<T>(&mut self, result: Result<T, Problem>) {
        self.notice = match result {
            Ok(_) => String::new(),
            Err(problem) => problem.message,
        };
    }
}

async fn describe_lan(node: &NodeHandle, lan: Option<&LanServer>) -> Option<Value> {
    let lan = lan?;
    let kelpie = |order| lan.handle_owner_request(order);
    match answer_owner(node, json!({"order": "list"}), kelpie).await {
        Ok(pairings) => Some(json!({"url": lan.url(), "pairings": pairings})),
        Err(problem) => {
            tracing::warn!("cannot list the pairings: {problem}");
            None
        }
    }
}

async fn until_changed(changes: &mut Option<watch::Receiver<()>>) {
    if let Some(changes) = changes
        && changes.changed().await.is_ok()
    {
        return;
    }
    pending().await
}

/// There is none once the window is closed, or has been reloaded and must be opened anew.
async fn next_press(panel: &mut Box<dyn Panel>) -> Option<Press> {
    serde_json::from_str(&panel.next_message().await?).ok()
}
