//! A compiled graph: kernels in order, with the registers and memory that each uses.

mod build;
mod memory;
mod print;
mod twins;

use std::ops::Range;

use sardonyx_ir::backend::Kernel;
use sardonyx_ir::{Fact, Op, Origin, Tensor, Value};

pub(crate) use self::build::Backends;
use crate::accelerator::Segment;

/// The steps that compute one graph. A plan holds for every shape of its inputs, and never changes.
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// Each is in a register, or nowhere if nothing reads it.
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
    /// The runs of steps that are independent of each other, if such steps are to run at once.
    pub(crate) waves: Option<Vec<Range<usize>>>,
    pub(crate) registers: usize,
    pub(crate) slots: usize,
}

/// One node, or a GPU's run of nodes, for which the operator and the origin are those of the last.
pub(crate) struct Step {
    pub(crate) op: Op,
    pub(crate) origin: Origin,
    pub(crate) work: Work,
    /// The operands, then the captures.
    pub(crate) inputs: Vec<Operand>,
    pub(crate) captures: usize,
    pub(crate) outputs: Vec<Target>,
    /// The registers that no later step reads.
    pub(crate) last_reads: Vec<usize>,
    /// An earlier step with an equal operator, on operands of the same types and symbolic shapes.
    pub(crate) twin: Option<usize>,
}

/// What computes a step.
pub(crate) enum Work {
    Kernel(Box<dyn Kernel>),
    /// The runtime itself, which runs these regions as the operator directs.
    Control(Vec<Plan>),
    /// A GPU, with where each result is wanted.
    Offloaded(Box<dyn Segment>, Vec<Wanted>),
}

/// Where a GPU's result goes next.
pub(crate) enum Wanted {
    OnHost,
    OnDevice,
    /// It is the program's output at this position, so each run says.
    ByCaller(usize),
}

/// A value that a step reads or a plan returns.
pub(crate) struct Operand {
    pub(crate) source: Source,
    /// What the compiler knew, unless the operand is left out.
    pub(crate) fact: Option<Fact>,
}

/// Where an operand is.
pub(crate) enum Source {
    /// It is left out, or the kernel has absorbed it.
    Nowhere,
    Constant(Value),
    Register(usize),
}

/// Where a step's result goes.
pub(crate) struct Target {
    pub(crate) register: usize,
    /// The buffer that it is written to, unless it is a view or a container.
    pub(crate) slot: Option<usize>,
    pub(crate) fact: Fact,
    pub(crate) wanted: bool,
}

impl Operand {
    pub(crate) fn read<'a>(&'a self, registers: &'a [Value]) -> Option<&'a Value> {
        match &self.source {
            Source::Nowhere => None,
            Source::Constant(value) => Some(value),
            Source::Register(register) => Some(&registers[*register]),
        }
    }

    pub(crate) fn register(&self) -> Option<usize> {
        if let Source::Register(register) = self.source { Some(register) } else { None }
    }
}

impl Step {
    pub(crate) fn regions(&self) -> &[Plan] {
        if let Work::Control(regions) = &self.work { regions } else { &[] }
    }

    /// The register that the results are views of, if they are.
    fn viewed(&self) -> Option<usize> {
        let Work::Kernel(kernel) = &self.work else { return None };
        self.inputs.get(kernel.view_of()?)?.register()
    }
}

impl Plan {
    /// By step, whether the outputs at these positions depend on it.
    pub(crate) fn needed_by(&self, outputs: &[usize]) -> Vec<bool> {
        let mut is_read = vec![false; self.registers];
        outputs
            .iter()
            .filter_map(|&output| self.outputs[output].register())
            .for_each(|at| is_read[at] = true);
        let mut needed = vec![false; self.steps.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            needed[index] = step.outputs.iter().any(|target| is_read[target.register]);
            step.inputs.iter().filter_map(Operand::register).for_each(|at| is_read[at] |= needed[index]);
        }
        needed
    }

    /// The slot that an output, or what it is a view of, is written to.
    pub(crate) fn slot_of(&self, output: usize) -> Option<usize> {
        let mut register = self.outputs[output].register()?;
        for step in self.steps.iter().rev() {
            if let Some(target) = step.outputs.iter().find(|target| target.register == register) {
                let Some(viewed) = step.viewed() else { return target.slot };
                register = viewed;
            }
        }
        None
    }

    /// The constants that are read when the plan runs, and so not those that kernels have absorbed.
    pub(crate) fn constants(&self) -> Vec<&Tensor> {
        let operands = self.steps.iter().flat_map(|step| &step.inputs).chain(&self.outputs);
        let own = operands.filter_map(|operand| match &operand.source {
            Source::Constant(value) => value.as_tensor().ok(),
            _ => None,
        });
        own.chain(self.steps.iter().flat_map(Step::regions).flat_map(Self::constants)).collect()
    }

    /// The steps, in regions too, that a kernel of the CPU computes.
    pub(crate) fn cpu_steps(&self) -> Vec<&Step> {
        let own = self.steps.iter().filter(|step| matches!(step.work, Work::Kernel(_)));
        own.chain(self.steps.iter().flat_map(Step::regions).flat_map(Self::cpu_steps)).collect()
    }
}
