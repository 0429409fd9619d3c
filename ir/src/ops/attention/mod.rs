//! Attention, and the other parts of a transformer that have operators of their own.

#[doc(hidden)]
pub mod heads;
mod expand;
mod fused;
mod rotary;
mod standard;

pub use fused::{FusedAttention, MaskedRows, Scoring};
pub use rotary::{MsRotaryEmbedding, RotaryEmbedding};
pub use standard::Attention;

use crate::ops::prelude::*;

/// Removes an attribute that is supported only at its default value.
fn only_default<T: Field + PartialEq + std::fmt::Debug>(draft: &mut Draft<'_>, name: &str, default: T) -> Result<()> {
    match draft.take::<T>(name)? {
        Some(value) if value != default => bail!(Unsupported, "attribute `{name}` is {value:?}, but only {default:?} is supported"),
        _ => Ok(()),
    }
}
