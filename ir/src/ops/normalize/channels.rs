//! Normalizations with a scale and a bias for each channel.

use crate::ops::prelude::*;
use crate::ops::window::{check_groups, check_per_channel, shared_float_type, split_image};

operator! {
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, from `x`, scale, bias, mean and variance.
    ///
    /// In training mode it uses the batch's own mean and variance, and also returns the running ones, then those.
    BatchNormalization(since 1, inputs 5..=5) { epsilon: f32 = 1e-5, momentum: f32 = 0.9, training_mode: bool = false }
}

operator! {
    /// Normalizes each channel of each image, then applies a scale and a bias.
    InstanceNormalization(since 1, inputs 3..=3) { epsilon: f32 = 1e-5 }
}

operator! {
    /// Normalizes each group of channels of each image, then applies a scale and a bias.
    GroupNormalization(since 18, inputs 3..=3) { num_groups: usize, epsilon: f32 = 1e-5, stash_type: DType = DType::F32 }
}

fn check_parameters(operands: &Operands<'_>, channels: &Dim) -> Result<()> {
    (1..operands.count()).try_for_each(|index| check_per_channel(operands, index, channels))
}

impl Operator for BatchNormalization {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::upgrade::batch_normalization(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (parameters, statistics) = (operands.common_dtype(1..3)?, operands.common_dtype(3..5)?);
        ensure!(
            parameters.is_float() && statistics.is_float(),
            "the parameters are {parameters} and {statistics}, not floats"
        );
        let mut types = shared_float_type(operands, 1)?;
        types.extend(std::iter::repeat_n(statistics.into(), if self.training_mode { 4 } else { 0 }));
        Ok(types)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        let channels = if let [_] = dims { &Dim::ONE } else { split_image(dims)?.1 };
        check_parameters(operands, channels)?;
        let statistics = (1..operands.output_count()).map(|_| smallvec![channels.clone()]);
        Ok(std::iter::once(Shape::from(dims)).chain(statistics).collect())
    }
}

impl Operator for InstanceNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 3)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        check_parameters(operands, split_image(dims)?.1)?;
        Ok(dims.into())
    }
}

impl Operator for GroupNormalization {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::upgrade::group_normalization(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 3)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        let channels = split_image(dims)?.1;
        check_groups(self.num_groups, "channels", channels)?;
        check_parameters(operands, channels)?;
        Ok(dims.into())
    }
}
