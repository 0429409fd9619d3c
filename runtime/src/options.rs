//! How a session is compiled, and how one run goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::Level;

/// How a session is compiled.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) threads: Option<usize>,
    pub(crate) level: Level,
}

impl Options {
    /// The defaults: every optimization, and a thread for each core that the process may use.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads share the work of an operator, the caller's included.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How much the graph is optimized.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }
}

/// How one run goes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancel: Option<CancelToken>,
    pub(crate) profile: bool,
}

impl RunOptions {
    /// The defaults: no time limit and no profile.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fails the run once it has taken this long. The time is checked between operators and loop trips.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Fails the run once the token is cancelled. It is checked between operators and loop trips.
    pub fn cancel_token(self, token: &CancelToken) -> Self {
        Self { cancel: Some(token.clone()), ..self }
    }

    /// Whether to time each operator. See [`Outputs::profile`](crate::Outputs::profile).
    pub fn profile(self, profile: bool) -> Self {
        Self { profile, ..self }
    }
}

/// Stops runs from another thread. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every run that has this token, now or later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
