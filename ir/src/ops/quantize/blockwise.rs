//! ONNX Runtime's operators on weights of a few bits that have a scale for each block.

use super::one_of;
use crate::ops::prelude::*;

const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

fn check_bits(bits: usize) -> Result<()> {
    ensure!(matches!(bits, 2 | 4 | 8), Model, "`bits` is {bits}, but must be 2, 4 or 8");
    Ok(())
}

fn check_block_size(size: usize) -> Result<()> {
    let is_valid = size.is_power_of_two() && size >= 16;
    ensure!(is_valid, Model, "`block_size` is {size}, but must be a power of two from 16 on");
    Ok(())
}

/// Files differ in how they divide these operands into axes, so only their sizes are checked.
fn check_count(operands: &Operands<'_>, what: &str, index: usize, shape: &[usize]) -> Result<()> {
    let Ok(fact) = operands.fact(index) else { return Ok(()) };
    let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
    let fits = |count: usize| fact.element_count().as_usize().is_none_or(|given| given == count);
    ensure!(count.is_some_and(fits), "{what} must have the size of {shape:?}, but got {fact}");
    Ok(())
}

operator! {
    /// The product with a `K` by `N` matrix whose columns are packed in blocks. The operands are the left factor, the
    /// bytes, the scales, the zero points, the block of each row, and a bias. Empty bytes stand for zeros.
    #[allow(non_snake_case, reason = "the names are the specification's")]
    MatMulNBits(MICROSOFT, since 1, inputs 3..=6) {
        K: usize,
        N: usize,
        bits: usize = 4,
        block_size: usize,
        accuracy_level: usize = 0,
    }
}

impl MatMulNBits {
    /// The blocks in a column.
    pub fn blocks(&self) -> usize {
        self.K.div_ceil(self.block_size)
    }
}

impl Operator for MatMulNBits {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        let layout = draft.take::<i64>("weight_prepacked")?.unwrap_or(0);
        ensure!(
            layout == 0,
            Unsupported,
            "`weight_prepacked` is {layout}: the weights are laid out for one GPU"
        );
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        check_bits(self.bits)?;
        check_block_size(self.block_size)?;
        let level = self.accuracy_level;
        ensure!(level <= 4, Model, "`accuracy_level` is {level}, but must be from 0 to 4");
        let dtype = one_of(operands, 0, &FLOATS)?;
        for (index, allowed) in [(1, &[DType::U8][..]), (3, &[DType::U8, dtype]), (4, &[DType::I32])] {
            operands.has(index).then(|| one_of(operands, index, allowed)).transpose()?;
        }
        Ok([operands.common_dtype([0, 2, 5])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (columns, blocks) = (self.N, self.blocks());
        check_count(operands, "the bias", 5, &[columns])?;
        if operands.fact(1)?.element_count().differs_from(&Dim::from(0usize)) {
            check_count(operands, "the weights", 1, &[columns, blocks, self.block_size / 8 * self.bits])?;
            check_count(operands, "the scales", 2, &[columns, blocks])?;
            let per_element = if operands.dtype(3).is_ok_and(DType::is_float) { 1 } else { 8 / self.bits };
            check_count(operands, "the zero points", 3, &[columns, blocks.div_ceil(per_element)])?;
            check_count(operands, "`g_idx`", 4, &[blocks, self.block_size])
                .or_else(|_| check_count(operands, "`g_idx`", 4, &[self.K]))?;
        }
        Ok(product_shape(operands.shape(0)?, &[self.K.into(), columns.into()], [false; 2])?.into())
    }
}

operator! {
    /// [`Gather`] from a tensor that is quantized in blocks, whose scales and zero points follow the indices. Bytes hold
    /// several values of `bits` bits along the last axis. An index that is out of range gives zeros.
    GatherBlockQuantized(MICROSOFT, since 1, inputs 3..=4) {
        bits: usize = 4,
        block_size: usize = 128,
        gather_axis: i64 = 0,
        quantize_axis: i64 = 1,
    }
}

impl GatherBlockQuantized {
    /// How many values an element of this type holds.
    pub fn values_per_element(&self, dtype: DType) -> usize {
        if dtype == DType::U8 { 8 / self.bits } else { 1 }
    }
}

impl Operator for GatherBlockQuantized {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        use DType::*;
        let data = one_of(operands, 0, &[U8, U4, I4, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F4E2M1])?;
        one_of(operands, 1, &[I32, I64])?;
        operands.common_dtype([0, 3])?;
        ensure!(data.is_integer() || !operands.has(3), Model, "data of type {data} takes no zero points");
        if data.is_integer() {
            check_bits(self.bits)?;
        }
        if data.is_integer() || self.block_size != 0 {
            check_block_size(self.block_size)?;
        }
        Ok([one_of(operands, 2, &FLOATS)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (mut dims, dtype) = (Shape::from(operands.shape(0)?), operands.dtype(0)?);
        let (gathered, quantized) =
            (resolve_axis(self.gather_axis, dims.len())?, resolve_axis(self.quantize_axis, dims.len())?);
        let (last, packed) = (dims.len() - 1, self.values_per_element(dtype));
        ensure!(
            packed == 1 || (quantized == last && gathered != last),
            Unsupported,
            "packed bytes must be quantized along their last axis and gathered along another, not {quantized} and {gathered}"
        );
        dims[last] = dims[last].clone() * packed;

        let (given, mut scales) = (operands.shape(2)?, dims.clone());
        scales[quantized] =
            if self.block_size == 0 { Dim::ONE } else { dims[quantized].div_ceil(self.block_size) };
        for (axis, (dim, given)) in scales.iter_mut().zip(given).enumerate() {
            if dtype.is_float() && axis != quantized && *given == 1 {
                *dim = Dim::ONE;
            }
        }
        operands.expect_shape("the scales", 2, &scales)?;
        scales[last] = scales[last].div_ceil(packed);
        operands.expect_shape("the zero points", 3, &scales)?;
        let shape = dims[..gathered].iter().chain(operands.shape(1)?).chain(&dims[gathered + 1..]);
        Ok(shape.cloned().collect::<Shape>().into())
    }
}
