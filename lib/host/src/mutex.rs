//! Locking without a check for poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// This is only for a lock that guards no invariant which a panic could break.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
