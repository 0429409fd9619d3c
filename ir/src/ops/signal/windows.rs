//! The cosine windows and the mel filter bank.

use super::count;
use crate::ops::prelude::*;

attributes! {
    /// What the cosine windows have in common.
    CosineWindow { periodic: bool = true, output_datatype: DType = DType::F32 }
}

operator! {
    /// The Hann window of a given length.
    HannWindow(since 17, inputs 1..=1) { window: CosineWindow }
}

operator! {
    /// The Blackman window of a given length.
    BlackmanWindow(since 17, inputs 1..=1) { window: CosineWindow }
}

operator! {
    /// The Hamming window of a given length.
    HammingWindow(since 17, inputs 1..=1) { window: CosineWindow, alpha: f32 = 0.54, beta: f32 = 0.46 }
}

macro_rules! window_rules {
    ($name:ident $($upgrade:item)?) => {
        impl Operator for $name {
            $($upgrade)?

            fn types(&self, _: &Operands<'_>) -> Result<Types> {
                Ok([self.window.output_datatype.into()].into())
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                Ok([count(operands, "size", 0, 0)?][..].into())
            }
        }
    };
}

window_rules!(HannWindow);
window_rules!(BlackmanWindow);
window_rules! {
    HammingWindow
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 29 {
            draft.default_to("alpha", 25f32 / 46.0);
            draft.default_to("beta", 21f32 / 46.0);
        }
        Ok(())
    }
}

operator! {
    /// Triangular filters from a spectrum's bins to mel bins.
    ///
    /// The operands are the number of mel bins, the transform's length, the sample rate and the two edges in hertz.
    MelWeightMatrix(since 17, inputs 5..=5) { output_datatype: DType = DType::F32 }
}

impl Operator for MelWeightMatrix {
    fn types(&self, _: &Operands<'_>) -> Result<Types> {
        Ok([self.output_datatype.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        count(operands, "sample_rate", 2, 1)?;
        Ok([count(operands, "dft_length", 1, 1)?.div_floor(2) + 1, count(operands, "num_mel_bins", 0, 0)?][..].into())
    }
}
