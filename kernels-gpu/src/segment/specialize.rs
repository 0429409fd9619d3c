//! From a segment and the shapes of its inputs to a schedule.

use std::sync::Arc;

use sardonyx_ir::backend::{Destination, Inputs, Kernel, Outputs, resolve_shapes};
use sardonyx_ir::{Fact, Lengths, Result, Tensor, Value, error};

use super::timing::Span;
use super::{Segment, Source, Step, Work};
use crate::call::Given;
use crate::command::Place;
use crate::schedule::{Draft, Schedule};
use crate::tuner::Task;

/// A segment at one set of shapes.
pub(super) struct Specialized {
    /// The inputs' shapes, and the elements of those that the host reads.
    key: Vec<(Lengths, Option<Tensor>)>,
    pub(super) schedule: Schedule,
    /// Where each input must be, if a kernel reads it.
    pub(super) inputs: Vec<Option<Place>>,
    pub(super) outputs: Vec<Given>,
    /// The nodes that have commands.
    pub(super) spans: Vec<Span>,
}

impl Specialized {
    pub(super) fn suits(&self, inputs: &[&Tensor]) -> bool {
        let same = |((shape, elements), input): (&(Lengths, Option<Tensor>), &&Tensor)| {
            shape[..] == *input.shape() && elements.as_ref().is_none_or(|elements| elements == *input)
        };
        self.key.iter().zip(inputs).all(same)
    }
}

impl Segment {
    pub(super) fn specialize(&self, tensors: &[&Tensor]) -> Result<Specialized> {
        let (mut draft, mut key, mut inputs) = (Draft::new(), Vec::new(), Vec::new());
        let mut registers = vec![None; self.facts.len()];
        for ((input, tensor), register) in self.inputs.iter().zip(tensors).zip(&mut registers) {
            let (dtype, shape) = (tensor.dtype(), Lengths::from(tensor.shape()));
            let host = input.on_host.then(|| tensor.copied()).transpose()?;
            let device = input
                .on_device
                .then(|| draft.buffer(dtype, &shape))
                .transpose()?
                .map(|operand| operand.place);
            key.push((shape.clone(), host.clone()));
            inputs.push(device);
            *register = Some(Given { dtype, shape, device, host });
        }
        let mut spans = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let span =
                self.advance(index, &mut registers, &mut draft).map_err(|error| step.origin.blame(error))?;
            spans.extend(span.filter(|span| !span.commands.is_empty()));
        }
        let missing = || error!(Internal, "a GPU kernel left out a result");
        let outputs =
            self.outputs.iter().map(|output| registers[output.register].clone().ok_or_else(missing));
        let outputs: Vec<Given> = outputs.collect::<Result<_>>()?;
        let kept: Vec<_> = outputs.iter().filter_map(|output| output.device).collect();
        let schedule =
            draft.finish(&Vec::from_iter(inputs.iter().copied().flatten()), &kept, &self.gpu.0.pool)?;
        Ok(Specialized { key, schedule, inputs, outputs, spans })
    }

    /// Finds one node's results, and adds the commands that compute them.
    fn advance(
        &self,
        index: usize,
        registers: &mut [Option<Given>],
        draft: &mut Draft,
    ) -> Result<Option<Span>> {
        let step = &self.steps[index];
        let read = |source: &Source| match source {
            Source::Absent => Ok(None),
            Source::Constant(given) => Ok(Some(Given::clone(given))),
            Source::Register(register) => registers[*register]
                .clone()
                .map(Some)
                .ok_or_else(|| error!(Internal, "a GPU kernel left out a result")),
        };
        let inputs: Vec<_> = step.inputs.iter().map(read).collect::<Result<_>>()?;
        let mut destinations = self.destinations(step, &inputs)?;
        let (results, span) = match &step.work {
            Work::Shapes(kernel) => (self.on_host(&**kernel, &inputs, &mut destinations)?, None),
            Work::Device(candidates) => {
                let task = Task {
                    gpu: &self.gpu,
                    origin: &step.origin,
                    inputs: &inputs,
                    destinations: &destinations,
                };
                let is_empty =
                    |output: &Destination| output.shape.as_ref().is_some_and(|shape| shape.contains(&0));
                let way =
                    (!destinations.iter().all(is_empty)).then(|| task.choose(candidates)).transpose()?;
                let (first, mut call) = (draft.commands.len(), task.call(draft));
                match way {
                    Some(way) => way.emit(&mut call)?,
                    None => (0..destinations.len()).try_for_each(|output| call.output(output).map(drop))?,
                }
                let given = |result: crate::call::Operand| Given {
                    dtype: result.dtype,
                    shape: result.shape,
                    device: Some(result.place),
                    host: None,
                };
                let results: Vec<_> = call.results.into_iter().map(|result| result.map(given)).collect();
                let commands = first..draft.commands.len();
                let span = way.map(|way| Span {
                    step: index,
                    kernel: way.name(),
                    commands,
                    inputs,
                    outputs: results.clone(),
                });
                (results, span)
            }
        };
        step.outputs.iter().zip(results).for_each(|(&(register, _), result)| registers[register] = result);
        Ok(span)
    }

    /// Runs the operator's shape rule, which sees the elements of only those inputs that are on the host.
    fn destinations(&self, step: &Step, inputs: &[Option<Given>]) -> Result<Vec<Destination>> {
        let destination = |&(register, wanted): &(usize, bool)| Destination {
            dtype: self.facts[register].dtype(),
            wanted,
            ..Destination::default()
        };
        let mut destinations: Vec<_> = step.outputs.iter().map(destination).collect();
        let fact = |given: &Given| {
            given.host.clone().map_or_else(|| Fact::new(given.dtype, given.shape.iter().copied()), Fact::from)
        };
        let facts: Vec<_> = inputs.iter().map(|given| given.as_ref().map(fact)).collect();
        resolve_shapes(
            &step.op,
            Inputs(&vec![None; facts.len()]),
            |input| facts[input].as_ref(),
            &mut destinations,
        )?;
        Ok(destinations)
    }

    fn on_host(
        &self,
        kernel: &dyn Kernel,
        inputs: &[Option<Given>],
        destinations: &mut [Destination],
    ) -> Result<Vec<Option<Given>>> {
        // An input that is not on the host is one whose shape alone is read, so it needs no address.
        let value = |given: &Given| {
            given
                .host
                .clone()
                .map_or_else(|| self.gpu.tensor(given.dtype, &given.shape, 0, Arc::new(()), None), Ok)
                .map(Value::from)
        };
        let values: Vec<_> =
            inputs.iter().map(|given| given.as_ref().map(value).transpose()).collect::<Result<_>>()?;
        kernel.run(Inputs(&Vec::from_iter(values.iter().map(Option::as_ref))), &mut Outputs(destinations))?;
        let given = |value: &Value| {
            let tensor = value.as_tensor()?;
            Ok(Given {
                dtype: tensor.dtype(),
                shape: tensor.shape().into(),
                device: None,
                host: Some(tensor.clone()),
            })
        };
        destinations.iter().map(|destination| destination.value.as_ref().map(given).transpose()).collect()
    }
}
