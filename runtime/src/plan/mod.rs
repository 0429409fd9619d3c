//! A compiled graph: kernels in order, with the registers and memory that each uses.

mod build;
mod memory;
mod print;

use sardonyx_ir::backend::Kernel;
use sardonyx_ir::{DType, Fact, Op, Origin, Value};

/// The steps that compute one graph. A plan holds for every shape of its inputs, and never changes.
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// Each is in a register, or nowhere if nothing reads it.
    pub(crate) inputs: Vec<Operand>,
    pub(crate) outputs: Vec<Operand>,
    pub(crate) registers: usize,
    pub(crate) slots: usize,
}

/// One node.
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
}

/// What computes a step.
pub(crate) enum Work {
    Kernel(Box<dyn Kernel>),
    /// The runtime itself, which runs these regions as the operator directs.
    Control(Vec<Plan>),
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
    pub(crate) dtype: Option<DType>,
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

impl Plan {
    /// The bytes of the weights that the kernels have packed.
    pub(crate) fn packed_bytes(&self) -> usize {
        let of_step = |step: &Step| match &step.work {
            Work::Kernel(kernel) => kernel.weight_bytes(),
            Work::Control(regions) => regions.iter().map(Self::packed_bytes).sum(),
        };
        self.steps.iter().map(of_step).sum()
    }
}
