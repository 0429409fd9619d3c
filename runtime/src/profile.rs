//! Where the time of a run went.

use std::time::Duration;

use sardonyx_ir::Lengths;
use sardonyx_ir::backend::{Destination, Kernel};

use crate::plan::{Source, Step};
use crate::{Fact, Tensor, Value};

/// The kernels of one run, in the order that they ran. One in a loop is there once for each trip.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) events: Vec<Event>,
}

/// One call of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The name of the model's node that the kernel stands for.
    pub node: String,
    /// The operator, after optimization.
    pub operator: &'static str,
    /// The algorithm.
    pub kernel: String,
    /// The types and shapes of the operands and the results, as in `f32[1, 8], f32[8, 2] -> f32[1, 2]`.
    pub shapes: String,
    /// When it began, from the start of the run.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// The multiplications and additions of a product, convolution or attention, computed directly; else zero.
    pub flops: u64,
    /// The bytes of its operands, packed weights and results; zero if it only makes a view.
    pub bytes: u64,
}

impl Profile {
    /// The calls.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    pub(crate) fn record(
        &mut self,
        step: &Step,
        kernel: &dyn Kernel,
        inputs: &[Option<&Value>],
        destinations: &[Destination],
        start: Duration,
        duration: Duration,
    ) {
        let results: Vec<_> =
            destinations.iter().filter_map(|destination| destination.value.as_ref()).collect();
        let (mut described, mut lengths) = (Vec::new(), Vec::new());
        for (operand, value) in step.inputs.iter().zip(inputs) {
            let absorbed = operand.fact.as_ref().filter(|_| matches!(operand.source, Source::Nowhere));
            described.extend(value.map(Value::to_string).or_else(|| absorbed.map(Fact::to_string)));
            let shape = value.and_then(tensor).map(|tensor| Lengths::from(tensor.shape()));
            lengths.push(shape.or_else(|| absorbed?.fixed_shape()).unwrap_or_default());
        }
        let tensors = inputs.iter().flatten().chain(&results).filter_map(|value| tensor(value));
        let bytes =
            tensors.map(|tensor| tensor.len() * tensor.dtype().size()).sum::<usize>() + kernel.weight_bytes();
        let result = results.first().and_then(|value| tensor(value)).map_or(&[][..], Tensor::shape);
        let results: Vec<_> = results.iter().map(ToString::to_string).collect();
        self.events.push(Event {
            node: step.origin.name.to_string(),
            operator: step.op.kind().name(),
            kernel: kernel.name().into_owned(),
            shapes: format!("{} -> {}", described.join(", "), results.join(", ")),
            start,
            duration,
            flops: 2 * step.op.multiply_adds(&lengths, result),
            bytes: if kernel.view_of().is_some() { 0 } else { bytes as u64 },
        });
    }
}

fn tensor(value: &Value) -> Option<&Tensor> {
    if let Value::Tensor(tensor) = value { Some(tensor) } else { None }
}
