//! What the endpoints share.

use std::{net::IpAddr, sync::Arc};

use drover_proto::v1::Problem;

use super::{clients::RedirectPolicy, request::Destination};
use crate::{
    codes::Authentication,
    context::Context,
    device_codes::DeviceCodes,
    federation::Federation,
    limits::{FREE_STARTS, START_INTERVAL},
    passwords::Passwords,
    pending::Pending,
    rate_limit::RateLimiter,
};

pub(crate) struct Server {
    pub(crate) cx: Context,
    pub(crate) passwords: Arc<Passwords>,
    pub(crate) federation: Option<Arc<Federation>>,
    pub(crate) redirects: RedirectPolicy,
    pub(crate) flows: Arc<Flows>,
}

/// The sign-ins by device code and by provider that are under way.
pub(crate) struct Flows {
    pub(super) devices: DeviceCodes,
    /// These are found by the key in their page's form.
    pub(super) confirmations: Pending<Confirmation>,
    steps: RateLimiter<IpAddr>,
}

/// A sign-in that the provider has confirmed, and that awaits the person's yes.
pub(super) struct Confirmation {
    pub(super) authentication: Authentication,
    pub(super) destination: Destination,
}

impl Default for Flows {
    fn default() -> Self {
        Self {
            devices: DeviceCodes::default(),
            confirmations: Pending::default(),
            steps: RateLimiter::new(
                "sign-ins were started from this address",
                FREE_STARTS,
                START_INTERVAL,
            ),
        }
    }
}

impl Server {
    pub(super) fn now(&self) -> i64 {
        self.cx.clock.now()
    }

    /// Counts a step that anybody may ask for, and that takes memory or a request to the provider.
    pub(super) fn count_step(&self, from: Option<IpAddr>) -> Result<(), Problem> {
        self.flows.steps.charge_address(from, self.cx.clock.now())?;
        Ok(())
    }
}
