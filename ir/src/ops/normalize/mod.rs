//! Softmax and normalization.

mod along;
mod channels;
mod layer;

pub use along::{LRN, LogSoftmax, LpNormalization, MeanVarianceNormalization, Softmax};
pub use channels::{BatchNormalization, GroupNormalization, InstanceNormalization};
pub use layer::{LayerNormalization, RMSNormalization};
