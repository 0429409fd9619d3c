//! Where the output positions along one axis of a [`Resize`] come from.

use std::ops::Range;

use smallvec::SmallVec;

use crate::limits::reserve;
use crate::ops::prelude::*;

/// The cubic convolution kernel with parameter `a`, at some distance from its centre.
pub fn cubic_weight(a: f64, distance: f64) -> f64 {
    match distance.abs() {
        d if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        d if d < 2.0 => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
        _ => 0.0,
    }
}

/// The scale of an axis.
#[derive(Clone, Copy)]
enum Scale {
    /// As the model gives it, rounded to `f32`.
    Given(f64),
    /// An output length over an input length.
    Ratio(usize, usize),
}

impl Scale {
    fn value(self) -> f64 {
        match self {
            Self::Given(scale) => scale,
            Self::Ratio(to, from) => to as f64 / from as f64,
        }
    }

    /// Divides by the scale, so that a quotient that is meant to fall on a sample does.
    fn undo(self, position: f64) -> f64 {
        match self {
            Self::Given(scale) => {
                let quotient = position / scale;
                let halves = f64::from(2.0 * quotient as f32);
                if halves.fract() == 0.0 && halves < 1e6 { halves / 2.0 } else { quotient }
            }
            Self::Ratio(to, from) => position * from as f64 / to as f64,
        }
    }
}

/// One axis of a [`Resize`] at actual sizes.
#[derive(Clone, Copy)]
pub struct ResizeAxis<'a> {
    op: &'a Resize,
    /// The length of the operand.
    pub input: usize,
    /// The length of the result.
    pub output: usize,
    scale: Scale,
    crop: (f64, f64),
}

/// For each output position, the weights of a run of input positions.
pub struct ResizeTaps<T> {
    runs: Vec<(usize, Range<usize>)>,
    weights: Vec<T>,
    /// The length of the longest run.
    pub widest: usize,
}

impl<T> ResizeTaps<T> {
    /// The first input position and the weights.
    pub fn at(&self, index: usize) -> (usize, &[T]) {
        let (first, weights) = &self.runs[index];
        (*first, &self.weights[weights.clone()])
    }
}

impl<'a> ResizeAxis<'a> {
    fn untouched(op: &'a Resize, length: usize) -> Self {
        Self { op, input: length, output: length, scale: Scale::Given(1.0), crop: (0.0, 1.0) }
    }

    /// A plan for every axis of the data. `operand` gives the region of interest, the scales and the sizes.
    pub fn plan(
        op: &'a Resize,
        operand: &dyn Fn(usize) -> Option<&'a Tensor>,
        input: &[usize],
        output: &[usize],
    ) -> Result<SmallVec<[Self; 5]>> {
        let numbers = |index| operand(index).map_or(Ok(Vec::new()), Tensor::to_f64s);
        let (roi, scales, sizes) = (numbers(Resize::ROI)?, numbers(Resize::SCALES)?, numbers(Resize::SIZES)?);
        let resized = op.resized_axes(input.len())?;
        let common =
            op.common_ratio(sizes.iter().zip(&resized).map(|(&size, &axis)| (size as usize, input[axis])));
        let mut axes: SmallVec<[_; 5]> = input.iter().map(|&length| Self::untouched(op, length)).collect();
        for (k, &index) in resized.iter().enumerate() {
            let axis = &mut axes[index];
            axis.output = output[index];
            let (to, from) = common.unwrap_or((axis.output, axis.input));
            axis.scale = scales.get(k).map_or(Scale::Ratio(to, from), |&scale| Scale::Given(scale));
            if op.coordinate_transformation_mode == CoordinateMode::TfCropAndResize && !roi.is_empty() {
                ensure!(roi.iter().all(|bound| bound.is_finite()), "`roi` is {roi:?}, but must be finite");
                axis.crop = (roi[k], roi[resized.len() + k]);
            }
        }
        Ok(axes)
    }

    /// Whether each position is its own source.
    pub fn is_untouched(&self) -> bool {
        self.input == self.output && self.scale.value() == 1.0 && self.crop == (0.0, 1.0)
    }

    /// The input coordinate of an output position.
    fn source(&self, index: usize) -> f64 {
        let (x, input, output) = (index as f64, self.input as f64, self.output as f64);
        let centred = || self.scale.undo(x + 0.5) - 0.5;
        match self.op.coordinate_transformation_mode {
            _ if self.is_untouched() => x,
            CoordinateMode::PytorchHalfPixel | CoordinateMode::AlignCorners if self.output == 1 => 0.0,
            CoordinateMode::HalfPixel | CoordinateMode::PytorchHalfPixel => centred(),
            CoordinateMode::HalfPixelSymmetric => {
                (input - 1.0) / 2.0 + self.scale.undo(x + 0.5 - output / 2.0)
            }
            CoordinateMode::AlignCorners => x * (input - 1.0) / (output - 1.0),
            CoordinateMode::Asymmetric => self.scale.undo(x),
            CoordinateMode::TfHalfPixelForNn => self.scale.undo(x + 0.5),
            CoordinateMode::TfCropAndResize => {
                let (start, end) = self.crop;
                let (step, steps) = if self.output == 1 { (1.0, 2.0) } else { (x, output - 1.0) };
                (start * (steps - step) + end * step) * (input - 1.0) / steps
            }
        }
    }

    /// Whether an output position lies beyond the first or the last sample.
    pub fn is_outside(&self, index: usize) -> bool {
        !(0.0..=(self.input - 1) as f64).contains(&self.source(index))
    }

    /// The nearest input position.
    pub fn nearest(&self, index: usize) -> usize {
        let source = self.source(index);
        let rounded = match self.op.nearest_mode {
            NearestMode::RoundPreferFloor => (source - 0.5).ceil(),
            NearestMode::RoundPreferCeil => (source + 0.5).floor(),
            NearestMode::Floor => source.floor(),
            NearestMode::Ceil => source.ceil(),
        };
        (rounded as usize).min(self.input - 1)
    }

    /// The filter. Weights beyond an edge go to the edge's sample, or are dropped if `exclude_outside` is set.
    pub fn taps<T>(&self, narrow: impl Fn(f64) -> T) -> Result<ResizeTaps<T>> {
        let (op, last) = (self.op, self.input as i64 - 1);
        let narrowing = if op.antialias { self.scale.value().min(1.0) } else { 1.0 };
        let is_cubic = op.mode == Interpolation::Cubic;
        let radius = if is_cubic { 2.0 } else { 1.0 } / narrowing;
        let weight = |d: f64| {
            if is_cubic { cubic_weight(op.cubic_coeff_a.into(), d) } else { (1.0 - d.abs()).max(0.0) }
        };
        let mut taps = ResizeTaps { runs: Vec::new(), weights: Vec::new(), widest: 1 };
        reserve(&mut taps.runs, self.output)?;
        let mut run = Vec::new();
        for index in 0..self.output {
            let source = self.source(index).clamp(-radius, last as f64 + radius);
            // A sample that is hit exactly is copied, so that an infinite neighbour does not make it NaN.
            let reach = if narrowing == 1.0 && source.fract() == 0.0 { 1.0 } else { radius };
            let (low, high) = ((source - reach).floor() as i64 + 1, (source + reach).ceil() as i64 - 1);
            let first = low.clamp(0, last);
            run.clear();
            let width = (high.clamp(0, last) - first) as usize + 1;
            reserve(&mut run, width)?;
            reserve(&mut taps.weights, width)?;
            run.resize(width, 0.0);
            for at in (low..=high).filter(|at| !op.exclude_outside || (0..=last).contains(at)) {
                run[(at.clamp(0, last) - first) as usize] += weight((at as f64 - source) * narrowing);
            }
            let (total, start) = (run.iter().sum::<f64>(), taps.weights.len());
            taps.weights
                .extend(run.iter().map(|weight| narrow(if total == 0.0 { 0.0 } else { weight / total })));
            taps.runs.push((first as usize, start..taps.weights.len()));
            taps.widest = taps.widest.max(run.len());
        }
        Ok(taps)
    }

    /// An untouched axis of length 1 to stand before this one.
    pub fn unit(&self) -> Self {
        Self::untouched(self.op, 1)
    }
}
