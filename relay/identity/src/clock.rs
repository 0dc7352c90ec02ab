//! The time by which tokens and sign-ins expire.

use std::{sync::Arc, time::Duration};

use drover_proto::time::{millis, unix_ms};

#[derive(Clone)]
pub(crate) struct Clock {
    /// Returns the time in Unix milliseconds.
    pub(crate) source: Arc<dyn Fn() -> u64 + Send + Sync>,
    /// Returns false for a while after the clock has jumped ahead.
    pub(crate) trust_check: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            source: Arc::new(unix_ms),
            trust_check: Arc::new(|| true),
        }
    }
}

impl Clock {
    /// Returns Unix milliseconds, signed as the database stores them.
    pub(crate) fn now(&self) -> i64 {
        (self.source)() as i64
    }

    pub(crate) fn ago(&self, duration: Duration) -> i64 {
        self.now() - millis(duration) as i64
    }

    pub(crate) fn since_epoch(&self) -> Duration {
        Duration::from_millis((self.source)())
    }

    pub(crate) fn is_trusted(&self) -> bool {
        (self.trust_check)()
    }
}
