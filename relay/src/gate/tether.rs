//! Ends a call that is under way when its caller loses the right to it.

use std::sync::{Arc, OnceLock};

use axum::body::Body;
use drover_proto::{ErrorCode, v1::Problem};
use tokio_util::sync::CancellationToken;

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
        Self {
            who,
            sign_in,
            holds: OnceLock::new(),
            why: OnceLock::new(),
            cut: CancellationToken::new(),
        }
    }

    pub(super) fn hold(
        self: &Arc<Self>,
        state: &mut State,
        holds: Condition,
    ) -> Result<(), Problem> {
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
            return Err(Problem::new(
                ErrorCode::NotSignedIn,
                "this sign-in has ended; sign in again with `drover login`",
            ));
        }
        let rights = state.rights(&self.who)?;
        match self.holds.get().is_none_or(|holds| holds(state, &rights)) {
            true => Ok(()),
            false => Err(Problem::new(
                ErrorCode::NotAllowed,
                "your rights to this have been taken away; ask an admin",
            )),
        }
    }

    pub(super) fn tie(self: &Arc<Self>, body: Body) -> Body {
        let tether = self.clone();
        drover_transport::end_early(body, async move {
            tether.cut.cancelled().await;
            tether.why.get().cloned().unwrap_or_default().into()
        })
    }
}
