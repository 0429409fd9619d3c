//! The plans of one graph.
//!
//! The usual plan assumes that inputs with a default are left out, and that dimensions of one name are equal. A run
//! that breaks an assumption gets a plan without it, compiled when it is first needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sardonyx_ir::Graph;
use sardonyx_kernels_cpu::CpuBackend;

use crate::binding::name_of;
use crate::execute::{Context, Values, Workspace};
use crate::plan::Plan;
use crate::{Dim, Options, Result, Tensor, Value, optimizer};

/// Each plan packs its own weights, so only the most recently used unusual ones are kept.
const MOST_UNUSUAL_PLANS: usize = 4;

/// The assumptions that a run breaks.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Exceptions {
    /// The names of the inputs that have a default and are given.
    pub(crate) overridden: Vec<String>,
    pub(crate) names_disagree: bool,
}

/// A plan, with the workspaces of the runs that have ended.
pub(crate) struct Executable {
    pub(crate) plan: Plan,
    idle: Mutex<Vec<Workspace>>,
}

/// A panic elsewhere cannot leave these lists half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Executable {
    fn compile(
        mut graph: Graph,
        exceptions: &Exceptions,
        backend: &CpuBackend,
        options: &Options,
    ) -> Result<Arc<Self>> {
        let declared_inputs = graph.inputs().len();
        graph.freeze_inputs(|input| {
            input.default.clone().filter(|_| !exceptions.overridden.contains(&input.name))
        });
        if exceptions.names_disagree {
            forget_dimension_names(&mut graph);
        }
        if exceptions.names_disagree || graph.inputs().len() < declared_inputs {
            graph.infer_all()?;
        }
        let mut passes = optimizer::Options::default();
        passes.level = options.level;
        optimizer::compile(&mut graph, &passes, backend, backend)?;
        Ok(Arc::new(Self { plan: Plan::build(graph, backend)?, idle: Mutex::default() }))
    }

    pub(crate) fn run(
        &self,
        inputs: impl IntoIterator<Item = Value>,
        context: &mut Context<'_>,
    ) -> Result<Values> {
        let idle = lock(&self.idle).pop();
        let mut workspace = idle.unwrap_or_else(|| Workspace::new(&self.plan));
        let outputs = workspace.run(&self.plan, inputs, context)?;
        lock(&self.idle).push(workspace);
        Ok(outputs)
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(Workspace::bytes).sum()
    }

    pub(crate) fn release_buffers(&self) {
        lock(&self.idle).clear();
    }
}

fn forget_dimension_names(graph: &mut Graph) {
    for index in 0..graph.inputs().len() {
        let mut fact = graph.fact(graph.inputs()[index].value).clone();
        fact.shape
            .iter_mut()
            .flatten()
            .filter(|dim| dim.as_i64().is_none())
            .for_each(|dim| *dim = Dim::UNKNOWN);
        graph.set_input_fact(index, &fact);
    }
}

/// Whether some run could break an assumption of the usual plan.
fn admits_exceptions(graph: &Graph) -> bool {
    let facts = || graph.inputs().iter().map(|input| graph.fact(input.value));
    let mut names: Vec<_> = facts().filter_map(|fact| fact.dims()).flatten().filter_map(name_of).collect();
    names.sort_unstable();
    names.windows(2).any(|pair| pair[0] == pair[1])
        || facts().any(|fact| fact.dtype().is_none())
        || graph.inputs().iter().any(|input| input.default.is_some())
}

/// The usual plan, and the means to make the others.
pub(crate) struct Variants {
    pub(crate) usual: Arc<Executable>,
    /// Least recently used first.
    unusual: Mutex<Vec<(Exceptions, Arc<Executable>)>>,
    /// The graph as it was loaded, if it can be needed again. Its weights stay in the model's file.
    source: Option<Graph>,
    pub(crate) backend: CpuBackend,
    options: Options,
}

impl Variants {
    pub(crate) fn compile(graph: Graph, options: &Options) -> Result<Self> {
        let backend = CpuBackend::new(options.threads)?;
        let source = admits_exceptions(&graph).then(|| detached(&graph));
        let usual = Executable::compile(graph, &Exceptions::default(), &backend, options)?;
        Ok(Self { usual, unusual: Mutex::default(), source, backend, options: options.clone() })
    }

    /// The plan that allows these exceptions.
    pub(crate) fn allowing(&self, exceptions: Exceptions) -> Result<Arc<Executable>> {
        let Some(source) = self.source.as_ref().filter(|_| exceptions != Exceptions::default()) else {
            return Ok(self.usual.clone());
        };
        let mut unusual = lock(&self.unusual);
        let executable = match unusual.iter().position(|(known, _)| *known == exceptions) {
            Some(position) => unusual.remove(position).1,
            None => Executable::compile(detached(source), &exceptions, &self.backend, &self.options)?,
        };
        if unusual.len() == MOST_UNUSUAL_PLANS {
            unusual.remove(0);
        }
        unusual.push((exceptions, executable.clone()));
        Ok(executable)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Executable>> {
        lock(&self.unusual).iter().map(|(_, executable)| executable).chain([&self.usual]).cloned().collect()
    }
}

fn detached(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    graph.map_constants(&mut Tensor::detached);
    graph
}
