//! Drives Chromium as a Drover device.
//!
//! `methods` and `control` are the two dialects that operators speak. Both run as a `job`, which
//! bounds the work and knows what it has changed. A job acts on a `tab` of the `browser`, over
//! `cdp`; `chromium` owns the process and its profile, and `guard` decides what pages may reach.

mod browser;
mod cdp;
mod chromium;
mod control;
mod fault;
mod guard;
mod job;
mod limits;
mod methods;
mod options;
mod tab;
mod verify;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use drover_node::{Attempt, Context, Executor};
use drover_proto::{
    operations::Call,
    time::millis,
    v1::{Kind, Report},
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;

use browser::Keeper;
use chromium::Chromium;
use fault::{Fault, code};
use guard::Guard;
use job::Ending;
pub use options::Options;

const CAPACITY: u32 = 1;

/// A browser that serves jobs.
pub struct Device {
    keeper: Arc<Keeper>,
    turns: Arc<Semaphore>,
}

impl Executor for Device {
    const KIND: Kind = Kind::Device;
    type Options = Options;

    async fn open(options: Options, context: Context) -> anyhow::Result<Self> {
        let chromium = Chromium::find(&options, &context.dir)?;
        let keeper = Keeper::new(chromium, Guard::new(&options.allow_scheme, &context.relay)?);
        keeper.browser().await?;
        Ok(Self { keeper: Arc::new(keeper), turns: Arc::new(Semaphore::new(CAPACITY as usize)) })
    }

    fn capacity(&self) -> u32 {
        CAPACITY
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [("engine".to_owned(), "chromium".to_owned())].into()
    }

    fn start(&self, attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        let (keeper, turn) = (self.keeper.clone(), self.turns.clone().try_acquire_owned());
        Box::pin(async move {
            let begun = Instant::now();
            let ending = match turn {
                Ok(_turn) => serve(&keeper, &call, &attempt.cancel).await,
                Err(_) => Fault::declined(code::BUSY, "the device is busy with another job; try again after it").into(),
            };
            let report = match call.operation.name {
                "control" => control::report(ending),
                "verify" => verify::report(ending),
                _ => methods::report(ending),
            };
            Report { duration_ms: millis(begun.elapsed()), ..report }
        })
    }

    async fn close(&self) {
        self.keeper.close().await;
    }
}

async fn serve(keeper: &Keeper, call: &Call, cancel: &CancellationToken) -> Ending {
    match call.operation.name {
        "control" => serve_control(keeper, call, cancel).await,
        "verify" => match call.parse::<verify::Verify>() {
            Ok(verify) => job::run(keeper, &verify, false, cancel).await,
            Err(problem) => Fault::declined(code::INVALID_PARAMS, problem).into(),
        },
        _ => job::run(keeper, &methods::Method(call), call.mutates(), cancel).await,
    }
}

async fn serve_control(keeper: &Keeper, call: &Call, cancel: &CancellationToken) -> Ending {
    let param = |name| call.params.get(name).unwrap_or(&Value::Null);
    match control::Request::check(param("request"), param("document").as_str()) {
        Ok(request) => job::run(keeper, &request, call.mutates(), cancel).await,
        Err(fault) => fault.into(),
    }
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
