//! Sign-ins that are half done. They are kept in memory only, since strangers can start them.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use drover_proto::{ErrorCode, time::millis, v1::Problem};

use crate::limits::{MAX_WAITING, WAITING_LIFETIME};

/// A bounded map whose entries expire. Each value is stored with the time at which it does.
pub(crate) struct Pending<T>(Mutex<HashMap<String, (i64, T)>>);

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pending<T> {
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

    /// Calls `act` on the entry, if it is there and has not expired.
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

#[cfg(test)]
mod tests {
    use super::*;

    const LIFETIME_MS: i64 = millis(WAITING_LIFETIME) as i64;

    #[test]
    fn an_entry_expires_on_time_however_often_it_is_used() {
        let pending = Pending::default();
        pending.insert("key".into(), 7, 0).unwrap();
        let read = |now| pending.with("key", now, |value| Some(*value));
        assert_eq!(read(LIFETIME_MS - 1), Some(7));
        assert_eq!(read(LIFETIME_MS), None);
        assert_eq!(pending.take("key", LIFETIME_MS), None);
    }

    #[test]
    fn a_key_is_never_overwritten_and_is_taken_only_once() {
        let pending = Pending::default();
        pending.insert("key".into(), 1, 0).unwrap();
        assert!(pending.insert("key".into(), 2, 1).is_err());
        assert_eq!(pending.take("key", 2), Some(1));
        assert_eq!(pending.take("key", 2), None);
    }

    #[test]
    fn a_full_map_has_room_again_once_its_entries_have_expired() {
        let pending = Pending::default();
        let entries = (0..MAX_WAITING).map(|n| (n.to_string(), (LIFETIME_MS, ())));
        pending.entries().extend(entries);
        assert!(pending.insert("more".into(), (), LIFETIME_MS - 1).is_err());
        assert!(pending.insert("more".into(), (), LIFETIME_MS).is_ok());
    }
}
