//! Ends a call that is under way when its caller loses the right to it.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::HeaderMap,
};
use drover_proto::{code, v1::Problem};
use http_body::Frame;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::Status;

use crate::{
    access::{Rights, Who},
    hub::State,
};

type Condition = Box<dyn Fn(&State, &Rights<'_>) -> bool + Send + Sync>;

/// It lives for as long as either direction of its call does.
pub(crate) struct Tether {
    who: Who,
    sign_in: String,
    holds: OnceLock<Condition>,
    why: OnceLock<Problem>,
    cut: CancellationToken,
}

impl Tether {
    pub(super) fn new(who: Who, sign_in: String) -> Self {
        Self { who, sign_in, holds: OnceLock::new(), why: OnceLock::new(), cut: CancellationToken::new() }
    }

    pub(super) fn hold(self: &Arc<Self>, state: &mut State, holds: Condition) -> Result<(), Problem> {
        drop(self.holds.set(holds));
        self.check(state)?;
        state.guard.tethers.push(Arc::downgrade(self));
        Ok(())
    }

    /// Cuts the call if it may no longer go on.
    pub(crate) fn pull(&self, state: &State) {
        if let Err(why) = self.check(state) {
            self.cut(why);
        }
    }

    pub(crate) fn cut(&self, why: Problem) {
        drop(self.why.set(why));
        self.cut.cancel();
    }

    fn check(&self, state: &State) -> Result<(), Problem> {
        if state.guard.ended_sign_ins.contains_key(&self.sign_in) {
            return Err(Problem::new(code::NOT_SIGNED_IN, "this sign-in has ended; sign in again with `drover login`"));
        }
        let rights = state.rights(&self.who)?;
        match self.holds.get().is_none_or(|holds| holds(state, &rights)) {
            true => Ok(()),
            false => Err(Problem::new(code::NOT_ALLOWED, "your rights to this have been taken away; ask an admin")),
        }
    }

    pub(super) fn tie(self: &Arc<Self>, body: Body) -> Body {
        Body::new(Tied { body: Some(body), tether: self.clone(), cut: Box::pin(self.cut.clone().cancelled_owned()) })
    }
}

struct Tied {
    /// Dropped when it is cut.
    body: Option<Body>,
    tether: Arc<Tether>,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl HttpBody for Tied {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if self.body.is_some() && self.cut.as_mut().poll(cx).is_ready() {
            self.body = None;
            let (why, mut trailers) = (self.tether.why.get().cloned().unwrap_or_default(), HeaderMap::new());
            let added = Status::from(why).add_header(&mut trailers).map_err(axum::Error::new);
            return Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))));
        }
        self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
