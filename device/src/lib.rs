//! A browser as a Drover device: the executor that serves browser methods, scripts and live views.
//!
//! It drives the browser only through the traits of `drover-engine`. It may also use the runtime,
//! the crates under `proto` and `lib`, and `drover-lan` for the LAN, but never the relay or the
//! server.
//!
//! Start at [`Device`], and follow a call down. Each module uses only those below it:
//!
//! | Module | Does |
//! |---|---|
//! | `methods` | Takes a call to the executor of its method's type |
//! | `view`, `window`, `sync` | Serve a viewer, the person at the device, and the owner's account |
//! | `script`, `ai`, `verify` | Make jobs out of many steps |
//! | `dialect` | Translates Kelpie's requests into actions, and results into its replies |
//! | `action` | Runs a click, a navigation or the like, whichever dialect asked for it |
//! | `job` | Bounds the work, takes turns in a tab, and knows what has been changed |
//! | `browser` | Keeps the browser processes, with their tabs, partitions and leases |
//! | `tab` | Follows one tab, and calls the scripts of `page/` in its documents |
//! | `guard` | Carries all that pages send, and decides what they may reach |

mod action;
mod activity;
mod ai;
mod browser;
mod cleanup;
mod dialect;
mod error;
mod guard;
mod job;
mod limits;
mod methods;
mod options;
mod script;
mod state;
mod sync;
mod tab;
mod task;
mod verify;
mod view;
mod window;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use activity::Activity;
use ai::Ai;
pub use ai::models;
use anyhow::ensure;
use browser::Browser;
use drover_engine::{ChromiumOptions, UpstreamProxies};
use drover_host::mutex::lock;
use drover_lan::server::Server as LanServer;
use drover_ops::operations::{Call, Lookup, streams::View};
use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{AttemptId, Flow, Kind, LeaseTerms, Outcome, Problem, Report},
};
use drover_runtime::{Attempt, Context, Executor, LanPort, Lasts, NodeHandle, journal::Mode};
use error::Error;
use futures_util::future::BoxFuture;
use guard::{Guard, Upstream};
use limits::MAX_JOBS;
pub use options::Options;
use script::Runs;
use serde_json::Value;
use state::DeviceState;
use tokio::{
    sync::{Notify, Semaphore, mpsc, watch},
    time::{Instant, sleep},
};
use view::Views;

/// The reply to `close-browser` gets this long to leave, before the device does.
const EXIT_DELAY: Duration = Duration::from_millis(200);

/// A browser that serves jobs.
pub struct Device {
    state: Arc<DeviceState>,
    views: Views,
    /// A job takes one of these, and a view none.
    job_slots: Arc<Semaphore>,
    lan: Option<LanServer>,
    has_window: bool,
}

impl Executor for Device {
    const KIND: Kind = Kind::Device;
    const LOOKUP: Lookup = drover_ops::operations::lookup;
    type Options = Options;

    fn stands_alone(options: &Options) -> bool {
        options.lan.lan
    }

    fn lan_port(options: &Options) -> Option<LanPort> {
        options.lan.lan.then_some(LanPort::Shared)
    }

    fn signs_in(options: &Options) -> bool {
        options.has_window()
    }

    async fn open(options: Options, Context { dir, relay }: Context) -> anyhow::Result<Self> {
        ensure!(
            dir.is_absolute(),
            "the device's folder {} must be an absolute path",
            dir.display()
        );
        let engine = drover_engine::chromium(ChromiumOptions {
            program: options.chromium.clone(),
            extra_schemes: options.allow_scheme.clone(),
            headless: !options.has_window(),
        })?;
        let upstream = Upstream::from_variables(|name| std::env::var(name).ok())?;
        engine
            .check_machine_settings(UpstreamProxies {
                is_configured: upstream.is_configured(),
                advice: Upstream::ADVICE,
            })
            .await?;
        let lan = LanServer::bind(&options.lan, &dir, options.has_window()).await?;
        let own_ports = lan
            .iter()
            .map(LanServer::port)
            .chain(options.console_port)
            .map(|port| ("localhost".to_owned(), port));
        let guard = Guard::new(
            &options.allow_scheme,
            relay.into_iter().chain(own_ports),
            upstream,
        )?;
        let state = DeviceState {
            ai: Ai::open(&dir)?,
            runs: Runs::new(dir.join("runs")),
            browser: Browser::open(engine, guard, &dir).await?,
            secrets: Mutex::default(),
            activity: Activity::default(),
            paused: watch::Sender::new(false),
            exit_requested: Notify::new(),
        };
        Ok(Self {
            state: Arc::new(state),
            views: Views::default(),
            job_slots: Arc::new(Semaphore::new(MAX_JOBS as usize)),
            lan,
            has_window: options.has_window(),
        })
    }

    fn capacity(&self) -> u32 {
        MAX_JOBS
    }

    fn operations(&self) -> Vec<&'static str> {
        use drover_ops::operations::{
            browser,
            streams::{LISTEN, VIEW},
        };

        [&LISTEN, &VIEW, &browser::VERIFY]
            .into_iter()
            .chain(browser::served())
            .map(|operation| operation.name)
            .collect()
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [(
            "engine".to_owned(),
            self.state.browser.shared.engine.name().to_owned(),
        )]
        .into()
    }

    fn lan_url(&self) -> Option<String> {
        self.lan.as_ref().map(LanServer::url)
    }

    async fn serve(self: Arc<Self>, node: NodeHandle) -> anyhow::Result<()> {
        let serving = async {
            match &self.lan {
                Some(lan) => lan.serve(node.clone(), self.clone()).await,
                None => pending().await,
            }
        };
        let showing = async {
            if !self.has_window {
                return pending().await;
            }
            window::run(&self.state, self.lan.as_ref(), node.clone()).await
        };
        let exiting = async {
            self.state.exit_requested.notified().await;
            sleep(EXIT_DELAY).await;
        };
        let browser = &self.state.browser;
        tokio::select! {
            never = follow_mode(&self.state, node.clone()) => match never {},
            never = browser.sweep() => match never {},
            never = browser.follow_leases() => match never {},
            ended = serving => ended,
            ended = showing => ended,
            never = sync::run(&browser.shared.user_data, node.clone()) => match never {},
            () = exiting, if node.status().relay.is_none() => Ok(()),
        }
    }

    fn handle_owner_request(&self, request: Value) -> Result<Value, Problem> {
        if request["order"] == "exit" {
            self.state.exit_requested.notify_one();
            return Ok(Value::Null);
        }
        self.lan
            .as_ref()
            .ok_or_else(|| Problem::invalid("this device is not on the LAN; start it with --lan"))?
            .handle_owner_request(request)
    }

    fn end_token(&self, token: &str) -> Result<Option<Lasts>, Problem> {
        self.lan
            .as_ref()
            .map_or(Ok(None), |lan| lan.end_token(token))
    }

    fn set_lease(&self, terms: LeaseTerms) {
        self.state.browser.shared.leases.announce(terms);
    }

    fn start(&self, attempt: Attempt, mut call: Call) -> BoxFuture<'static, Report> {
        let state = self.state.clone();
        if call.is::<View>() {
            return self.views.start(state, attempt, call);
        }
        let job_slots = self.job_slots.clone();
        Box::pin(async move {
            let begun = Instant::now();
            let _running = state.activity.enter(&attempt, &call);
            if let Err(problem) =
                lock(&state.secrets).fill(&mut call, attempt.node_context.as_deref())
            {
                return Report::with_problem(Outcome::Refused, problem);
            }
            let report = match job_slots.try_acquire() {
                Ok(_slot) => serve_within_lease(&state, &call, &attempt).await,
                Err(_) => {
                    let message =
                        format!("the device is running {MAX_JOBS} jobs; try again after them");
                    methods::refusal(&call, Error::declined(ErrorCode::BrowserBusy, message))
                }
            };
            state.browser.retire_idle().await;
            Report {
                duration_ms: millis(begun.elapsed()),
                ..lock(&state.secrets).seal(&call, report)
            }
        })
    }

    fn flow(
        &self,
        attempt: AttemptId,
        from: mpsc::Receiver<Flow>,
        to: mpsc::Sender<Flow>,
    ) -> BoxFuture<'static, ()> {
        self.views.join(&attempt, from, to)
    }

    async fn close(&self) {
        self.state.browser.close(true).await;
        self.state.ai.close().await;
    }
}

async fn follow_mode(state: &DeviceState, mut node: NodeHandle) -> Infallible {
    loop {
        state
            .paused
            .send_replace(node.status().mode != Mode::Active);
        node.changed().await;
    }
}

/// A job of a lease's holder is cancelled when the lease ends, so that it cannot leave anything
/// behind.
async fn serve_within_lease(state: &DeviceState, call: &Call, attempt: &Attempt) -> Report {
    let lease = Some(job::lease_of(attempt)).filter(|id| !id.is_empty());
    let leased = match state.browser.enter_lease(lease).await {
        Ok(Some(leased)) => leased,
        Ok(None) => return Box::pin(methods::serve(state, call, attempt)).await,
        Err(error) => return methods::refusal(call, error),
    };
    let attempt = Attempt {
        cancel: attempt.cancel.child_token(),
        ..attempt.clone()
    };
    let mut serving = Box::pin(methods::serve(state, call, &attempt));
    if let Some(report) = leased.lease_ended.run_until_cancelled(&mut serving).await {
        return report;
    }
    attempt.cancel.cancel();
    serving.await
}
