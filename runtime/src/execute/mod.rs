//! Running a plan.

mod control;
mod offload;
mod rows;
mod shapes;
mod slots;
mod unshare;

use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use sardonyx_ir::backend::{Destination, Inputs, Outputs};
use sardonyx_ir::limits::Account;
use sardonyx_ir::{Dim, Error, ErrorKind, Op, Result, Symbol, Tensor, Value, bail, ensure};
use sardonyx_kernels_cpu::ThreadPool;
use smallvec::SmallVec;

use self::shapes::{Answer, ShapeCache};
use self::slots::Slots;
use crate::accelerator::Runner;
use crate::binding::Bindings;
use crate::options::log;
use crate::plan::{Operand, Plan, Step, Work};
use crate::profile::Profile;
use crate::program::Bounds;
use crate::session::lock;
use crate::{Options, RunOptions};

/// How many runs pass between two looks for buffers that are far larger than anything they have held since.
const RUNS_PER_REVIEW: usize = 64;

/// The inputs or outputs of a plan.
pub(crate) type Values = SmallVec<[Value; 4]>;

/// What all the steps of one run share.
pub(crate) struct Context<'a> {
    pub(crate) session: &'a Options,
    pub(crate) options: &'a RunOptions,
    pub(crate) bounds: &'a Bounds,
    /// The threads for steps that run at once.
    pub(crate) branches: Option<&'a ThreadPool>,
    pub(crate) account: Account,
    pub(crate) started: Instant,
    pub(crate) bindings: &'a Bindings<'a>,
    pub(crate) profile: Option<&'a Mutex<Profile>>,
    /// Whether the program's output at a position is not copied from the GPU.
    pub(crate) stays_on_device: &'a (dyn Fn(usize) -> bool + Sync),
}

impl Context<'_> {
    fn check_interruption(&self) -> Result<()> {
        if let Some(limit) = self.options.timeout {
            ensure!(self.started.elapsed() <= limit, TimedOut, "the run timed out after {limit:?}");
        }
        let cancelled = self.options.cancel.as_ref().is_some_and(|token| token.is_cancelled())
            || self.options.cancel_when.is_some_and(|is_cancelled| is_cancelled());
        ensure!(!cancelled, Cancelled, "the run was cancelled");
        Ok(())
    }

    #[cold]
    fn blame(&self, step: &Step, error: Error) -> Error {
        // A GPU's step has already named the node.
        let is_offloaded = matches!(step.work, Work::Offloaded(..));
        let is_about_sizes = error.kind() == ErrorKind::Operands && (error.node().is_none() || is_offloaded);
        let facts = step.inputs.iter().filter_map(|operand| operand.fact.as_ref()).filter(|_| is_about_sizes);
        self.bindings.explain(facts, if is_offloaded { error } else { step.origin.blame(error) })
    }
}

/// All that running a plan changes. One run at a time uses it, and the next finds its buffers and shapes ready.
pub(crate) struct Workspace {
    registers: Vec<Value>,
    slots: Slots,
    steps: Vec<StepState>,
    runs: usize,
}

struct StepState {
    shapes: ShapeCache,
    destinations: Vec<Destination>,
    regions: Vec<Workspace>,
    /// Made by a GPU's step when it first runs.
    runner: Option<Box<dyn Runner>>,
}

impl Workspace {
    pub(crate) fn new(plan: &Plan) -> Self {
        let state = |step: &Step| StepState {
            shapes: ShapeCache::default(),
            destinations: (step.outputs.iter())
                .map(|target| Destination {
                    dtype: target.fact.dtype(),
                    wanted: target.wanted,
                    ..Default::default()
                })
                .collect(),
            regions: step.regions().iter().map(Self::new).collect(),
            runner: None,
        };
        Self {
            registers: vec![Value::None; plan.registers],
            slots: Slots::new(plan),
            steps: plan.steps.iter().map(state).collect(),
            runs: 0,
        }
    }

    /// The size of the buffers.
    pub(crate) fn bytes(&self) -> usize {
        self.slots.bytes() + self.steps.iter().flat_map(|step| &step.regions).map(Self::bytes).sum::<usize>()
    }

    /// The size of the buffers on a GPU.
    pub(crate) fn device_bytes(&self) -> usize {
        let own = self.steps.iter().filter_map(|step| Some(step.runner.as_ref()?.bytes()));
        own.chain(self.steps.iter().flat_map(|step| &step.regions).map(Self::device_bytes)).sum()
    }

    /// Allocates the buffers that a run needs when the symbols have these lengths.
    pub(crate) fn reserve(&mut self, plan: &Plan, length_of: &dyn Fn(&Symbol) -> Option<Dim>) -> Result<()> {
        self.slots.reserve(plan, length_of)
    }

    /// Whether it has [reserved](Self::reserve) buffers.
    pub(crate) fn has_reserved(&self) -> bool {
        self.slots.has_reserved()
    }

    /// Counts a run of the whole program, and returns the bytes that this freed.
    pub(crate) fn end_run(&mut self) -> usize {
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_PER_REVIEW) { self.review() } else { 0 }
    }

    /// Frees the buffers that are far too large, also in regions that no longer run, and returns their size.
    pub(crate) fn review(&mut self) -> usize {
        let regions = self.steps.iter_mut().flat_map(|step| &mut step.regions);
        regions.map(Self::review).sum::<usize>() + self.slots.review()
    }

    /// Frees all the buffers, and returns their size.
    pub(crate) fn free(self) -> usize {
        self.steps.into_iter().flat_map(|step| step.regions).map(Self::free).sum::<usize>()
            + self.slots.free()
    }

    /// Has an output written to a caller's buffer, if a kernel writes it and it fits.
    pub(crate) fn offer(&mut self, plan: &Plan, output: usize, buffer: Tensor) {
        if let Some(slot) = plan.slot_of(output) {
            self.slots.put(slot, buffer);
        }
    }

    /// Lets go of the buffers for which `unwanted` holds.
    pub(crate) fn release(&mut self, unwanted: fn(&Tensor) -> bool) {
        self.slots.release(unwanted);
        self.steps.iter_mut().flat_map(|step| &mut step.regions).for_each(|region| region.release(unwanted));
    }

    /// Runs the plan that this workspace was made for, or only the `needed` steps, in which case the outputs of the
    /// others are [`Value::None`]. After a failure the workspace may still hold inputs, and must be dropped.
    pub(crate) fn run(
        &mut self,
        plan: &Plan,
        inputs: impl IntoIterator<Item = Value>,
        needed: Option<&[bool]>,
        context: &Context<'_>,
    ) -> Result<Values> {
        context.check_interruption()?;
        for (input, value) in plan.inputs.iter().zip(inputs) {
            if let Some(register) = input.register() {
                self.registers[register] = value;
            }
        }
        match &plan.waves {
            Some(waves) => {
                waves.iter().try_for_each(|wave| self.run_wave(plan, wave.clone(), needed, context))?
            }
            None => (0..plan.steps.len())
                .try_for_each(|index| self.run_wave(plan, index..index + 1, needed, context))?,
        }
        let outputs = (0..plan.outputs.len()).map(|index| self.output(plan, index)).collect();
        plan.outputs
            .iter()
            .filter_map(Operand::register)
            .for_each(|register| self.registers[register] = Value::None);
        Ok(outputs)
    }

    /// A sequence is moved if it can be, since a copy at each trip would make a loop quadratic.
    fn output(&mut self, plan: &Plan, index: usize) -> Value {
        let is_last = |at| plan.outputs[index + 1..].iter().all(|later| later.register() != Some(at));
        match plan.outputs[index].register() {
            Some(at) if matches!(self.registers[at], Value::Sequence(_)) && is_last(at) => {
                std::mem::take(&mut self.registers[at])
            }
            _ => plan.outputs[index].read(&self.registers).cloned().unwrap_or_default(),
        }
    }

    /// Runs steps that do not depend on each other.
    fn run_wave(
        &mut self,
        plan: &Plan,
        wave: Range<usize>,
        needed: Option<&[bool]>,
        context: &Context<'_>,
    ) -> Result<()> {
        context.check_interruption()?;
        let (earlier, states) = self.steps[..wave.end].split_at_mut(wave.start);
        let steps = &plan.steps[wave.clone()];
        for (step, state) in steps.iter().zip(&mut *states) {
            for (target, destination) in step.outputs.iter().zip(&mut state.destinations) {
                destination.spare = target.slot.and_then(|slot| self.slots.take(slot));
            }
            if let Some(register) = sequence_to_edit(step, steps) {
                state.destinations[0].value = Some(std::mem::take(&mut self.registers[register]));
            }
        }
        let twin_of = |step: &Step| {
            let twin = earlier.get(step.twin?)?;
            Some((&twin.shapes, &twin.destinations[..]))
        };
        let compute = |index: usize, state: &mut StepState, twin: Option<Answer<'_>>| {
            if needed.is_some_and(|needed| !needed[wave.start + index]) {
                return Ok(());
            }
            let step = &steps[index];
            state.compute(step, twin, &self.registers, context).map_err(|error| context.blame(step, error))
        };
        let mut work = states.iter_mut().zip(steps.iter().map(twin_of)).enumerate();
        if let (Some(pool), [_, _, ..]) = (context.branches, steps) {
            let mut tasks: Vec<_> = work.map(|(_, work)| (work, Ok(()))).collect();
            pool.for_each_chunk(&mut tasks, 1, |index, task| {
                let ((state, twin), outcome) = &mut task[0];
                *outcome = context.account.open(|| compute(index, state, *twin));
            });
            tasks.into_iter().try_for_each(|(_, outcome)| outcome)?;
        } else {
            work.try_for_each(|(index, (state, twin))| compute(index, state, twin))?;
        }
        for (step, state) in steps.iter().zip(states) {
            state.commit(step, &mut self.registers, &mut self.slots);
        }
        Ok(())
    }
}

/// The register of the sequence that a step of a wave edits, if no other step reads it then or later.
fn sequence_to_edit(step: &Step, wave: &[Step]) -> Option<usize> {
    if !matches!((&step.op, &step.work), (Op::SequenceInsert(_) | Op::SequenceErase(_), Work::Kernel(_))) {
        return None;
    }
    let register = step.inputs[0].register().filter(|register| step.last_reads.contains(register))?;
    let reads = wave.iter().flat_map(|step| &step.inputs).filter(|input| input.register() == Some(register));
    (reads.count() == 1).then_some(register)
}

impl StepState {
    fn compute(
        &mut self,
        step: &Step,
        twin: Option<Answer<'_>>,
        registers: &[Value],
        context: &Context<'_>,
    ) -> Result<()> {
        let inputs: SmallVec<[_; 8]> = step.inputs.iter().map(|input| input.read(registers)).collect();
        log!(context.session, TRACE, node = &*step.origin.name, "running {}", step.op.kind());
        match &step.work {
            Work::Kernel(kernel) => {
                let timer = context.profile.map(|profile| (profile, Instant::now()));
                self.shapes.refresh(step, twin, Inputs(&inputs), &mut self.destinations)?;
                kernel.run(Inputs(&inputs), &mut Outputs(&mut self.destinations))?;
                if let Some((profile, start)) = timer {
                    let (start, duration) = (start - context.started, start.elapsed());
                    lock(profile).record(step, &**kernel, &inputs, &self.destinations, start, duration);
                }
            }
            Work::Control(plans) => {
                let results = control::run(step, plans, &mut self.regions, &inputs, context)?;
                self.destinations.iter_mut().zip(results).for_each(|(to, value)| to.value = Some(value));
            }
            Work::Offloaded(segment, wanted) => {
                let runner = self.runner.get_or_insert_with(|| segment.new_runner());
                let results = offload::run(&mut **runner, wanted, &inputs, context)?;
                self.destinations
                    .iter_mut()
                    .zip(results)
                    .for_each(|(to, tensor)| to.value = Some(tensor.into()));
            }
        }
        if self.destinations.iter().any(|destination| destination.wanted && destination.value.is_none()) {
            bail!(Internal, "the kernel left out a result");
        }
        Ok(())
    }

    /// Moves the results to their registers, and keeps for each slot the buffer that its result ended up in.
    fn commit(&mut self, step: &Step, registers: &mut [Value], slots: &mut Slots) {
        for (target, destination) in step.outputs.iter().zip(&mut self.destinations) {
            let value = destination.value.take().unwrap_or_default();
            let written = || match &value {
                Value::Tensor(tensor) if tensor.is_exclusive() => Some(tensor.clone()),
                _ => None,
            };
            if let Some(slot) = target.slot
                && let Some(tensor) = destination.spare.take().or_else(written)
            {
                slots.put(slot, tensor);
            }
            registers[target.register] = value;
        }
        step.last_reads.iter().for_each(|&register| registers[register] = Value::None);
    }
}
