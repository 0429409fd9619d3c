//! Conversion between real numbers and multiples of a scale.

use num_traits::AsPrimitive;
use sardonyx_simd::simd::{Kernel, Simd};

use super::levels::Levels;
use crate::elementwise::{Number, cast, cast_into};
use crate::prelude::*;
use crate::reduce::{Fold, Lanes};

/// A scale and a zero point for each element of a tensor.
struct Parameters<P> {
    scales: Tensor,
    zero_points: Tensor,
    /// The quantized axis, unless one pair of parameters serves all.
    lanes: Option<Lanes>,
    /// Zero if there is a pair for each position along the axis.
    block_size: usize,
    precision: std::marker::PhantomData<P>,
}

impl<P: Number> Parameters<P> {
    fn new(
        cpu: &Cpu,
        x: &Tensor,
        scales: &Tensor,
        zero_points: Option<&Tensor>,
        axis: i64,
        block_size: usize,
    ) -> Result<Self> {
        Ok(Self {
            scales: cast(cpu, scales, P::DTYPE)?,
            zero_points: zero_points.map_or_else(
                || Tensor::zeros(P::DTYPE, scales.shape()),
                |given| cast(cpu, given, P::DTYPE),
            )?,
            lanes: (scales.len() != 1).then(|| Lanes::along(axis, x.shape())).transpose()?,
            block_size,
            precision: std::marker::PhantomData,
        })
    }

    /// For the run of elements from `position` on: its length, its first parameters, and whether each has its own.
    fn run_at(&self, position: usize) -> (usize, usize, bool) {
        let Some(Lanes { length, inner }) = self.lanes else { return (usize::MAX, 0, false) };
        let (outer, step, column) = (position / inner / length, position / inner % length, position % inner);
        let block = || outer * length.div_ceil(self.block_size) + step / self.block_size;
        match (self.block_size, inner) {
            (0, 1) => (length - step, step, true),
            (0, _) => (inner - column, step, false),
            (size, 1) => ((size - step % size).min(length - step), block(), false),
            _ => (inner - column, block() * inner + column, true),
        }
    }

    /// Writes `function(x, scale, zero_point)` for each element.
    fn apply<X: Copy + Sync, Y: Send>(
        &self,
        cpu: &Cpu,
        input: &[X],
        output: &mut [Y],
        function: impl Fn(X, P, P) -> Y + Sync + Copy,
    ) -> Result<()> {
        let (scales, zero_points) = (self.scales.as_slice::<P>()?, self.zero_points.as_slice::<P>()?);
        cpu.pool.for_each_rows(output, 1, 1, |mut position, mut output| {
            while !output.is_empty() {
                let (count, at, varies) = self.run_at(position);
                let (run, rest) = output.split_at_mut(count.min(output.len()));
                let (input, parameters) =
                    (&input[position..], varies.then_some((&scales[at..], &zero_points[at..])));
                (position, output) = (position + run.len(), rest);
                cpu.isa.dispatch(Run {
                    input,
                    output: run,
                    parameters,
                    first: (scales[at], zero_points[at]),
                    function,
                });
            }
        });
        Ok(())
    }
}

/// A loop that the compiler vectorizes for each instruction set.
struct Run<'a, X, Y, P, F> {
    input: &'a [X],
    output: &'a mut [Y],
    /// The scales and the zero points, unless `first` serves all.
    parameters: Option<(&'a [P], &'a [P])>,
    first: (P, P),
    function: F,
}

impl<X: Copy, Y, P: Copy, F: Fn(X, P, P) -> Y> Kernel for Run<'_, X, Y, P, F> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Self { input, output, parameters, first, function } = self;
        let elements = output.iter_mut().zip(input);
        if let Some((scales, zero_points)) = parameters {
            for ((y, &x), (&scale, &zero_point)) in elements.zip(scales.iter().zip(zero_points)) {
                *y = function(x, scale, zero_point);
            }
        } else {
            for (y, &x) in elements {
                *y = function(x, first.0, first.1);
            }
        }
    }
}

/// Quantizes to integers that take a byte. A NaN gives the least of them.
fn quantize_to_bytes(
    cpu: &Cpu,
    parameters: &Parameters<f32>,
    input: &[f32],
    output: &mut Tensor,
) -> Result<()> {
    let levels = Levels::of(output.dtype());
    parameters.apply(cpu, input, output.as_bytes_mut()?, move |x, scale, zero_point| {
        levels.byte(x / scale, zero_point)
    })
}

impl Compute for ops::QuantizeLinear {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, scales, output) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.tensor(0)?);
        let precision = self.precision.0.unwrap_or(match scales.dtype() {
            DType::I32 => DType::F64,
            DType::F8E8M0 => DType::F32,
            dtype => dtype,
        });
        let (x, scales, to) = (cast(cpu, x, precision)?, cast(cpu, scales, precision)?, output.dtype());
        if precision == DType::F32 && to.is_integer() && to.size() == 1 {
            let parameters =
                Parameters::new(cpu, &x, &scales, inputs.optional(2), self.axis, self.block_size)?;
            return quantize_to_bytes(cpu, &parameters, x.as_slice()?, output);
        }
        // A quotient that is rounded to `f64` and then to the precision is as if rounded once.
        let parameters =
            Parameters::<f64>::new(cpu, &x, &scales, inputs.optional(2), self.axis, self.block_size)?;
        let mut levels = Tensor::zeros(DType::F64, x.shape())?;
        parameters.apply(
            cpu,
            cast(cpu, &x, DType::F64)?.as_slice::<f64>()?,
            levels.as_mut_slice()?,
            |x, scale, _| x / scale,
        )?;
        let quotients = cast(cpu, &cast(cpu, &levels, precision)?, DType::F64)?;
        let (range, has_zero_point) =
            (to.integer_range().map(|(low, high)| (low as f64, high as f64)), inputs.optional(2).is_some());
        let is_shifted = has_zero_point && to.bits() < 8;
        parameters.apply(cpu, quotients.as_slice::<f64>()?, levels.as_mut_slice()?, |x, _, zero_point| {
            match range {
                Some((low, high)) => (x.round_ties_even() + zero_point).max(low).min(high),
                // As in ONNX's reference, the zero point of an 8-bit float leaves the sign of -0 alone.
                None if is_shifted || zero_point != 0.0 => x + zero_point,
                None => x,
            }
        })?;
        cast_into(cpu, &ops::Cast { saturate: self.saturate, ..ops::Cast::to(to) }, &levels, output)
    }
}

impl Compute for ops::DequantizeLinear {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        fn dequantize<T: AsPrimitive<f32>>(x: T, scale: f32, zero_point: f32) -> f32 {
            (x.as_() - zero_point) * scale
        }
        let (x, output) = (inputs.tensor(0)?, outputs.slice(0)?);
        let parameters =
            Parameters::new(cpu, x, inputs.tensor(1)?, inputs.optional(2), self.axis, self.block_size)?;
        match x.dtype() {
            DType::U8 | DType::U4 | DType::U2 => {
                parameters.apply(cpu, x.as_bytes()?, output, dequantize::<u8>)
            }
            DType::I8 | DType::I4 | DType::I2 => {
                parameters.apply(cpu, bytemuck::cast_slice(x.as_bytes()?), output, dequantize::<i8>)
            }
            _ => parameters.apply(cpu, cast(cpu, x, DType::F32)?.as_slice()?, output, dequantize::<f32>),
        }
    }
}

impl Compute for ops::DynamicQuantizeLinear {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, values) = (inputs.tensor(0)?, inputs.slice::<f32>(0)?);
        let (low, high) = (Fold::Min.all(cpu, values).lesser(0.0), Fold::Max.all(cpu, values).greater(0.0));
        let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
        let (scale, zero_point) =
            (Tensor::scalar(scale), Tensor::scalar((-low / scale).round_ties_even() as u8));
        quantize_to_bytes(
            cpu,
            &Parameters::new(cpu, x, &scale, Some(&zero_point), 0, 0)?,
            values,
            outputs.tensor(0)?,
        )?;
        outputs.set(1, scale);
        outputs.set(2, zero_point);
        Ok(())
    }
}
