//! Fourier transforms, windows and filter banks.

mod fourier;
mod streaming;
mod windows;

pub use fourier::*;
pub use streaming::*;
pub use windows::*;

use crate::ops::prelude::*;

/// A scalar operand that must be at least `least`.
fn count(operands: &Operands<'_>, name: &str, index: usize, least: i64) -> Result<Dim> {
    let value = operands.scalar(index)?;
    ensure!(!value.is_less_than(&least.into()), "`{name}` is {value}, but must be at least {least}");
    Ok(value)
}
