//! Attention, and the other parts of a transformer that have operators of their own.

mod expand;
mod fused;
mod grouped;
#[doc(hidden)]
pub mod heads;
mod multi_head;
mod normalization;
mod rotary;
mod standard;

pub use fused::{FusedAttention, MaskedRows, Scoring};
pub use grouped::GroupQueryAttention;
pub use multi_head::*;
pub use normalization::*;
pub use rotary::{MsRotaryEmbedding, RotaryEmbedding};
pub use standard::Attention;

use crate::ops::prelude::*;

/// Removes an attribute that is supported only at its default value.
fn only_default<T: Field + PartialEq + std::fmt::Debug>(
    draft: &mut Draft<'_>,
    name: &str,
    default: T,
) -> Result<()> {
    match draft.take::<T>(name)? {
        Some(value) if value != default => {
            bail!(Unsupported, "attribute `{name}` is {value:?}, but only {default:?} is supported")
        }
        _ => Ok(()),
    }
}

/// Refuses the inputs from `first` on, which have these names.
fn refuse_inputs(draft: &Draft<'_>, first: usize, names: &[&str]) -> Result<()> {
    match names.iter().zip(draft.inputs.iter().skip(first)).find(|(_, input)| input.is_some()) {
        Some((name, _)) => bail!(Unsupported, "input `{name}` is not supported"),
        None => Ok(()),
    }
}
