//! Convolution and its transpose, in either layout.

use std::borrow::Cow;

use sardonyx_ir::Dim;
use sardonyx_ir::ops::Formula;
use sardonyx_simd::conv::Operands;
use sardonyx_simd::epilogue::Epilogue;

use super::filters::{Direction, Packed};
use super::plain::Taps;
use crate::arrange::with_axes_last;
use crate::elementwise::Number;
use crate::lowered::{name_suffix, stages};
use crate::prelude::*;

pub(super) struct Convolve {
    direction: Direction,
    /// Only the channels-last forms have one.
    epilogue: Option<Formula>,
    /// Unless the weights are known only at run time, or are for the plain kernel.
    packed: Option<Packed>,
}

impl Convolve {
    pub(super) fn compile(
        direction: Direction,
        epilogue: Option<&Formula>,
        node: NodeRef<'_>,
        cpu: &Cpu,
    ) -> Result<Box<dyn Compute>> {
        let mut this = Self { direction, epilogue: epilogue.cloned(), packed: None };
        if let Some(weights) = node.constant(1) {
            // The batch size is the likeliest to be left open, and 1 is its likeliest value.
            let output =
                node.graph().fact(node.output()).dims().filter(|dims| dims.len() > 2).and_then(|dims| {
                    let batch = dims[0].as_usize().or(Some(1));
                    std::iter::once(batch)
                        .chain(this.space(dims).iter().map(Dim::as_usize))
                        .collect::<Option<Lengths>>()
                });
            let has_varying_bias = node.input(2).is_some() && node.constant(2).is_none();
            this.packed = Packed::new(cpu, &this.direction, weights, node.constant(2), output.as_deref())?
                .filter(|packed| !(packed.has_bias() && has_varying_bias));
        }
        Ok(Box::new(this))
    }

    /// The spatial part of an image's shape.
    fn space<'a, T>(&self, shape: &'a [T]) -> &'a [T] {
        if self.epilogue.is_some() { &shape[1..shape.len() - 1] } else { &shape[2..] }
    }

    fn run_packed(&self, cpu: &Cpu, packed: &Packed, inputs: Inputs<'_>, y: &mut Tensor) -> Result<()> {
        let x = inputs.tensor(0)?;
        let windows = &self.direction.windows(self.space(x.shape()), packed.kernel())?;
        let (batch, bias) = (x.shape()[0], inputs.optional_slice(2)?);
        let run = |input: &[f32], output: &mut [f32], epilogue: Epilogue<'_>| {
            packed.run(cpu, Operands { batch, windows, input, bias, epilogue, output });
            Ok(())
        };
        let Some(epilogue) = &self.epilogue else {
            return with_axes_last(cpu, &[1], x, y, |input, output| run(input, output, Epilogue::NONE));
        };
        let stages = stages(epilogue, inputs, y.len())?;
        run(x.as_slice()?, y.as_mut_slice()?, Epilogue::new(&stages))
    }

    /// Channels first, for any type and any number of axes.
    fn run_plain<T: Number>(&self, cpu: &Cpu, inputs: Inputs<'_>, y: &mut Tensor) -> Result<()> {
        let (x_shape, w_shape) = (inputs.tensor(0)?.shape(), inputs.tensor(1)?.shape());
        let (x, w, bias) = (inputs.slice::<T>(0)?, inputs.slice::<T>(1)?, inputs.optional_slice::<T>(2)?);
        let windows = self.direction.windows(&x_shape[2..], &w_shape[2..])?;
        let is_transposed = matches!(self.direction, Direction::Transposed(_));
        let taps = Taps::new(&windows, is_transposed);
        let (channels, filters) = (x_shape[1], y.shape()[1]);
        let (depth, width) = (channels / self.direction.groups(), filters / self.direction.groups());
        taps.for_each_row(cpu, y.as_mut_slice::<T>()?, depth, |plane, row, sums| {
            let (image, filter) = (plane / filters, plane % filters);
            sums.fill(bias.map_or(T::ZERO, |bias| bias[filter]));
            for k in 0..depth {
                let channel = filter / width * depth + k;
                let pair = if is_transposed { channel * width + filter % width } else { filter * depth + k };
                let (x, w) = (&x[(image * channels + channel) * taps.inputs..], &w[pair * taps.count..]);
                taps.visit(row, &mut |column, source, tap| {
                    sums[column] = sums[column].plus(x[source].times(w[tap]))
                });
            }
        });
        Ok(())
    }
}

impl Compute for Convolve {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let y = outputs.tensor(0)?;
        if let Some(packed) = &self.packed {
            return self.run_packed(cpu, packed, inputs, y);
        }
        let output: Lengths = y.shape()[..1].iter().chain(self.space(y.shape())).copied().collect();
        match Packed::new(cpu, &self.direction, inputs.tensor(1)?, inputs.optional(2), Some(&output))? {
            Some(packed) => self.run_packed(cpu, &packed, inputs, y),
            None if self.epilogue.is_some() => bail!(Unsupported, "no channels-last kernel gives {y}"),
            None => dispatch!(y.dtype(), T in floats => self.run_plain::<T>(cpu, inputs, y)),
        }
    }

    fn name(&self) -> Cow<'static, str> {
        let algorithm = self.packed.as_ref().map_or("convolution with unpacked weights", Packed::name);
        format!("{algorithm}{}", self.epilogue.as_ref().map_or(", channels first".to_owned(), name_suffix))
            .into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.packed.as_ref().is_some_and(|packed| packed.absorbs(input))
    }

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, Packed::bytes)
    }
}
