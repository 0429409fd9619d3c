//! Small codes packed densely into words.

use super::one_of;
use crate::ops::prelude::*;

attributes! {
    /// How codes are packed along an axis: each in `bits` bits, or `group_size` of them as one number in base `radix`.
    Packing { axis: i64 = -1, bits: Option<usize> = None, radix: Option<usize> = None, group_size: Option<usize> = None }
}

/// The groups of a [`Packing`].
#[derive(Clone, Copy, Debug)]
pub struct CodeGroup {
    /// The number of values that a code can have.
    pub radix: u64,
    /// The codes in a group.
    pub size: usize,
    /// The bits that a group takes.
    pub bits: usize,
}

impl Packing {
    /// Checks the attributes.
    pub fn group(&self) -> Result<CodeGroup> {
        let (radix, size) = match (self.bits, self.radix, self.group_size) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(size @ 1..)) => (radix as i64, size),
            _ => bail!(
                Model,
                "{self:?} must have either `bits` from 1 to 8, or `radix` from 2 to 256 and `group_size`"
            ),
        };
        let values = u32::try_from(size).ok().and_then(|size| radix.checked_pow(size));
        let values =
            values.ok_or_else(|| error!(Model, "{size} digits in base {radix} do not fit into 63 bits"))?;
        Ok(CodeGroup { radix: radix as u64, size, bits: (values - 1).ilog2() as usize + 1 })
    }

    fn words(&self, codes: &Dim, word: DType) -> Result<Dim> {
        let group = self.group()?;
        Ok((codes.div_ceil(group.size) * group.bits).div_ceil(word.bits()))
    }
}

const WORDS: &[DType] = &[DType::U8, DType::U32];

operator! {
    /// Packs codes into words, least significant bits first. Each lane starts a new word.
    Pack(since 29, inputs 1..=1) { packing: Packing = Packing::default(), output_type: DType = DType::U8 }
}

impl Operator for Pack {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        one_of(operands, 0, &[DType::U8])?;
        ensure!(
            WORDS.contains(&self.output_type),
            Model,
            "`output_type` is {}, but must be u8 or u32",
            self.output_type
        );
        Ok([self.output_type.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let axis = resolve_axis(self.packing.axis, shape.len())?;
        shape[axis] = self.packing.words(&shape[axis], self.output_type)?;
        Ok(shape.into())
    }
}

operator! {
    /// The reverse of [`Pack`], for as many codes in each lane as the second operand says.
    Unpack(since 29, inputs 2..=2) { packing: Packing = Packing::default() }
}

impl Operator for Unpack {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        one_of(operands, 0, WORDS).map(|_| [DType::U8.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (mut shape, count) = (Shape::from(operands.shape(0)?), operands.scalar(1)?);
        let axis = resolve_axis(self.packing.axis, shape.len())?;
        let words = self.packing.words(&count, operands.dtype(0)?)?;
        // A fixed count whose words are unknown is one whose bits overflow.
        let misfits = words.differs_from(&shape[axis]) || (count.as_i64().is_some() && words.is_unknown());
        ensure!(
            !misfits,
            "{count} codes take {words} words, but axis {axis} of {} has {}",
            operands.fact(0)?,
            shape[axis]
        );
        shape[axis] = count;
        Ok(shape.into())
    }
}
