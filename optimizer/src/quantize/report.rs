//! What quantization did, and what it cost.

use serde::Serialize;

use super::Mode;
use crate::Change;

/// The result of [`Quantizer::quantize`](super::Quantizer::quantize).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The mode that was asked for.
    pub mode: Mode,
    /// The opset at which the model is written.
    pub opset: i64,
    /// The weight tensors that were quantized.
    pub tensors_quantized: usize,
    /// The activations whose outliers moved into weights.
    pub activations_smoothed: usize,
    /// The size of all constants.
    pub weight_bytes: Change,
    /// The number of calibration samples.
    pub samples: usize,
    /// How far the outputs are from the source's on the samples, if there are any.
    pub error: Option<OutputError>,
    /// The share of the main graph's multiply-adds with weights that have the mode, on the samples.
    pub arithmetic_share: Option<f64>,
    /// Every layer, whether it was quantized or not.
    pub layers: Vec<LayerReport>,
}

/// The relative L2 error of a sample's worst output. For outputs that are not floats, the share that differs.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputError {
    /// The mean over the samples.
    pub mean: f64,
    /// That of the worst sample.
    pub worst: f64,
}

/// What became of a product, convolution or table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerReport {
    /// The node's name in the source.
    pub name: String,
    /// Its operator there.
    pub operator: &'static str,
    /// `None` if it stayed in float, and [`Mode::Weights`] if the mode has nothing better for it.
    pub mode: Option<Mode>,
    /// The mean error with only this layer quantized, if an error limit had to be searched for.
    pub sensitivity: Option<f64>,
}
