//! Running a plan.

mod control;
mod rows;
mod shapes;

use std::time::Instant;

use sardonyx_ir::backend::{Destination, Inputs, Kernel, Outputs};
use sardonyx_ir::{Error, ErrorKind, Result, Tensor, Value, bail, ensure};
use smallvec::SmallVec;

use self::shapes::ShapeCache;
use crate::RunOptions;
use crate::binding::Bindings;
use crate::plan::{Operand, Plan, Step, Work};
use crate::profile::Profile;

/// The inputs or outputs of a plan.
pub(crate) type Values = SmallVec<[Value; 4]>;

/// What all the steps of one run share.
pub(crate) struct Context<'a> {
    pub(crate) options: &'a RunOptions,
    pub(crate) started: Instant,
    pub(crate) bindings: &'a Bindings<'a>,
    pub(crate) profile: Option<Profile>,
}

impl Context<'_> {
    fn check_interruption(&self) -> Result<()> {
        if let Some(limit) = self.options.timeout {
            ensure!(self.started.elapsed() <= limit, TimedOut, "the run timed out after {limit:?}");
        }
        let cancelled = self.options.cancel.as_ref().is_some_and(|token| token.is_cancelled());
        ensure!(!cancelled, Cancelled, "the run was cancelled");
        Ok(())
    }

    #[cold]
    fn blame(&self, step: &Step, error: Error) -> Error {
        let is_about_sizes = error.kind() == ErrorKind::Operands && error.node().is_none();
        let facts = step.inputs.iter().filter_map(|operand| operand.fact.as_ref()).filter(|_| is_about_sizes);
        self.bindings.explain(facts, step.origin.blame(error))
    }
}

/// All that running a plan changes. One run at a time uses it, and the next finds its buffers and shapes ready.
pub(crate) struct Workspace {
    registers: Vec<Value>,
    slots: Vec<Slot>,
    steps: Vec<StepState>,
}

/// The tensors whose buffers a slot last gave out. It has a second only while a caller holds the first, as when an
/// output is the next run's input.
#[derive(Default)]
struct Slot([Option<Tensor>; 2]);

impl Slot {
    fn take(&mut self) -> Option<Tensor> {
        self.0.iter_mut().find_map(|spare| spare.take_if(|tensor| tensor.is_exclusive()))
    }

    fn put(&mut self, tensor: Tensor) {
        if self.0[0].is_some() {
            self.0.swap(0, 1);
        }
        self.0[0] = Some(tensor);
    }
}

struct StepState {
    shapes: ShapeCache,
    destinations: Vec<Destination>,
    regions: Vec<Workspace>,
}

impl Workspace {
    pub(crate) fn new(plan: &Plan) -> Self {
        let state = |step: &Step| StepState {
            shapes: ShapeCache::default(),
            destinations: (step.outputs.iter())
                .map(|target| Destination {
                    dtype: target.dtype,
                    wanted: target.wanted,
                    ..Default::default()
                })
                .collect(),
            regions: match &step.work {
                Work::Kernel(_) => Vec::new(),
                Work::Control(regions) => regions.iter().map(Self::new).collect(),
            },
        };
        Self {
            registers: vec![Value::None; plan.registers],
            slots: (0..plan.slots).map(|_| Slot::default()).collect(),
            steps: plan.steps.iter().map(state).collect(),
        }
    }

    /// The size of the buffers.
    pub(crate) fn bytes(&self) -> usize {
        let own = self.slots.iter().flat_map(|slot| &slot.0).flatten().map(Tensor::capacity_bytes);
        own.chain(self.steps.iter().flat_map(|step| &step.regions).map(Self::bytes)).sum()
    }

    /// Runs the plan that this workspace was made for. After a failure it may still hold inputs, and must be dropped.
    pub(crate) fn run(
        &mut self,
        plan: &Plan,
        inputs: impl IntoIterator<Item = Value>,
        context: &mut Context<'_>,
    ) -> Result<Values> {
        context.check_interruption()?;
        for (input, value) in plan.inputs.iter().zip(inputs) {
            if let Some(register) = input.register() {
                self.registers[register] = value;
            }
        }
        for (index, step) in plan.steps.iter().enumerate() {
            context.check_interruption()?;
            self.step(index, step, context).map_err(|error| context.blame(step, error))?;
        }
        let outputs =
            plan.outputs.iter().map(|output| output.read(&self.registers).cloned().unwrap_or_default());
        let outputs = outputs.collect();
        plan.outputs
            .iter()
            .filter_map(Operand::register)
            .for_each(|register| self.registers[register] = Value::None);
        Ok(outputs)
    }

    fn step(&mut self, index: usize, step: &Step, context: &mut Context<'_>) -> Result<()> {
        let state = &mut self.steps[index];
        let inputs: SmallVec<[_; 8]> = step.inputs.iter().map(|input| input.read(&self.registers)).collect();
        match &step.work {
            Work::Kernel(kernel) => {
                let start = context.profile.is_some().then(Instant::now);
                launch(&**kernel, step, Inputs(&inputs), state, &mut self.slots)?;
                if let (Some(profile), Some(start)) = (&mut context.profile, start) {
                    let (start, duration) = (start - context.started, start.elapsed());
                    profile.record(step, &**kernel, &inputs, &state.destinations, start, duration);
                }
            }
            Work::Control(plans) => {
                let results = control::run(step, plans, &mut state.regions, &inputs, context)?;
                state.destinations.iter_mut().zip(results).for_each(|(to, value)| to.value = Some(value));
            }
        }
        drop(inputs);
        for (target, destination) in step.outputs.iter().zip(&mut state.destinations) {
            match destination.value.take() {
                Some(value) => self.registers[target.register] = value,
                None if target.wanted => bail!(Internal, "the kernel left out a result"),
                None => {}
            }
        }
        step.last_reads.iter().for_each(|&register| self.registers[register] = Value::None);
        Ok(())
    }
}

/// Runs a kernel with its slots' buffers, and keeps for each slot the buffer that the result ended up in.
fn launch(
    kernel: &dyn Kernel,
    step: &Step,
    inputs: Inputs<'_>,
    state: &mut StepState,
    slots: &mut [Slot],
) -> Result<()> {
    state.shapes.refresh(step, inputs, &mut state.destinations)?;
    for (target, destination) in step.outputs.iter().zip(&mut state.destinations) {
        destination.spare = target.slot.and_then(|slot| slots[slot].take());
    }
    kernel.run(inputs, &mut Outputs(&mut state.destinations))?;
    for (target, destination) in step.outputs.iter().zip(&mut state.destinations) {
        let Some(slot) = target.slot else { continue };
        let written = || match &destination.value {
            Some(Value::Tensor(tensor)) if tensor.is_exclusive() => Some(tensor.clone()),
            _ => None,
        };
        if let Some(tensor) = destination.spare.take().or_else(written) {
            slots[slot].put(tensor);
        }
    }
    Ok(())
}
