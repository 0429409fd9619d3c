//! The Rust side of `terms.h` and `core.h`, on which products and attention are built.

use crate::MatrixCores;
use crate::prelude::*;

/// The bytes of a `Chunk`.
pub(super) const CHUNK_BYTES: usize = 16;

/// The terms of a `Chunk`.
pub(super) fn chunk_terms(dtype: DType) -> usize {
    CHUNK_BYTES / dtype.size()
}

pub(super) fn type_name(dtype: DType) -> Result<&'static str> {
    c_type(dtype).ok_or_else(|| error!(Internal, "a GPU kernel cannot compute with {dtype}"))
}

/// Starts a kernel whose left factor has this type.
pub(super) fn source(name: &'static str, threads: usize, dtype: DType) -> Result<Source> {
    Ok(Source::new(name, threads)
        .define("IS_INTEGER", u8::from(dtype.is_integer()))
        .define("IS_UNSIGNED", u8::from(dtype == DType::U8))
        .define("Term", type_name(if dtype.is_integer() { DType::I8 } else { dtype })?)
        .text(header!("products/terms.h")))
}

/// What multiplies tiles.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Core {
    /// Each thread on its own.
    Lanes,
    /// This function of `matrix.h`.
    Matrix(&'static str),
}

impl Core {
    /// The matrix instructions for a type, if the device has any that are precise enough.
    pub(super) fn best(setup: &Setup<'_>, dtype: DType) -> Self {
        match (setup.info().matrix_cores, dtype) {
            (Some(_), DType::F16) => Self::Matrix("matrix_f16"),
            (Some(_), DType::BF16) => Self::Matrix("matrix_bf16"),
            (Some(_), DType::I8 | DType::U8) => Self::Matrix("matrix_i8"),
            (Some(MatrixCores::Mfma), DType::F32) => Self::Matrix("matrix_f32"),
            (Some(MatrixCores::Mma), DType::F32) if setup.settings().fast_math => Self::Matrix("matrix_tf32"),
            _ => Self::Lanes,
        }
    }

    pub(super) fn declare(self, source: Source) -> Source {
        let units = match self {
            Self::Lanes => source.text(header!("products/lanes.h")),
            Self::Matrix(function) => {
                source.optional().define("MULTIPLY", function).text(header!("products/fragments.h"))
            }
        };
        units.text(header!("products/core.h"))
    }

    /// What ends the name of a candidate.
    pub(super) fn suffix(self) -> &'static str {
        if self == Self::Lanes { "" } else { " on matrix cores" }
    }
}

/// A `Radix`: a divisor, with the multiplier and the shift that stand for it.
#[derive(Clone, Copy)]
pub(super) struct Radix([u32; 3]);

impl Radix {
    /// Zero, by which nothing is ever divided, counts as one.
    pub(super) fn new(value: usize) -> Result<Self> {
        let value = u64::from(int(value.max(1))?.unsigned_abs());
        let shift = value.next_power_of_two().ilog2();
        let multiplier = (((1 << shift) - value) << 32) / value + 1;
        Ok(Self([value as u32, multiplier as u32, shift]))
    }
}

impl Argument for Radix {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.0);
    }
}

/// Runs any number of blocks of a kernel whose first field, before `fields`, is the number of its grid's first block.
pub(super) fn launch_blocks(
    call: &mut Call<'_>,
    function: &Function,
    blocks: usize,
    fields: &[&dyn Argument],
) -> Result<()> {
    const GRID: usize = 1 << 21;
    int(blocks)?;
    (0..blocks).step_by(GRID).try_for_each(|first| {
        let fields: Vec<_> = [&first as &dyn Argument].into_iter().chain(fields.iter().copied()).collect();
        call.launch(function, [GRID.min(blocks - first), 1, 1], &fields)
    })
}

#[cfg(test)]
mod tests {
    use super::Radix;

    #[test]
    fn a_radix_divides_exactly_to_the_largest_int() {
        let largest = i32::MAX as u32;
        for value in [1, 2, 3, 7, 49, 112, 641, 65535, 65537, (1 << 30) + 1, largest] {
            let [_, multiplier, shift] = Radix::new(value as usize).unwrap().0;
            let last_multiple = largest / value * value;
            for number in [0, 1, value - 1, value, last_multiple - 1, last_multiple, largest] {
                let high = ((u64::from(number) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + number) >> shift, number / value, "{number} / {value}");
            }
        }
    }
}
