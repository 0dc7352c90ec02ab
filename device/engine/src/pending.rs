//! The answer to a command that has been sent.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;

use crate::error::{Error, Result};

/// The command is on its way whether or not this is polled, so commands can be pipelined.
#[must_use = "await the answer, or call `detach` to do without it"]
pub struct Pending<T>(BoxFuture<'static, Result<T>>);

impl<T> Pending<T> {
    pub fn new<E: Into<Error>>(
        answer: impl Future<Output = std::result::Result<T, E>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(async move { answer.await.map_err(Into::into) }))
    }

    /// Leaves the browser to carry the command out, and gives up its answer.
    pub fn detach(self) {}
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}
