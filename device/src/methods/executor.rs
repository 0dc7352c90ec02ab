//! The two traits of which each method's type implements one.

use std::time::Duration;

use drover_ops::operations::{Call, browser::OnElement};
use drover_proto::v1::Report;
use drover_runtime::Attempt;
use futures_util::future::BoxFuture;

use crate::{
    error::Result,
    job::{Job, Reply},
    limits::DEFAULT_TIMEOUT,
    state::DeviceState,
};

/// A method that runs as a [`Job`], which finds its tab, bounds its time and knows what it has
/// changed. Most methods are of this kind, and only these can be steps of a script.
pub trait JobMethod: Send + Sync {
    /// It is called again if the document is replaced before anything has been changed. The call
    /// has the same parameters as they came, for a function of `page/*.js`.
    fn execute(&self, job: &Job, call: &Call) -> impl Future<Output = Result<Reply>> + Send;

    /// Without this, the job has the call's `timeout`, or else the default one.
    fn time_allowed(&self) -> Option<Duration> {
        None
    }

    /// With a colour, the page shows where the method clicks.
    fn marker_color(&self) -> Option<&str> {
        None
    }
}

/// A method that concerns the device as a whole, and makes its own report.
pub trait DeviceMethod: Send + Sync {
    fn execute(
        &self,
        device: &DeviceState,
        call: &Call,
        attempt: &Attempt,
    ) -> impl Future<Output = Report> + Send;
}

/// The `timeout` of such a method is for finding its element, so that an error can say what was in
/// the way. Acting on the element takes time of its own.
pub fn time_to_find_and_act(page: &OnElement) -> Duration {
    Duration::from_millis(page.timeout) + DEFAULT_TIMEOUT
}

/// [`JobMethod`] as a trait object.
pub trait DynJobMethod: Send + Sync {
    fn execute<'a>(&'a self, job: &'a Job, call: &'a Call) -> BoxFuture<'a, Result<Reply>>;
    fn time_allowed(&self) -> Option<Duration>;
    fn marker_color(&self) -> Option<&str>;
}

impl<M: JobMethod> DynJobMethod for M {
    fn execute<'a>(&'a self, job: &'a Job, call: &'a Call) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(JobMethod::execute(self, job, call))
    }

    fn time_allowed(&self) -> Option<Duration> {
        JobMethod::time_allowed(self)
    }

    fn marker_color(&self) -> Option<&str> {
        JobMethod::marker_color(self)
    }
}

/// [`DeviceMethod`] as a trait object.
pub trait DynDeviceMethod: Send + Sync {
    fn execute<'a>(
        &'a self,
        device: &'a DeviceState,
        call: &'a Call,
        attempt: &'a Attempt,
    ) -> BoxFuture<'a, Report>;
}

impl<M: DeviceMethod> DynDeviceMethod for M {
    fn execute<'a>(
        &'a self,
        device: &'a DeviceState,
        call: &'a Call,
        attempt: &'a Attempt,
    ) -> BoxFuture<'a, Report> {
        Box::pin(DeviceMethod::execute(self, device, call, attempt))
    }
}
