//! Operators on boxes: `RoiAlign`, `MaxRoiPool` and `NonMaxSuppression`.

use crate::ops::prelude::*;

keywords! {
    /// How the samples of a bin are combined.
    RoiPooling { Average = "avg", Max = "max" }
}

keywords! {
    /// Whether a box's coordinates are shifted by half a pixel.
    RoiCoordinates { HalfPixel = "half_pixel", OutputHalfPixel = "output_half_pixel" }
}

operator! {
    /// Pools bilinear samples of boxes. The operands are the images, the boxes and each box's image.
    RoiAlign(since 10, inputs 3..=3) {
        mode: RoiPooling = RoiPooling::Average,
        coordinate_transformation_mode: RoiCoordinates = RoiCoordinates::HalfPixel,
        output_height: usize = 1,
        output_width: usize = 1,
        sampling_ratio: i64 = 0,
        spatial_scale: f32 = 1.0,
    }
}

impl Operator for RoiAlign {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 16 {
            draft.default_to("coordinate_transformation_mode", RoiCoordinates::OutputHalfPixel);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        // Its square is the work for each element, and real models have 2.
        const MOST_SAMPLES: i64 = 256;
        let ratio = self.sampling_ratio;
        ensure!(
            ratio <= MOST_SAMPLES,
            Model,
            "`sampling_ratio` is {ratio}, but must be at most {MOST_SAMPLES}"
        );
        Ok([operands.float_dtype([0, 1])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([_, channels, _, _], [boxes, corners], [indices]) =
            (operands.dims(0)?, operands.dims(1)?, operands.dims(2)?);
        ensure!(!corners.differs_from(&4.into()), "a box has {corners} coordinates, but must have 4");
        let boxes = unify("the numbers of boxes and of batch indices", &boxes, &indices)?;
        Ok([boxes, channels, self.output_height.into(), self.output_width.into()][..].into())
    }
}

operator! {
    /// The maxima of the bins of boxes, each of which is an image's index and two corners.
    MaxRoiPool(since 1, inputs 2..=2) { pooled_shape: Vec<usize>, spatial_scale: f32 = 1.0 }
}

impl Operator for MaxRoiPool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0, 1])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([_, channels, _, _], [boxes, fields]) = (operands.dims(0)?, operands.dims(1)?);
        ensure!(!fields.differs_from(&5.into()), "a box has {fields} numbers, but must have 5");
        let [height, width] = self.pooled_shape[..] else {
            bail!(Model, "`pooled_shape` is {:?}, but must have 2 elements", self.pooled_shape)
        };
        Ok([boxes, channels, height.into(), width.into()][..].into())
    }
}

operator! {
    /// Selects the best boxes that overlap little, as rows of batch, class and box.
    ///
    /// The operands are the boxes, the scores, the most boxes for a class, and the thresholds of overlap and score.
    NonMaxSuppression(since 10, inputs 2..=5) { center_point_box: bool = false }
}

impl Operator for NonMaxSuppression {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.float_dtype([0, 1])?;
        Ok([DType::I64.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let [batch, _, boxes] = operands.dims(1)?;
        operands.expect_shape("the boxes", 0, &[batch, boxes, 4.into()])?;
        Ok([Dim::UNKNOWN, 3.into()][..].into())
    }
}
