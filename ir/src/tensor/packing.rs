//! Elements narrower than a byte: a bit stream in files, one to a byte in memory.

use super::DType;
use crate::Result;
use crate::limits::filled;

/// Spreads a little-endian bit stream over `elements`, extending the sign of signed integers.
pub(super) fn unpack(dtype: DType, packed: &[u8], elements: &mut [u8]) {
    let (bits, signed) = (dtype.bits(), matches!(dtype, DType::I2 | DType::I4));
    let byte = |index: usize| packed.get(index).copied().unwrap_or(0);
    for (index, element) in elements.iter_mut().enumerate() {
        let at = index * bits;
        let top_aligned =
            ((u16::from_le_bytes([byte(at / 8), byte(at / 8 + 1)]) >> (at % 8)) as u8) << (8 - bits);
        *element = if signed { (top_aligned as i8 >> (8 - bits)) as u8 } else { top_aligned >> (8 - bits) };
    }
}

/// The inverse of [`unpack`].
pub(super) fn pack(dtype: DType, elements: &[u8]) -> Result<Vec<u8>> {
    let bits = dtype.bits();
    let mut packed = filled(0, (elements.len() * bits).div_ceil(8))?;
    for (index, element) in elements.iter().enumerate() {
        let at = index * bits;
        let [low, high] = (u16::from(element & ((1 << bits) - 1)) << (at % 8)).to_le_bytes();
        packed[at / 8] |= low;
        if high != 0 {
            packed[at / 8 + 1] |= high;
        }
    }
    Ok(packed)
}
