//! The way by which a script or a model has its steps carried out.

use drover_ops::operations::Call;
use drover_proto::v1::Report;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::JobContext;

/// Runs a method as a job. Scripts and models are themselves started by methods, so they are handed
/// this, and need not know the table of methods.
pub type StepRunner =
    for<'a> fn(&'a JobContext, &'a Call, &'a CancellationToken) -> BoxFuture<'a, Report>;
