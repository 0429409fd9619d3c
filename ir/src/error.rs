//! The one error type of the compiler and the runtime.

use std::fmt;

/// A result whose error is an [`Error`] unless stated otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// The model is malformed.
    Model,
    /// The model is valid but needs something that is not implemented.
    Unsupported,
    /// An input is missing, unknown, or not of the declared type and shape.
    Input,
    /// An operator cannot be applied to the types, shapes or values that reached it.
    Operands,
    /// An option has a value that cannot be honoured.
    Options,
    /// The system, or one of the [`Limits`](crate::Limits), refused some memory.
    OutOfMemory,
    /// A GPU, its driver or its compiler failed.
    Device,
    /// The run was cancelled.
    Cancelled,
    /// The run passed its time limit.
    TimedOut,
    /// Sardonyx broke one of its own invariants.
    Internal,
}

/// A failure, with the node where it happened and notes that help to fix it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    node: Option<String>,
    notes: Vec<String>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), node: None, notes: Vec::new() }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the notes.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The name of the innermost node that failed, if a node did.
    pub fn node(&self) -> Option<&str> {
        self.0.node.as_deref()
    }

    /// Adds a line of context.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Records that the failure happened within a node.
    #[must_use]
    #[doc(hidden)]
    pub fn in_node(mut self, operator: &str, name: &str) -> Self {
        self.0.node.get_or_insert_with(|| name.to_owned());
        self.note(if name.is_empty() { format!("in {operator}") } else { format!("in {operator} {name:?}") })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))
    }
}

// `main` and `unwrap` print this form, so it is the readable one too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`]: `error!(Model, "format {x}")`. The kind is `Operands` if left out.
#[macro_export]
#[doc(hidden)]
macro_rules! error {
    ($kind:ident, $($format:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+)) };
    ($($format:tt)+) => { $crate::Error::new($crate::ErrorKind::Operands, format!($($format)+)) };
}

/// Returns an [`error!`].
#[macro_export]
#[doc(hidden)]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+).into()) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
#[doc(hidden)]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    };
}
