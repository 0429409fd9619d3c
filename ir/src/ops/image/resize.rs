//! `Resize`, and `Upsample`, which it replaced.

use crate::ops::prelude::*;

keywords! {
    /// How a value between samples is found.
    Interpolation { Nearest = "nearest", Linear = "linear" | "bilinear", Cubic = "cubic" | "bicubic" }
}

keywords! {
    /// Where in the input an output position lies.
    CoordinateMode {
        HalfPixel = "half_pixel",
        HalfPixelSymmetric = "half_pixel_symmetric",
        PytorchHalfPixel = "pytorch_half_pixel",
        AlignCorners = "align_corners",
        Asymmetric = "asymmetric",
        /// Only opsets 11 and 12 have it.
        TfHalfPixelForNn = "tf_half_pixel_for_nn",
        TfCropAndResize = "tf_crop_and_resize",
    }
}

keywords! {
    /// Which sample is the nearest.
    NearestMode {
        RoundPreferFloor = "round_prefer_floor",
        RoundPreferCeil = "round_prefer_ceil",
        Floor = "floor",
        Ceil = "ceil",
    }
}

keywords! {
    /// Whether `sizes` is the result's size or a bound on it.
    AspectPolicy { Stretch = "stretch", NotLarger = "not_larger", NotSmaller = "not_smaller" }
}

operator! {
    /// Resamples a tensor. The operands are the data, the region of interest, the scales and the sizes.
    Resize(since 10, inputs 1..=4) {
        mode: Interpolation = Interpolation::Nearest,
        coordinate_transformation_mode: CoordinateMode = CoordinateMode::HalfPixel,
        nearest_mode: NearestMode = NearestMode::RoundPreferFloor,
        keep_aspect_ratio_policy: AspectPolicy = AspectPolicy::Stretch,
        axes: Option<Vec<i64>> = None,
        antialias: bool = false,
        cubic_coeff_a: f32 = -0.75,
        exclude_outside: bool = false,
        extrapolation_value: f32 = 0.0,
    }
}

impl Resize {
    /// The position of the region of interest among the operands.
    pub const ROI: usize = 1;
    /// The position of the scales.
    pub const SCALES: usize = 2;
    /// The position of the sizes.
    pub const SIZES: usize = 3;

    /// The axes that the region, the scales and the sizes describe.
    pub fn resized_axes(&self, rank: usize) -> Result<crate::Lengths> {
        self.axes.as_ref().map_or_else(|| Ok((0..rank).collect()), |axes| resolve_axes(axes, rank))
    }

    /// The pair of a size and a length whose ratio scales every axis, if the aspect ratio is kept.
    pub fn common_ratio(&self, pairs: impl Iterator<Item = (usize, usize)>) -> Option<(usize, usize)> {
        let pairs = pairs.filter(|&(_, length)| length > 0);
        let order = |a: &(usize, usize), b: &(usize, usize)| {
            (a.0 as u128 * b.1 as u128).cmp(&(b.0 as u128 * a.1 as u128))
        };
        match self.keep_aspect_ratio_policy {
            AspectPolicy::Stretch => None,
            AspectPolicy::NotLarger => pairs.min_by(order),
            AspectPolicy::NotSmaller => pairs.max_by(order),
        }
    }

    fn lengths_from_sizes(&self, lengths: &[&Dim], sizes: &[Dim]) -> Result<Vec<Dim>> {
        ensure!(!sizes.iter().any(|size| size.is_less_than(&Dim::ZERO)), "a size is negative: {sizes:?}");
        if self.keep_aspect_ratio_policy == AspectPolicy::Stretch {
            return Ok(sizes.to_vec());
        }
        let fixed = |(size, length): (&Dim, &&Dim)| size.as_usize().zip(length.as_usize());
        let Some(pairs) = sizes.iter().zip(lengths).map(fixed).collect::<Option<Vec<_>>>() else {
            return Ok(vec![Dim::UNKNOWN; sizes.len()]);
        };
        let (to, from) = self.common_ratio(pairs.into_iter()).unwrap_or((1, 1));
        Ok(lengths.iter().map(|&length| (length * to + from / 2).div_floor(from)).collect())
    }
}

/// A length times a scale, rounded down.
fn scaled(length: &Dim, scale: f64) -> Result<Dim> {
    const DENOMINATOR: i64 = 256;
    ensure!(scale > 0.0 && scale.is_finite(), "a scale is {scale}, but must be positive and finite");
    let numerator = scale * DENOMINATOR as f64;
    if numerator.fract() == 0.0 {
        let common = 1 << (numerator as i64 | DENOMINATOR).trailing_zeros();
        return Ok((length * (numerator as i64 / common)).div_floor(DENOMINATOR / common));
    }
    // Any other scale is a rounded fraction. Rounding the product as well makes 10 × 0.7 come to 7.
    Ok(length.as_i64().map_or(Dim::UNKNOWN, |length| ((length as f32 * scale as f32) as i64).into()))
}

/// Gives a node with the operands of opset 10 the newest operands, and the coordinates of that time.
fn upgrade_scales_only(draft: &mut Draft<'_>) -> Result<()> {
    ensure!(
        draft.inputs.len() <= 2,
        Model,
        "{} inputs are given, but the operator takes 2",
        draft.inputs.len()
    );
    draft.inputs = vec![Some(draft.required(0)?), None, Some(draft.required(1)?)];
    draft.set("coordinate_transformation_mode", CoordinateMode::Asymmetric);
    draft.set("nearest_mode", NearestMode::Floor);
    Ok(())
}

/// In opset 10 the nearest sample is the next one on an axis that shrinks, and the previous one on any other.
fn upgrade_nearest(draft: &mut Draft<'_>) -> Result<()> {
    let (data, scales) = (draft.required(0)?, draft.required(Resize::SCALES)?);
    let known = draft.graph.fact(scales).constant().map(Tensor::to_f64s).transpose()?;
    let all = |test: fn(&f64) -> bool| known.as_ref().is_some_and(|scales| scales.iter().all(test));
    if all(|&scale| scale >= 1.0) {
        return Ok(());
    }
    if all(|&scale| scale <= 1.0) {
        draft.set("nearest_mode", NearestMode::Ceil);
        return Ok(());
    }
    let one = draft.graph.scalar(DType::F32, 1.0)?;
    let shrink = Resize {
        coordinate_transformation_mode: CoordinateMode::Asymmetric,
        nearest_mode: NearestMode::Ceil,
        ..Resize::default()
    };
    let (down, up) = (draft.graph.apply(Min, [scales, one])?, draft.graph.apply(Max, [scales, one])?);
    draft.inputs = vec![Some(draft.graph.apply(shrink, [Some(data), None, Some(down)])?), None, Some(up)];
    Ok(())
}

impl Operator for Resize {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 11 {
            upgrade_scales_only(draft)?;
            match draft.take("mode")? {
                None | Some(Interpolation::Nearest) => upgrade_nearest(draft)?,
                Some(mode) => draft.set("mode", mode),
            }
        }
        // Exporters write an empty tensor for an operand that they leave out.
        for input in draft.inputs.iter_mut().skip(1) {
            *input = input.filter(|&value| draft.graph.fact(value).element_count() != 0);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let dtype = operands.dtype(0)?;
        self.mode.check_applies_to(dtype)?;
        Ok([dtype.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        let axes = self.resized_axes(shape.len())?;
        let count = |index| operands.fact(index).map_or(Dim::ZERO, Fact::element_count);
        let (roi, scales, sizes) = (count(Self::ROI), count(Self::SCALES), count(Self::SIZES));
        if self.coordinate_transformation_mode == CoordinateMode::TfCropAndResize && roi != 0 {
            unify("the length of `roi` and twice the number of axes", &roi, &(2 * axes.len()).into())?;
        }
        let lengths: Vec<_> = axes.iter().map(|&axis| &shape[axis]).collect();
        let unknown = || vec![Dim::UNKNOWN; axes.len()];
        let resized = if sizes == 0 {
            ensure!(scales != 0 || axes.is_empty(), "neither `scales` nor `sizes` is given");
            unify("the numbers of scales and of axes", &scales, &axes.len().into())?;
            match operands.constant(Self::SCALES) {
                Ok(scales) => {
                    let each = lengths.iter().zip(scales.to_f64s()?);
                    each.map(|(length, scale)| scaled(length, scale)).collect::<Result<_>>()?
                }
                Err(_) => unknown(),
            }
        } else if let Some(count) = sizes.as_usize() {
            ensure!(!scales.differs_from(&Dim::ZERO), "both `scales` and `sizes` are given");
            ensure!(count == axes.len(), "{count} sizes are given for {} axes", axes.len());
            self.lengths_from_sizes(&lengths, &operands.contents(Self::SIZES)?)?
        } else {
            unknown()
        };
        for (&axis, length) in axes.iter().zip(resized) {
            let from_nothing = shape[axis] == 0 && length.differs_from(&Dim::ZERO);
            ensure!(!from_nothing, "axis {axis} is empty, so it cannot be resized to {length}");
            shape[axis] = length;
        }
        Ok(shape.into())
    }
}

impl Interpolation {
    pub(super) fn check_applies_to(self, dtype: DType) -> Result<()> {
        let is_number = !matches!(dtype, DType::String | DType::Bool);
        ensure!(is_number || self == Self::Nearest, "elements of type {dtype} cannot be interpolated");
        Ok(())
    }
}

operator! {
    /// Deprecated. It is imported as [`Resize`].
    Upsample(since 1, inputs 1..=2)
}

impl Operator for Upsample {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 7
            && let (Some(height), Some(width)) = (draft.take("height_scale")?, draft.take("width_scale")?)
        {
            draft.set("scales", vec![1f32, 1.0, height, width]);
        }
        draft.attribute_to_input("scales", 1)?;
        draft.kind = OpKind::Resize;
        upgrade_scales_only(draft)
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        bail!(Unsupported, "Upsample exists only in files: use Resize")
    }
}
