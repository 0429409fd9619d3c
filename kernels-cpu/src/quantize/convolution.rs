//! `ConvInteger`, on the channels-last integer convolution.

use std::borrow::Cow;

use sardonyx_simd::conv::MAX_AXES;
use sardonyx_simd::integer::IntegerOutput;

use super::bytes::{Filters, activations};
use crate::arrange::with_tensor_axes_last;
use crate::prelude::*;

const WEIGHTS: [usize; 2] = [1, 3];

struct Convolve {
    op: ops::ConvInteger,
    /// Unless they are known only at run time.
    filters: Option<Filters>,
}

pub(super) fn supports(node: NodeRef<'_>) -> bool {
    node.fact(1).and_then(|weights| weights.rank()).is_none_or(|rank| rank <= 2 + MAX_AXES)
}

pub(super) fn compile(op: &ops::ConvInteger, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
    let weights = node.constant(1).filter(|weights| !weights.is_empty() && super::are_fixed(node, WEIGHTS));
    let filters = weights.map(|weights| Filters::new(cpu, weights, op.group, node.constant(3)));
    Ok(Box::new(Convolve { op: op.clone(), filters: filters.transpose()? }))
}

impl Compute for Convolve {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        ensure!(
            x.rank() <= 2 + MAX_AXES,
            Unsupported,
            "the rank of the weights for {x} must be known at load"
        );
        if x.is_empty() {
            y.as_mut_slice::<i32>()?.fill(0);
            return Ok(());
        }
        let filters = match &self.filters {
            Some(filters) => filters,
            None => &Filters::new(cpu, inputs.tensor(1)?, self.op.group, inputs.optional(3))?,
        };
        with_tensor_axes_last(cpu, &[1], x, y, |x, sums| {
            let input = activations(x, inputs.optional(2))?;
            filters.convolve(cpu, &self.op.window, x.shape(), input, IntegerOutput::Sums(sums))
        })
    }

    fn name(&self) -> Cow<'static, str> {
        "integer convolution, channels first".into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.filters.is_some() && WEIGHTS.contains(&input)
    }

    fn weight_bytes(&self) -> usize {
        self.filters.as_ref().map_or(0, |filters| filters.weights.bytes())
    }
}
