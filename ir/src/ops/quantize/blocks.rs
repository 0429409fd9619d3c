//! Weights in the block formats of GGUF files.

use super::one_of;
use crate::ops::prelude::*;

macro_rules! formats {
    ($($variant:ident $word:literal $elements:literal $bytes:literal,)*) => {
        keywords! {
            /// A layout of quantized blocks.
            BlockFormat { $($variant = $word),* }
        }

        impl BlockFormat {
            /// The elements and the bytes of one block.
            pub const fn block(self) -> (usize, usize) {
                match self { $(Self::$variant => ($elements, $bytes),)* }
            }
        }
    };
}

formats! {
    Q1_0 "gguf:q1_0" 128 18, Q2_0 "gguf:q2_0" 64 18, Q4_0 "gguf:q4_0" 32 18, Q4_1 "gguf:q4_1" 32 20,
    Q5_0 "gguf:q5_0" 32 22, Q5_1 "gguf:q5_1" 32 24, Q8_0 "gguf:q8_0" 32 34, Q8_1 "gguf:q8_1" 32 36,
    Q2K "gguf:q2_k" 256 84, Q3K "gguf:q3_k" 256 110, Q4K "gguf:q4_k" 256 144, Q5K "gguf:q5_k" 256 176,
    Q6K "gguf:q6_k" 256 210, Q8K "gguf:q8_k" 256 292, Iq4Nl "gguf:iq4_nl" 32 18, Iq4Xs "gguf:iq4_xs" 256 136,
    Tq1_0 "gguf:tq1_0" 256 54, Tq2_0 "gguf:tq2_0" 256 66, MxFp4 "gguf:mxfp4" 32 17, NvFp4 "gguf:nvfp4" 64 36,
}

operator! {
    /// Decodes a vector of bytes that holds a tensor in quantized blocks.
    DequantizePacked(since 29, inputs 1..=1) { format: BlockFormat, shape: Vec<usize>, output_dtype: DType = DType::F32 }
}

impl Operator for DequantizePacked {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if let Some(Attribute::String(format)) = draft.attributes.get("format") {
            let needs_codebook =
                ["gguf:iq1_", "gguf:iq2_", "gguf:iq3_"].iter().any(|family| format.starts_with(family));
            ensure!(!needs_codebook, Unsupported, "the codebook format {format:?} is not supported");
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        one_of(operands, 0, &[DType::U8])?;
        let to = self.output_dtype;
        ensure!(
            to.is_float() && to.bits() >= 16,
            Model,
            "`output_dtype` is {to}, but must be a float of at least 16 bits"
        );
        Ok([to.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ((elements, bytes), [given]) = (self.format.block(), operands.dims(0)?);
        let is_whole = self.shape.last().is_some_and(|last| last.is_multiple_of(elements));
        ensure!(is_whole, Model, "`shape` is {:?}, but must end in a multiple of {elements}", self.shape);
        let shape: Shape = self.shape.iter().map(|&length| length.into()).collect();
        let needed = shape.iter().product::<Dim>().div_floor(elements) * bytes;
        ensure!(!needed.differs_from(&given), "shape {shape:?} takes {needed} bytes, but there are {given}");
        Ok(shape.into())
    }
}
