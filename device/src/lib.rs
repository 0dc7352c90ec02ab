//! Drives Chromium as a Drover device.
//!
//! `methods` and `control` are the two dialects that operators speak, and a `script` is many of
//! either. Each runs as a `job`, which bounds the work and knows what it has changed. A job acts on
//! a `tab` of the `browser`, over `cdp`; `chromium` owns the process and its profile, and `guard`
//! carries all that pages send, and decides what they may reach. `window` is for the person who
//! sits at the device, and `view` for one who does not. `ai` is the device's own model.

mod ai;
mod browser;
mod cleanup;
mod control;
mod error;
mod guard;
mod job;
mod limits;
mod methods;
mod mutex;
mod options;
mod script;
mod sync;
mod tab;
mod verify;
mod view;
mod window;

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use ai::Ai;
pub use ai::models;
use anyhow::ensure;
use browser::Browser;
use drover_engine::{ChromiumOptions, UpstreamProxies};
use drover_kelpie::server::Lan;
use drover_ops::operations::{
    Call,
    browser::{is_ai, sandbox, secrets::Known},
    streams::VIEW,
};
use drover_proto::{
    ErrorCode,
    time::millis,
    v1::{AttemptId, Flow, Kind, LeaseTerms, Outcome, Problem, Report},
};
use drover_runtime::{Attempt, Context, Desk, Executor, journal::Mode};
use error::Error;
use futures_util::future::BoxFuture;
use guard::{Guard, Upstream};
use job::{ClickMarker, JobContext};
use limits::MAX_JOBS;
use mutex::lock;
pub use options::Options;
use script::Runs;
use serde_json::Value;
use tokio::{
    sync::{Notify, Semaphore, mpsc},
    time::{Instant, sleep},
};
use view::Views;
use window::Activity;

/// Time for the reply to `close-browser` to leave, before the device does.
const EXIT_DELAY: Duration = Duration::from_millis(200);

/// A browser that serves jobs.
pub struct Device {
    core: Arc<DeviceState>,
    lan: Option<Lan>,
    has_window: bool,
}

struct DeviceState {
    ai: Ai,
    browser: Arc<Browser>,
    runs: Runs,
    secrets: Mutex<Known>,
    activity: Activity,
    views: Views,
    turns: Semaphore,
    closed: Notify,
}

impl Executor for Device {
    const KIND: Kind = Kind::Device;
    type Options = Options;

    fn stands_alone(options: &Options) -> bool {
        options.lan.lan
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
        let lan = Lan::bind(&options.lan, &dir, options.has_window()).await?;
        let own_ports = lan
            .iter()
            .map(Lan::port)
            .chain(options.console_port)
            .map(|port| ("localhost".to_owned(), port));
        let guard = Guard::new(
            &options.allow_scheme,
            relay.into_iter().chain(own_ports),
            upstream,
        )?;
        let core = DeviceState {
            ai: Ai::open(&dir)?,
            runs: Runs::new(dir.join("runs")),
            browser: Browser::open(engine, guard, &dir).await?,
            secrets: Mutex::default(),
            activity: Activity::default(),
            views: Views::default(),
            turns: Semaphore::new(MAX_JOBS as usize),
            closed: Notify::new(),
        };
        Ok(Self {
            core: Arc::new(core),
            lan,
            has_window: options.has_window(),
        })
    }

    fn capacity(&self) -> u32 {
        MAX_JOBS
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [(
            "engine".to_owned(),
            self.core.browser.shared.engine.name().to_owned(),
        )]
        .into()
    }

    fn lan_url(&self) -> Option<String> {
        self.lan.as_ref().map(Lan::url)
    }

    async fn attend(self: Arc<Self>, desk: Desk) -> anyhow::Result<()> {
        let serving = async {
            match &self.lan {
                Some(lan) => lan.serve(desk.clone(), self.clone()).await,
                None => pending().await,
            }
        };
        let showing = async {
            if !self.has_window {
                return pending().await;
            }
            window::attend(&self.core, self.lan.as_ref(), desk.clone()).await
        };
        let heeding = async {
            let mut desk = desk.clone();
            loop {
                self.core
                    .views
                    .paused
                    .send_replace(desk.status().mode != Mode::Active);
                desk.changed().await;
            }
        };
        tokio::select! {
            never = heeding => never,
            never = self.core.browser.sweep() => match never {},
            never = self.core.browser.follow_leases() => match never {},
            ended = serving => ended,
            ended = showing => ended,
            never = sync::attend(&self.core.browser.shared.user_data, desk.clone()) => match never {},
            () = async { self.core.closed.notified().await; sleep(EXIT_DELAY).await }, if desk.status().relay.is_none() => Ok(()),
        }
    }

    fn obey(&self, order: Value) -> Result<Value, Problem> {
        if order["order"] == "exit" {
            self.core.closed.notify_one();
            return Ok(Value::Null);
        }
        self.lan
            .as_ref()
            .ok_or_else(|| Problem::invalid("this device is not on the LAN; start it with --lan"))?
            .obey(order)
    }

    fn set_lease(&self, terms: LeaseTerms) {
        self.core.browser.shared.leases.announce(terms);
    }

    fn start(&self, attempt: Attempt, mut call: Call) -> BoxFuture<'static, Report> {
        let core = self.core.clone();
        if call.operation.name == VIEW.name {
            return Views::start(core, attempt, call);
        }
        Box::pin(async move {
            let begun = Instant::now();
            let _running = core.activity.enter(&attempt, &call);
            if let Err(problem) =
                lock(&core.secrets).fill(&mut call, attempt.node_context.as_deref())
            {
                return Report::with_problem(Outcome::Refused, problem);
            }
            let report = core.serve_within_lease(&call, &attempt).await;
            core.browser.retire_idle().await;
            Report {
                duration_ms: millis(begun.elapsed()),
                ..lock(&core.secrets).seal(&call, report)
            }
        })
    }

    fn flow(
        &self,
        attempt: AttemptId,
        from: mpsc::Receiver<Flow>,
        to: mpsc::Sender<Flow>,
    ) -> BoxFuture<'static, ()> {
        self.core.views.join(&attempt, from, to)
    }

    async fn close(&self) {
        self.core.browser.close(true).await;
        self.core.ai.close().await;
    }
}

impl DeviceState {
    /// A job of a lease's holder is cancelled when the lease ends, so that it cannot leave anything
    /// behind.
    async fn serve_within_lease(&self, call: &Call, attempt: &Attempt) -> Report {
        let Ok(_turn) = self.turns.try_acquire() else {
            let busy = format!("the device is running {MAX_JOBS} jobs; try again after them");
            return refusal(call, Error::declined(ErrorCode::BrowserBusy, busy));
        };
        let lease = attempt
            .node_context
            .as_ref()
            .map(|node_context| node_context.lease.as_str())
            .filter(|id| !id.is_empty());
        let leased = match self.browser.enter_lease(lease).await {
            Ok(Some(leased)) => leased,
            Ok(None) => return Box::pin(self.serve(call, attempt)).await,
            Err(error) => return refusal(call, error),
        };
        let attempt = Attempt {
            cancel: attempt.cancel.child_token(),
            ..attempt.clone()
        };
        let mut serving = Box::pin(self.serve(call, &attempt));
        if let Some(report) = leased.lease_ended.run_until_cancelled(&mut serving).await {
            return report;
        }
        attempt.cancel.cancel();
        serving.await
    }

    async fn serve(&self, call: &Call, attempt: &Attempt) -> Report {
        let sandbox = attempt
            .node_context
            .as_ref()
            .and_then(|node_context| node_context.sandbox.as_ref());
        match call.operation.name {
            _ if sandbox.is_some() && !sandbox::receives(call) => methods::report(
                Error::declined(
                    ErrorCode::BrowserAccessDenied,
                    "that reaches beyond a model's own tabs",
                )
                .into(),
            ),
            "close-browser" if let Some(sandbox) = sandbox => {
                let closed = self.browser.close_sandbox(&sandbox.partition).await;
                methods::report(closed.map_or_else(Into::into, |()| {
                    serde_json::json!({"accepted": true}).into()
                }))
            }
            name if is_ai(name) => Box::pin(self.ai.serve(self, call, attempt)).await,
            "play-script" => script::play(&self.browser, &self.runs, call, attempt).await,
            "abort-script" | "get-script-status" | "get-script-artifact" => {
                self.runs.answer(call).await
            }
            "close-browser" => {
                self.browser.close(false).await;
                self.closed.notify_one();
                methods::report(serde_json::json!({"accepted": true}).into())
            }
            name => {
                let color = call
                    .params
                    .get("color")
                    .and_then(Value::as_str)
                    .filter(|_| name != "highlight");
                serve_one(
                    &JobContext::new(self.browser.clone(), color.map(ClickMarker::of), attempt),
                    call,
                    attempt,
                )
                .await
            }
        }
    }
}

fn refusal(call: &Call, error: Error) -> Report {
    if call.operation.name == "control" {
        control::report(error.into())
    } else {
        methods::report(error.into())
    }
}

/// Any call that can be a step of a script.
async fn serve_one(context: &JobContext, call: &Call, attempt: &Attempt) -> Report {
    let (mutates, cancel) = (call.mutates(), &attempt.cancel);
    match call.operation.name {
        "control" => control::report(match control::Request::check(call) {
            Ok(request) => job::run(context, &request, mutates, cancel).await,
            Err(error) => error.into(),
        }),
        "verify" => verify::report(match call.parse::<verify::Verify>() {
            Ok(verify) => job::run(context, &verify, false, cancel).await,
            Err(problem) => Error::invalid(problem).into(),
        }),
        _ => methods::report(
            job::run(
                context,
                &methods::Method {
                    call,
                    node: &attempt.node,
                },
                mutates,
                cancel,
            )
            .await,
        ),
    }
}
