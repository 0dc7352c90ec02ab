//! Takes a call to its executor, and reports how it ended.

use std::time::Duration;

use drover_ops::operations::{
    Call, DeviceOperation,
    browser::{BrowserMethod, CommonParams, Control, sandbox},
};
use drover_proto::{ErrorCode, v1::Report};
use drover_runtime::Attempt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{
    executor::DynJobMethod,
    table::{Executor, executor_for},
};
use crate::{
    dialect::{control, method_reply},
    error::{Error, Result},
    job::{self, ClickMarker, Job, JobContext, JobTarget, Reply, Work},
    limits::DEFAULT_TIMEOUT,
    state::DeviceState,
    verify,
};

/// Serves any call but a live view, which is a stream and no job.
pub async fn serve(device: &DeviceState, call: &Call, attempt: &Attempt) -> Report {
    if job::sandbox_of(attempt).is_some() && !sandbox::targets_own_tabs(call) {
        return method_reply::report(Error::declined(
            ErrorCode::BrowserAccessDenied,
            "that reaches beyond a model's own tabs",
        ));
    }
    let context = |marker| JobContext::new(device.browser.clone(), marker, attempt);
    let executor = match DeviceOperation::from_call(call) {
        Ok(DeviceOperation::Method(method)) => executor_for(method),
        Ok(DeviceOperation::Verify(check)) => {
            return verify::serve(&context(None), check, &attempt.cancel).await;
        }
        Ok(DeviceOperation::KelpieAppMethod(_) | DeviceOperation::View(_)) => {
            return unsupported(call);
        }
        Err(problem) => return refusal(call, Error::invalid(problem)),
    };
    match executor {
        Executor::Job(method) => {
            let context = context(method.marker_color().map(ClickMarker::of));
            run_job(&context, &*method, call, &attempt.cancel).await
        }
        Executor::Control => run_control(&context(None), call, &attempt.cancel).await,
        Executor::Device(method) => method.execute(device, call, attempt).await,
    }
}

/// Serves a step of a script or of a model. It is the device's [`job::StepRunner`].
pub fn run_step<'a>(
    context: &'a JobContext,
    call: &'a Call,
    cancel: &'a CancellationToken,
) -> BoxFuture<'a, Report> {
    Box::pin(async move {
        match BrowserMethod::from_call(call).map(executor_for) {
            Ok(Executor::Job(method)) => run_job(context, &*method, call, cancel).await,
            Ok(Executor::Control) => run_control(context, call, cancel).await,
            Ok(Executor::Device(_)) => unsupported(call),
            Err(problem) => refusal(call, Error::invalid(problem)),
        }
    })
}

/// Reports an error that came before the call could start, in the call's own dialect.
pub fn refusal(call: &Call, error: Error) -> Report {
    if call.is::<Control>() {
        control::report(error)
    } else {
        method_reply::report(error)
    }
}

fn unsupported(call: &Call) -> Report {
    let name = call.operation.name;
    let message = format!("Chromium cannot do `{name}`; ask one of Kelpie's own apps");
    method_reply::report(Error::declined(
        ErrorCode::BrowserPlatformNotSupported,
        message,
    ))
}

async fn run_control(context: &JobContext, call: &Call, cancel: &CancellationToken) -> Report {
    match control::translate(&call.params) {
        Ok(work) => control::report(job::run(context, &work, call.mutates(), cancel).await),
        Err(error) => control::report(error),
    }
}

async fn run_job(
    context: &JobContext,
    method: &dyn DynJobMethod,
    call: &Call,
    cancel: &CancellationToken,
) -> Report {
    let work = match call.parse() {
        Ok(common) => MethodJob {
            method,
            call,
            common,
        },
        Err(problem) => return method_reply::report(Error::invalid(problem)),
    };
    method_reply::report(job::run(context, &work, call.mutates(), cancel).await)
}

struct MethodJob<'a> {
    method: &'a dyn DynJobMethod,
    call: &'a Call,
    common: CommonParams,
}

impl Work for MethodJob<'_> {
    fn target(&self) -> JobTarget {
        JobTarget {
            tab_id: self.common.tab_id.clone(),
            document: self.common.document.clone(),
        }
    }

    fn time_allowed(&self) -> Duration {
        let given = self.common.timeout.map(Duration::from_millis);
        self.method
            .time_allowed()
            .or(given)
            .unwrap_or(DEFAULT_TIMEOUT)
    }

    async fn serve(&self, job: &Job) -> Result<Reply> {
        self.method.execute(job, self.call).await
    }
}
