//! The limits that are in force on a thread, and what has been spent of them.
//!
//! Every rule and kernel makes tensors, so the tensor asks its thread, and none of them has to know of limits.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Limits, size};
use crate::{Result, ensure};

struct Scope {
    limits: Limits,
    /// Present during a run.
    account: Option<Account>,
    /// The bytes of the constants that have been written out. The outermost scope never ends, so it has no total.
    expanded: Option<u64>,
}

thread_local! {
    static SCOPE: RefCell<Scope> =
        const { RefCell::new(Scope { limits: Limits::DEFAULT, account: None, expanded: None }) };
}

pub(super) fn within<R>(limits: Limits, account: Option<Account>, body: impl FnOnce() -> R) -> R {
    struct Restore(Scope);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCOPE.with_borrow_mut(|scope| std::mem::swap(scope, &mut self.0));
        }
    }
    // A thread that is exiting may have no scope left.
    let _restore =
        SCOPE.try_with(|scope| Restore(scope.replace(Scope { limits, account, expanded: Some(0) })));
    body()
}

pub(super) fn limits() -> Limits {
    SCOPE.try_with(|scope| scope.borrow().limits).unwrap_or_default()
}

/// Calls `body` if this thread is in a run.
pub(super) fn with_account(body: impl FnOnce(&Account) -> Result<()>) -> Result<()> {
    SCOPE.try_with(|scope| scope.borrow().account.as_ref().map_or(Ok(()), body)).unwrap_or(Ok(()))
}

/// Counts a constant that a file gives once for many calls, or as one element for all. The limit on nodes bounds the
/// small ones.
pub(crate) fn admit_repetition(bytes: usize) -> Result<()> {
    const SMALL: usize = 1024;
    if bytes <= SMALL { Ok(()) } else { admit_expansion(bytes as u64) }
}

/// Counts a constant that is larger than the file's account of it, such as a sparse tensor.
pub(crate) fn admit_expansion(bytes: u64) -> Result<()> {
    SCOPE.with_borrow_mut(|Scope { limits, expanded, .. }| {
        let total = expanded.unwrap_or(0).saturating_add(bytes);
        ensure!(
            total <= limits.fold_bytes,
            OutOfMemory,
            "the constants are too large: written out, the sparse and repeated ones need {total} bytes, over the limit fold_bytes={}",
            size(limits.fold_bytes)
        );
        *expanded = expanded.map(|_| total);
        Ok(())
    })
}

/// The memory of one run. Clones are the same account.
#[derive(Clone)]
pub struct Account(Arc<Balance>);

struct Balance {
    limits: Limits,
    held: AtomicU64,
}

impl Account {
    /// An account that holds nothing.
    pub fn new(limits: Limits) -> Self {
        Self(Arc::new(Balance { limits, held: AtomicU64::new(0) }))
    }

    /// The run's limits.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// Calls `body` under the run's limits, and charges the tensors that it makes on this thread.
    pub fn open<R>(&self, body: impl FnOnce() -> R) -> R {
        within(self.0.limits, Some(self.clone()), body)
    }

    /// Fails unless the run could hold this much more.
    pub(super) fn admit(&self, bytes: u64) -> Result<()> {
        let (held, most) = (self.0.held.load(Ordering::Relaxed), self.0.limits.run_bytes);
        ensure!(
            held.saturating_add(bytes) <= most,
            OutOfMemory,
            "the run needs too much memory: {bytes} bytes more than its {held}, over the limit run_bytes={}",
            size(most)
        );
        Ok(())
    }
}

/// A buffer's share of the account of the last run that used it, which it gives back when it is dropped.
#[derive(Default)]
pub struct Charge {
    account: Option<Account>,
    bytes: u64,
}

impl Charge {
    /// Has this thread's run, if there is one, pay for so many bytes of the buffer.
    ///
    /// A run pays for what it needs and not for what earlier runs left, so they do not decide whether it succeeds.
    pub(crate) fn cover(&mut self, bytes: u64) -> Result<()> {
        with_account(|account| {
            if !self.account.as_ref().is_some_and(|own| Arc::ptr_eq(&own.0, &account.0)) {
                *self = Self { account: Some(account.clone()), bytes: 0 };
            }
            if let more @ 1.. = bytes.saturating_sub(self.bytes) {
                account.admit(more)?;
                account.0.held.fetch_add(more, Ordering::Relaxed);
                self.bytes = bytes;
            }
            Ok(())
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(account) = &self.account {
            account.0.held.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}
