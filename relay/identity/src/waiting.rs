//! Sign-ins that are half done. They are kept in memory only, since strangers can start them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use drover_proto::{ErrorCode, time::millis, v1::Problem};

use crate::limits::{MAX_WAITING, WAITING_LIFETIME};

/// Each entry has the time at which it lapses.
pub(crate) struct Waiting<T>(Mutex<HashMap<String, (i64, T)>>);

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Waiting<T> {
    pub(crate) fn insert(&self, key: String, value: T, now: i64) -> Result<(), Problem> {
        let mut entries = self.entries();
        entries.retain(|_, (until, _)| *until > now);
        if entries.len() >= MAX_WAITING || entries.contains_key(&key) {
            return Err(Problem::new(
                ErrorCode::Unreachable,
                "too many sign-ins are under way; try again in a few minutes",
            ));
        }
        entries.insert(key, (now + millis(WAITING_LIFETIME) as i64, value));
        Ok(())
    }

    pub(crate) fn with<R>(
        &self,
        key: &str,
        now: i64,
        act: impl FnOnce(&mut T) -> Option<R>,
    ) -> Option<R> {
        self.entries()
            .get_mut(key)
            .filter(|(until, _)| *until > now)
            .and_then(|(_, value)| act(value))
    }

    pub(crate) fn take(&self, key: &str, now: i64) -> Option<T> {
        self.entries()
            .remove(key)
            .filter(|(until, _)| *until > now)
            .map(|(_, value)| value)
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, (i64, T)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
