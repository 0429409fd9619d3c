//! `DynamicQuantizeLSTM` as an `LSTM`: a product of rounded floats equals the scaled product of their codes.

use super::real::Real;
use crate::prelude::*;

/// Rounds `values` to the 256 levels that `DynamicQuantizeLinear` would choose.
pub(super) fn round_to_bytes<'a, T: Real>(values: &[T], rounded: &'a mut [T]) -> &'a [T] {
    let (zero, top) = (T::zero(), <T as From<f32>>::from(255.0));
    let (low, high) = values.iter().fold((zero, zero), |(low, high), &x| (low.min(x), high.max(x)));
    let scale = if high > low { (high - low) / top } else { T::one() };
    // Adding and taking away a number this large rounds to the nearest even integer.
    let large = T::epsilon().recip() * <T as From<f32>>::from(1.5);
    let level = |x: T| x / scale + large - large;
    let origin = level(-low).clamp(zero, top);
    rounded
        .iter_mut()
        .zip(values)
        .for_each(|(y, &x)| *y = ((level(x) + origin).clamp(zero, top) - origin) * scale);
    rounded
}

/// Codes of shape `[directions, depth, columns]` as `f32` weights of shape `[directions, columns, depth]`.
pub(super) fn dequantize(codes: &Tensor, scales: &Tensor, zero_points: &Tensor) -> Result<Tensor> {
    let &[directions, depth, columns] = codes.shape() else {
        bail!("the weights are {codes}, but must have rank 3")
    };
    let (codes, scales, zero_points) = (codes.to_i64s()?, scales.as_slice::<f32>()?, zero_points.to_i64s()?);
    let weight = |index: usize| {
        let (row, k) = (index / depth, index % depth);
        let (direction, column) = (row / columns, row % columns);
        let parameter = |count: usize| if count == directions { direction } else { row };
        let code =
            codes[(direction * depth + k) * columns + column] - zero_points[parameter(zero_points.len())];
        code as f32 * scales[parameter(scales.len())]
    };
    Tensor::new(&[directions, columns, depth], (0..codes.len()).map(weight).into_vec())
}
