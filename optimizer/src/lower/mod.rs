//! Lowering: rewriting standard operators to the forms that a back end's capabilities ask for.

pub(crate) mod chains;
pub(crate) mod channels_last;
pub(crate) mod conv_chains;
pub(crate) mod epilogues;
pub(crate) mod products;
pub(crate) mod quantized;
pub(crate) mod single_precision;
mod steps;

use sardonyx_ir::backend::Capabilities;

use crate::prelude::*;

/// Goes on only if the back end `wants` a form, and the root's result has a type that lowered forms take.
fn applies(found: &Match<'_, '_>, wants: fn(Capabilities) -> bool) -> Option<()> {
    let dtype = found.dtype(found.output())?;
    (wants(found.context.backend?.capabilities()) && (dtype == DType::F32 || dtype.is_half())).then_some(())
}
