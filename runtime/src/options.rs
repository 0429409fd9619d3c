//! How a session is compiled, and how one run goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use crate::{Level, Limits, Precision, Target, Tensor};

/// How a session is compiled.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) level: Level,
    pub(crate) precision: Precision,
    pub(crate) fast_math: bool,
    pub(crate) exhaustive_tuning: bool,
    pub(crate) offload_copy: bool,
    pub(crate) strict: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) parallel: bool,
    pub(crate) inter_op_threads: Option<usize>,
    pub(crate) arena: bool,
    pub(crate) memory_pattern: bool,
    pub(crate) instrumentation: bool,
    pub(crate) log_level: LevelFilter,
    pub(crate) limits: Option<Limits>,
}

impl Options {
    /// The defaults: the CPU, every optimization, and a thread for each core that the process may use.
    pub fn new() -> Self {
        Self {
            target: Target::Cpu,
            level: Level::All,
            precision: Precision::F32,
            fast_math: false,
            exhaustive_tuning: false,
            offload_copy: true,
            strict: false,
            threads: None,
            parallel: false,
            inter_op_threads: None,
            arena: true,
            memory_pattern: true,
            instrumentation: false,
            log_level: LevelFilter::WARN,
            limits: None,
        }
    }

    /// Where the program runs. A target that is not available is an error.
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// How much the graph is optimized.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// The arithmetic of products. One that the target lacks is an error.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Whether a GPU may round the operands of `f32` products to TF32, and approximate functions. By default it may not.
    pub fn fast_math(self, fast_math: bool) -> Self {
        Self { fast_math, ..self }
    }

    /// Whether a GPU's tuner tries more kernels, and tunes each exact shape. By default similar shapes share a choice.
    pub fn exhaustive_tuning(self, exhaustive_tuning: bool) -> Self {
        Self { exhaustive_tuning, ..self }
    }

    /// Whether outputs are copied from a GPU to the host, as by default. Inputs may be on either.
    pub fn offload_copy(self, offload_copy: bool) -> Self {
        Self { offload_copy, ..self }
    }

    /// Whether a node that the GPU lacks is an error. By default it runs on the CPU, with a warning.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// How many threads share the work of an operator, the caller's included.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Whether operators that do not depend on each other run at the same time. By default they run in turn.
    ///
    /// This helps graphs with many branches of small operators, and takes more memory.
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel, ..self }
    }

    /// How many operators may run at once, which needs [`parallel`](Self::parallel). The default is one for each core.
    pub fn inter_op_threads(self, threads: usize) -> Self {
        Self { inter_op_threads: Some(threads), ..self }
    }

    /// Whether buffers are kept from one run to the next, as by default.
    pub fn arena(self, arena: bool) -> Self {
        Self { arena, ..self }
    }

    /// Whether results share buffers by a plan, as by default. If not, each is allocated, and freed after its last use.
    pub fn memory_pattern(self, memory_pattern: bool) -> Self {
        Self { memory_pattern, ..self }
    }

    /// The most that compiling and each run may ask for. By default, [those in force](Limits::current).
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Whether every run adds to [`Session::instrumentation`](crate::Session::instrumentation).
    pub fn instrumentation(self, instrumentation: bool) -> Self {
        Self { instrumentation, ..self }
    }

    /// The most detailed events that the session sends to `tracing`: `WARN` (the default) for plans compiled during a
    /// run, `INFO` for compilation, `DEBUG` for each run and `TRACE` for each operator.
    pub fn log_level(self, level: impl Into<LevelFilter>) -> Self {
        Self { log_level: level.into(), ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// Sends an event to `tracing` if the options allow its level.
macro_rules! log {
    ($options:expr, $level:ident, $($event:tt)+) => {
        if tracing::Level::$level <= $options.log_level {
            tracing::event!(tracing::Level::$level, $($event)+);
        }
    };
}
pub(crate) use log;

/// How one run goes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancel: Option<CancelToken>,
    pub(crate) cancel_when: Option<fn() -> bool>,
    pub(crate) unshared_outputs: bool,
    pub(crate) profile: bool,
    pub(crate) outputs: Option<Vec<String>>,
    pub(crate) stream: Option<usize>,
    pub(crate) offload_copy: Option<bool>,
    pub(crate) output_buffers: Vec<(String, Tensor)>,
}

impl RunOptions {
    /// The defaults: every output, no time limit and no profile.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives only these outputs, in this order, and runs only what they need.
    pub fn outputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { outputs: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Runs on the caller's `CUstream` or `hipStream_t`.
    ///
    /// The run then returns without waiting for the GPU, unless an output goes to the host or to a
    /// [buffer](Self::output_buffer), or a kernel checks indices. Keep an output until the stream has finished with it.
    ///
    /// # Safety
    /// The stream must belong to the session's device, and live until the runs on it have ended.
    #[allow(unsafe_code)]
    pub unsafe fn stream(self, stream: usize) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Takes the place of [`Options::offload_copy`] for this run.
    pub fn offload_copy(self, offload_copy: bool) -> Self {
        Self { offload_copy: Some(offload_copy), ..self }
    }

    /// Writes an output to a tensor on the session's GPU, which must have exactly its type and shape.
    ///
    /// The run's output of that name is then a new tensor over the same memory. A later buffer for it replaces this one.
    pub fn output_buffer(mut self, name: impl Into<String>, buffer: Tensor) -> Self {
        let name = name.into();
        self.output_buffers.retain(|(other, _)| *other != name);
        self.output_buffers.push((name, buffer));
        self
    }

    /// Fails the run once it has taken this long. The time is checked between operators and loop trips.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Fails the run once the token is cancelled. It is checked between operators and loop trips.
    pub fn cancel_token(self, token: &CancelToken) -> Self {
        Self { cancel: Some(token.clone()), ..self }
    }

    /// Fails the run once `is_cancelled` returns true. Any of the run's threads may call it, between operators and loop
    /// trips, which lets an interpreter look for signals.
    #[doc(hidden)]
    pub fn cancel_when(self, is_cancelled: fn() -> bool) -> Self {
        Self { cancel_when: Some(is_cancelled), ..self }
    }

    /// Whether an output tensor on the host that would share its elements with a constant or another output is copied, as a
    /// language that writes to arrays in place needs.
    #[doc(hidden)]
    pub fn unshared_outputs(self, unshared_outputs: bool) -> Self {
        Self { unshared_outputs, ..self }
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
