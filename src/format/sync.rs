//! Locking that ignores poisoning. An executor may panic, and the rest of its worker must go on.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`, even if its last holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
