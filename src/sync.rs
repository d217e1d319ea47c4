//! What threads share: locks that ignore poison, their names, and how work is dealt out to them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a thread panicked while holding it. That panic has already ended the work that it
/// interrupted, so it is no reason for other work to fail.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The current thread, named as in dbt's results and in its `thread_id`.
pub fn thread_label() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed));

    NUMBER.with(|number| format!("Thread-{number}"))
}

/// The most files or models that one thread takes at a time. Left to itself, rayon may give one thread a long run of
/// them, and some cost a hundred times as much as others, so the other threads would end up idle.
pub const ITEMS_IN_A_ROW: usize = 4;
