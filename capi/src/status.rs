//! Statuses, the last error, and what the library says of itself.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use sardonyx::{Error, ErrorKind, Result, Target};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(i32);

/// The failures, numbered from 1, each with its name and meaning in the header. New ones go last.
pub(crate) const FAILURES: [(ErrorKind, &str, &str); 11] = [
    (ErrorKind::Options, "BAD_PARAMETER", "A null pointer, or a bad value, name or option."),
    (ErrorKind::Input, "BAD_INPUT", "An input or output is missing, unknown, or not of the model's shape."),
    (
        ErrorKind::Operands,
        "BAD_OPERANDS",
        "An operator cannot take the types, shapes or values that reach it.",
    ),
    (ErrorKind::Model, "BAD_MODEL", "The model is malformed."),
    (ErrorKind::Unsupported, "UNSUPPORTED", "The model needs something that is not implemented."),
    (ErrorKind::Io, "IO_ERROR", "A file could not be read or written."),
    (ErrorKind::OutOfMemory, "OUT_OF_MEMORY", "A tensor is too large to allocate."),
    (ErrorKind::Device, "DEVICE_ERROR", "A GPU, its driver or its compiler failed."),
    (ErrorKind::Cancelled, "CANCELLED", "The run was cancelled."),
    (ErrorKind::TimedOut, "TIMED_OUT", "The run passed its time limit."),
    (ErrorKind::Internal, "INTERNAL_ERROR", "A fault in Sardonyx."),
];

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Sets the message and returns the one before. A thread that is ending, as in an `atexit` handler, has none.
fn replace_last_error(message: &str) -> CString {
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    LAST_ERROR.try_with(|last| last.replace(message)).unwrap_or_default()
}

impl Status {
    pub(crate) const OK: Self = Self(0);

    pub(crate) fn of(kind: ErrorKind) -> Self {
        let position = FAILURES.iter().position(|failure| failure.0 == kind);
        position.map_or_else(|| Self::of(ErrorKind::Internal), |position| Self(position as i32 + 1))
    }

    pub(crate) fn report(function: &str, error: &Error) -> Self {
        replace_last_error(&format!("{function}: {error}"));
        Self::of(error.kind())
    }

    /// Calls a callback, and makes an error of its failure and the message that it left.
    pub(crate) fn check(name: &str, callback: impl FnOnce() -> Self) -> Result<()> {
        let earlier = LAST_ERROR.try_with(RefCell::take).unwrap_or_default();
        let status = callback();
        let message = LAST_ERROR.try_with(|last| last.replace(earlier)).unwrap_or_default();
        if status == Self::OK {
            return Ok(());
        }
        let kind = FAILURES.iter().map(|failure| failure.0).find(|&kind| Self::of(kind) == status);
        let message = match &*message.to_string_lossy() {
            "" => format!("`{name}` returned the status {}", status.0),
            message => message.to_owned(),
        };
        Err(Error::new(kind.unwrap_or(ErrorKind::Operands), message))
    }
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn sardonyx_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

api!(
    /// Sets this thread's last error, as a callback does before it returns a failure.
    fn sardonyx_set_last_error(message: &str) -> Result<()> {
        replace_last_error(message);
        Ok(())
    }

    /// Frees a string that a function gave.
    fn sardonyx_string_destroy(string: Option<CString>) -> Result<()> {
        drop(string);
        Ok(())
    }

    /// The library's release, in the form of SARDONYX_VERSION.
    #[gives(version)]
    fn sardonyx_version() -> Result<String> {
        Ok(env!("CARGO_PKG_VERSION").to_owned())
    }

    /// The targets that work on this machine, best first: [{"target": "cpu", "description": "..."}].
    #[gives(json)]
    fn sardonyx_targets() -> Result<String> {
        let describe = |device: sardonyx::Device| json!({"target": device.target.to_string(), "description": device.description});
        Ok(serde_json::Value::from_iter(Target::available().into_iter().map(describe)).to_string())
    }
);
