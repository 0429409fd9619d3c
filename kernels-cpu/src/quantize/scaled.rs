//! Integer products and convolutions whose sums are scaled, and perhaps quantized again, while they are in the cache.

use std::borrow::Cow;

use sardonyx_ir::ops::integer_inputs::*;
use sardonyx_ir::ops::{Formula, Window};
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::integer::IntegerOutput;
use sardonyx_simd::pool::with_scratch;

use super::bytes::{Filters, activations};
use super::levels::Grid;
use crate::elementwise::map;
use crate::lowered::{name_suffix, stages};
use crate::prelude::*;

const WEIGHTS: [usize; 2] = [1, WEIGHT_ZERO_POINTS];

/// The way from sums to bytes without a tensor of floats.
struct Requantization {
    factors: Vec<f32>,
    bias: Option<Vec<f32>>,
    grid: Grid,
}

impl Requantization {
    /// There is one if the parameters are constant and the epilogue at most clips.
    fn new(node: NodeRef<'_>, epilogue: &Formula, channels: usize) -> Option<Self> {
        let grid = Grid::new(node.constant(RESULT)?, node.constant(RESULT + 1)?)
            .ok()
            .filter(|grid| grid.scale > 0.0)?;
        let grid = match &epilogue.0[..] {
            [] => grid,
            [step] => grid.clipped(step.bounds()?),
            _ => return None,
        };
        let in_levels = |index| {
            let values = node.constant(index)?.to_f64s().ok()?.into_iter().cycle().take(channels);
            Some(values.map(|value| (value / f64::from(grid.scale)) as f32).collect())
        };
        let bias = if node.input(BIAS).is_some() { Some(in_levels(BIAS)?) } else { None };
        Some(Self { factors: in_levels(SCALES)?, bias, grid })
    }
}

/// What tells a convolution from a product.
#[derive(Clone)]
pub(super) enum Form {
    Product { is_transposed: bool },
    Convolution { window: Window, groups: usize },
}

impl Form {
    fn pack(&self, cpu: &Cpu, weights: &Tensor, zero_points: Option<&Tensor>) -> Result<Filters> {
        match *self {
            Self::Product { is_transposed: false } => Filters::of_matrix(cpu, weights, zero_points),
            Self::Product { is_transposed: true } => Filters::new(cpu, weights, 1, zero_points),
            Self::Convolution { groups, .. } => Filters::new(cpu, weights, groups, zero_points),
        }
    }
}

pub(super) struct Scaled {
    form: Form,
    epilogue: Formula,
    /// Unless they are known only at run time.
    filters: Option<Filters>,
    requantization: Option<Requantization>,
}

impl Scaled {
    pub(super) fn compile(
        form: Form,
        epilogue: &Formula,
        node: NodeRef<'_>,
        cpu: &Cpu,
    ) -> Result<Box<dyn Compute>> {
        let weights = node.constant(1).filter(|_| super::are_fixed(node, WEIGHTS));
        let filters =
            weights.map(|weights| form.pack(cpu, weights, node.constant(WEIGHT_ZERO_POINTS))).transpose()?;
        let channels = node.graph().fact(node.output()).dims().and_then(|dims| dims.last()?.as_usize());
        let requantization = channels.and_then(|channels| Requantization::new(node, epilogue, channels));
        Ok(Box::new(Self { form, epilogue: epilogue.clone(), filters, requantization }))
    }

    fn run(&self, cpu: &Cpu, inputs: Inputs<'_>, rows: usize, output: IntegerOutput<'_>) -> Result<()> {
        let filters = match &self.filters {
            Some(filters) => filters,
            None => &self.form.pack(cpu, inputs.tensor(1)?, inputs.optional(WEIGHT_ZERO_POINTS))?,
        };
        let x = inputs.tensor(0)?;
        let input = activations(x, inputs.optional(ZERO_POINT))?;
        match &self.form {
            Form::Product { .. } => filters.weights.multiply(cpu, rows, input, output),
            Form::Convolution { window, .. } => filters.convolve(cpu, window, x.shape(), input, output)?,
        }
        Ok(())
    }

    fn run_to_floats(
        &self,
        cpu: &Cpu,
        inputs: Inputs<'_>,
        channels: usize,
        values: &mut [f32],
    ) -> Result<()> {
        let (rows, stages) = (values.len() / channels, stages(&self.epilogue, inputs, values.len())?);
        let (bias, epilogue) = (inputs.optional_slice(BIAS)?, Epilogue::new(&stages));
        let mut run = |scales: &[f32]| {
            self.run(
                cpu,
                inputs,
                rows,
                IntegerOutput::Floats { values: &mut *values, scales, bias, epilogue },
            )
        };
        match inputs.slice::<f32>(SCALES)? {
            &[scale] => with_scratch(channels, |scales: &mut [f32]| {
                scales.fill(scale);
                run(scales)
            }),
            scales => run(scales),
        }
    }
}

impl Compute for Scaled {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let y = outputs.tensor(0)?;
        let (len, channels) = (y.len(), y.shape()[y.rank() - 1]);
        if y.dtype() == DType::F32 {
            return self.run_to_floats(cpu, inputs, channels, y.as_mut_slice()?);
        }
        let values = y.as_bytes_mut()?;
        if let Some(Requantization { factors, bias, grid }) = &self.requantization {
            let (bias, rounding) = (bias.as_deref(), grid.rounding());
            let output = IntegerOutput::Requantized { values, scales: factors, bias, rounding };
            return self.run(cpu, inputs, len / channels, output);
        }
        let grid = Grid::at(inputs, RESULT)?;
        with_scratch(len, |real: &mut [f32]| {
            self.run_to_floats(cpu, inputs, channels, real)?;
            map(cpu, real, values, move |x| grid.quantize(x));
            Ok(())
        })
    }

    fn name(&self) -> Cow<'static, str> {
        let algorithm = match (&self.form, &self.filters) {
            (Form::Product { .. }, _) => "GEMM",
            (_, Some(filters)) if filters.weights.is_depthwise() => "depthwise convolution",
            _ => "convolution",
        };
        let end = if self.requantization.is_some() { ", requantized" } else { "" };
        format!("integer {algorithm}{}{end}", name_suffix(&self.epilogue)).into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.filters.is_some() && WEIGHTS.contains(&input)
    }

    fn weight_bytes(&self) -> usize {
        self.filters.as_ref().map_or(0, |filters| filters.weights.bytes())
    }
}
