//! Tensors of arbitrary but repeatable elements, for trying and timing models.

use super::{DType, Tensor};
use crate::Result;
use crate::limits::collected;

/// The value of the SplitMix64 sequence at a position, as a number in `[0, 1)`.
fn uniform(seed: u64, position: usize) -> f64 {
    let mix = |z: u64, shift: u32, factor: u64| (z ^ z >> shift).wrapping_mul(factor);
    let start = mix(seed, 32, 0xd134_2543_de82_ef95);
    let z = start.wrapping_add((position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = mix(mix(z, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
    (mix(z, 31, 1) >> 11) as f64 / (1u64 << 53) as f64
}

impl Tensor {
    /// A tensor whose elements depend only on the seed.
    ///
    /// Floats lie between -1 and 1. Integers and strings are 0 or 1, which are valid as indices and masks.
    pub fn generate(dtype: DType, shape: &[usize], seed: u64) -> Result<Self> {
        // This holds the tensor to the limits before any vector of its size is made.
        let count = Self::zeros(dtype, shape)?.len();
        let signed = (0..count).map(|position| 2.0 * uniform(seed, position) - 1.0);
        let bits = (0..count).map(|position| i64::from(uniform(seed, position) < 0.5));
        match dtype {
            DType::String => Self::new(shape, collected(bits.map(|bit| bit.to_string()))?),
            DType::Complex64 | DType::Complex128 => {
                let part = if dtype == DType::Complex64 { DType::F32 } else { DType::F64 };
                Self::from_raw_data(dtype, shape, Self::generate(part, &[count, 2], seed)?.to_raw_data()?)
            }
            _ if dtype.is_float() => Self::from_f64s(dtype, shape, &collected(signed)?),
            _ => Self::from_i64s(dtype, shape, &collected(bits)?),
        }
    }
}
