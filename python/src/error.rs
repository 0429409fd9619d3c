//! The engine's errors as the exceptions of `sardonyx.errors`, and back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use sardonyx::{Error, ErrorKind};

/// The last exception that Python code raised to the engine, on any of its threads, and the message that it became.
static CAUSE: Mutex<Option<(String, PyErr)>> = Mutex::new(None);

fn cause() -> MutexGuard<'static, Option<(String, PyErr)>> {
    CAUSE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An exception of one of the engine's kinds: `failure!(Input, "format {x}")`.
macro_rules! failure {
    ($($error:tt)+) => { $crate::error::exception(sardonyx::ir::error!($($error)+)) };
}
pub(crate) use failure;

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}

#[cold]
pub(crate) fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Io => "FileError",
        ErrorKind::Model => "ModelError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Input => "InputError",
        ErrorKind::Operands => "OperatorError",
        ErrorKind::Options => "OptionsError",
        ErrorKind::OutOfMemory => "OutOfMemoryError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::Cancelled => "CancelledError",
        ErrorKind::TimedOut => "TimedOutError",
        ErrorKind::Internal => "InternalError",
        _ => "Error",
    };
    Python::attach(|py| {
        let cause = cause().take_if(|(message, _)| message == error.message());
        let cause = match cause {
            // Such as `KeyboardInterrupt`, which no `except Exception` should catch.
            Some((_, cause)) if !cause.is_instance_of::<PyException>(py) => return Ok(cause),
            cause => cause.map(|(_, cause)| cause),
        };
        let instance = py.import("sardonyx.errors")?.getattr(class)?.call1((error.to_string(),))?;
        instance.setattr("node", error.node())?;
        let exception = PyErr::from_value(instance);
        exception.set_cause(py, cause);
        Ok(exception)
    })
    .unwrap_or_else(|failure| failure)
}

/// An error for the engine to pass up, which [`exception`] then chains to this exception.
pub(crate) fn caused_by(exception: PyErr) -> Error {
    let message = exception.to_string();
    // Dropping an exception can run Python code, so the lock is released first.
    let previous = cause().replace((message.clone(), exception));
    drop(previous);
    Error::new(ErrorKind::Operands, message)
}
