//! The plans of one graph.
//!
//! The usual plan assumes that inputs with a default are left out, and that dimensions of one name are equal. A run
//! that breaks an assumption gets a plan without it, compiled when it is first needed.

use std::sync::{Arc, Mutex};

use sardonyx_ir::Graph;

use super::engine::Engine;
use super::executable::Executable;
use super::lock;
use crate::options::log;
use crate::{Dim, Result, Tensor};

/// Only the most recently used unusual plans are kept.
const MOST_UNUSUAL_PLANS: usize = 4;

/// The assumptions that a run breaks.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Exceptions {
    /// The names of the inputs that have a default and are given.
    pub(super) overridden: Vec<String>,
    pub(super) names_disagree: bool,
}

impl Exceptions {
    /// Optimizes a graph under the assumptions that remain.
    fn optimize(&self, mut graph: Graph, engine: &Engine) -> Result<Graph> {
        let declared_inputs = graph.inputs().len();
        graph.freeze_inputs(|input| input.default.clone().filter(|_| !self.overridden.contains(&input.name)));
        if self.names_disagree {
            forget_dimension_names(&mut graph);
        }
        if self.names_disagree || graph.inputs().len() < declared_inputs {
            engine.limits.apply(|| graph.infer_all())?;
        }
        engine.optimize(&mut graph).map(|()| graph)
    }

    fn compile(&self, graph: Graph, engine: &Engine) -> Result<Executable> {
        Ok(Executable::build(self.optimize(graph, engine)?, engine, None)?.0)
    }
}

/// The optimized graph of the usual plan.
pub(super) fn usual_graph(graph: Graph, engine: &Engine) -> Result<Graph> {
    Exceptions::default().optimize(graph, engine)
}

/// Gives the graph as it was loaded. Its weights stay in the model's file.
type Source = Box<dyn Fn() -> Result<Graph> + Send + Sync>;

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
    let mut names: Vec<_> = facts().filter_map(|fact| fact.dims()).flatten().filter_map(Dim::name).collect();
    names.sort_unstable();
    names.windows(2).any(|pair| pair[0] == pair[1])
        || facts().any(|fact| fact.dtype().is_none())
        || graph.inputs().iter().any(|input| input.default.is_some())
}

/// The usual plan, and the means to make the others.
pub(super) struct Variants {
    pub(super) usual: Arc<Executable>,
    /// Least recently used first.
    unusual: Mutex<Vec<(Exceptions, Arc<Executable>)>>,
    /// Held while a plan is compiled, so that each is compiled once and the known ones stay at hand.
    compiling: Mutex<()>,
    /// Absent if it cannot be needed.
    source: Option<Source>,
}

impl Variants {
    pub(super) fn compile(graph: Graph, engine: &Engine) -> Result<Self> {
        let source = admits_exceptions(&graph).then(|| detached(&graph));
        let source = source.map(|graph| Box::new(move || Ok(detached(&graph))) as Source);
        Ok(Self::new(Exceptions::default().compile(graph, engine)?, source))
    }

    pub(super) fn new(usual: Executable, source: Option<Source>) -> Self {
        Self { usual: Arc::new(usual), unusual: Mutex::default(), compiling: Mutex::default(), source }
    }

    /// The plan that allows these exceptions.
    pub(super) fn allowing(&self, exceptions: Exceptions, engine: &Engine) -> Result<Arc<Executable>> {
        let Some(source) = self.source.as_ref().filter(|_| exceptions != Exceptions::default()) else {
            return Ok(self.usual.clone());
        };
        if let Some(known) = self.known(&exceptions) {
            return Ok(known);
        }
        let _turn = lock(&self.compiling);
        if let Some(known) = self.known(&exceptions) {
            return Ok(known);
        }
        log!(engine.options, WARN, ?exceptions, "these inputs need another plan, which is being compiled");
        let executable = Arc::new(exceptions.compile(engine.limits.apply(source)?, engine)?);
        let mut unusual = lock(&self.unusual);
        if unusual.len() == MOST_UNUSUAL_PLANS {
            unusual.remove(0);
        }
        unusual.push((exceptions, executable.clone()));
        Ok(executable)
    }

    /// The plan for these exceptions, if there is one, which is then the most recently used.
    fn known(&self, exceptions: &Exceptions) -> Option<Arc<Executable>> {
        let mut unusual = lock(&self.unusual);
        let position = unusual.iter().position(|(known, _)| known == exceptions)?;
        unusual[position..].rotate_left(1);
        Some(unusual.last()?.1.clone())
    }

    pub(super) fn all(&self) -> Vec<Arc<Executable>> {
        lock(&self.unusual).iter().map(|(_, executable)| executable).chain([&self.usual]).cloned().collect()
    }
}

fn detached(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    graph.map_constants(&mut Tensor::detached);
    graph
}
