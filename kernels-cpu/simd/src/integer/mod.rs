//! Exact products, channels-last convolutions and sums of bytes. Products are summed in `i32`, and nothing saturates.
//!
//! Zero points are accounted for afterwards, from the sums of the rows and of the columns.

mod add;
mod depthwise;
mod output;
mod product;
#[cfg(target_arch = "x86_64")]
mod stretches;
mod weights;

pub use add::{Term, add};
pub use output::{IntegerOutput, Rounding};
pub(crate) use product::multiplies_bytes;
pub use weights::IntegerWeights;

/// Values of type `u8` or `i8`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a> {
    /// Their bits.
    pub values: &'a [u8],
    /// Whether they are `i8`.
    pub signed: bool,
}

/// The left-hand side of an integer product, or the input of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Activations<'a> {
    /// Rows, or pixels, that follow one another.
    pub bytes: Bytes<'a>,
    /// What is subtracted from each value. It lies in the range of their type.
    pub zero_point: i32,
}

/// How the bytes of some activations are read as unsigned values.
#[derive(Clone, Copy)]
struct Unsigned {
    /// Makes a byte unsigned by exclusive or.
    flip: u8,
    /// Of the unsigned values.
    zero_point: u8,
}

impl Activations<'_> {
    /// Panics if the zero point is out of range.
    fn unsigned(&self) -> Unsigned {
        let flip: u8 = if self.bytes.signed { 128 } else { 0 };
        let Ok(zero_point) = self.zero_point.saturating_add(flip.into()).try_into() else {
            panic!("the zero point {} is not a value of the input's type", self.zero_point)
        };
        Unsigned { flip, zero_point }
    }
}
