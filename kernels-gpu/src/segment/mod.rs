//! A run of nodes that the device computes without the host looking at any result.

mod compile;
mod specialize;
mod timing;
mod transfer;
mod workspace;

use std::fmt;
use std::sync::Arc;

use sardonyx_ir::backend::Kernel;
use sardonyx_ir::{Fact, Op, Origin, ValueId};

pub use self::timing::Timing;
pub use self::workspace::{Delivery, Request, Workspace};
use crate::Gpu;
use crate::call::Given;
use crate::resources::Allocation;
use crate::tuner::Candidates;

/// Compiled nodes with their weights on the device. It holds for every shape of its inputs, and never changes.
pub struct Segment {
    gpu: Gpu,
    /// They have the first registers.
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    steps: Vec<Step>,
    /// By register.
    facts: Vec<Fact>,
    _weights: Vec<Arc<Allocation>>,
}

struct Input {
    value: ValueId,
    /// Whether a kernel reads its elements.
    on_device: bool,
    /// Whether its elements decide the schedule.
    on_host: bool,
}

struct Output {
    value: ValueId,
    register: usize,
    /// Whether a later node needs its elements on the host.
    on_host: bool,
}

struct Step {
    op: Op,
    origin: Origin,
    work: Work,
    inputs: Vec<Source>,
    /// Each register, and whether anything reads it.
    outputs: Vec<(usize, bool)>,
}

enum Work {
    Device(Candidates),
    Shapes(Box<dyn Kernel>),
}

enum Source {
    Absent,
    Register(usize),
    Constant(Box<Given>),
}

impl Segment {
    /// The values of the graph that a run takes.
    pub fn inputs(&self) -> impl Iterator<Item = ValueId> {
        self.inputs.iter().map(|input| input.value)
    }

    /// The values of the graph that a run gives, each with whether a later node needs it on the host.
    pub fn outputs(&self) -> impl Iterator<Item = (ValueId, bool)> {
        self.outputs.iter().map(|output| (output.value, output.on_host))
    }

    /// The back end that it was compiled for.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }
}

/// A line for each node, with its candidates. A width indents the lines.
impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = f.width().unwrap_or(0);
        for step in &self.steps {
            let operand = |source: &Source| match source {
                Source::Absent => "_".to_owned(),
                Source::Register(register) => format!("@{register}: {}", self.facts[*register]),
                Source::Constant(given) => format!("{}{:?}", given.dtype, given.shape),
            };
            let inputs: Vec<_> = step.inputs.iter().map(operand).collect();
            let outputs: Vec<_> = step.outputs.iter().map(|(register, _)| format!("@{register}")).collect();
            let how = match &step.work {
                Work::Device(candidates) => {
                    Vec::from_iter(candidates.ways.iter().map(|way| way.name())).join(" or ")
                }
                Work::Shapes(_) => "the host, once for each shape".to_owned(),
            };
            writeln!(
                f,
                "{:indent$}{} = {}({}) by {how}",
                "",
                outputs.join(", "),
                step.op.kind(),
                inputs.join(", ")
            )?;
        }
        Ok(())
    }
}
