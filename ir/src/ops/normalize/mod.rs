//! Softmax and normalization.

mod along;
mod channels;
mod layer;
mod upgrade;

pub use along::{LRN, LogSoftmax, LpNormalization, MeanVarianceNormalization, Softmax};
pub use channels::{BatchNormalization, GroupNormalization, InstanceNormalization};
pub use layer::{LayerNormalization, RMSNormalization};
pub(super) use upgrade::flatten_from_axis;
