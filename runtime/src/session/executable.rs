//! A plan together with the workspaces that run it.

use std::sync::Mutex;
use std::time::Instant;

use sardonyx_ir::{Graph, Symbol, ensure, error};
use sardonyx_kernels_cpu::{CpuBackend, Record, Store, ThreadPool};

use super::lock;
use crate::execute::{Context, Values, Workspace};
use crate::options::log;
use crate::plan::Plan;
use crate::program::Limits;
use crate::{Device, Dim, Options, Result, Tensor, Value, optimizer};

/// What all the plans of a session are compiled with and run on.
pub(super) struct Engine {
    pub(super) options: Options,
    pub(super) device: Device,
    pub(super) cpu: CpuBackend,
    /// The packed weights of all the plans.
    pub(super) store: Store,
    /// The threads for steps that run at once.
    pub(super) branches: Option<ThreadPool>,
}

impl Engine {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let has_effect = options.parallel || options.inter_op_threads.is_none_or(|threads| threads == 1);
        ensure!(has_effect, Options, "several inter-operator threads need parallel execution");
        let threads = options.inter_op_threads.unwrap_or_else(ThreadPool::default_threads);
        let branches = options.parallel.then(|| ThreadPool::new(threads)).transpose();
        Ok(Self {
            device: options.target.probe()?,
            cpu: CpuBackend::new(options.threads)?,
            store: Store::default(),
            branches: branches
                .map_err(|cause| error!(Options, "cannot start the inter-operator threads: {cause}"))?,
            options: options.clone(),
        })
    }

    /// All that decides the optimized graph, and what is packed in which order.
    pub(super) fn fingerprint(&self) -> String {
        let (version, build) = (env!("CARGO_PKG_VERSION"), env!("SARDONYX_BUILD"));
        let (target, cpu, level) = (self.device.target, self.cpu.fingerprint(), self.options.level);
        let order = if self.options.parallel { "parallel" } else { "sequential" };
        format!("sardonyx {version} ({build}) on {target} ({cpu}), level {level}, {order}")
    }

    pub(super) fn optimize(&self, graph: &mut Graph) -> Result<()> {
        self.optimize_until(graph, None).map(drop)
    }

    pub(super) fn optimize_until(
        &self,
        graph: &mut Graph,
        steps: Option<usize>,
    ) -> Result<optimizer::Report> {
        let mut passes = optimizer::Options::default();
        passes.step_limit = steps;
        passes.level = self.options.level;
        optimizer::compile(graph, &passes, &self.cpu, &self.cpu)
    }
}

pub(super) struct Executable {
    pub(super) plan: Plan,
    /// The workspaces of the runs that have ended.
    idle: Mutex<Vec<Workspace>>,
}

/// What a caller wants of a run's outputs.
#[derive(Default)]
pub(super) struct Request {
    /// Their positions, unless all are wanted.
    pub(super) outputs: Option<Vec<usize>>,
    /// The caller's buffers for some of them.
    pub(super) buffers: Vec<(usize, Tensor)>,
}

impl Executable {
    /// Plans an optimized graph. [`Store::open`] says what the records are.
    pub(super) fn build(
        graph: Graph,
        engine: &Engine,
        replay: Option<Vec<Record>>,
    ) -> Result<(Self, Option<Vec<Record>>)> {
        let (start, is_cached) = (Instant::now(), replay.is_some());
        let (plan, records) = engine.store.open(replay, || Plan::build(graph, &engine.cpu, &engine.options));
        let (plan, elapsed) = (plan?, start.elapsed());
        log!(
            engine.options,
            INFO,
            steps = plan.steps.len(),
            is_cached,
            ?elapsed,
            "planned for {}",
            engine.device.target
        );
        Ok((Self { plan, idle: Mutex::default() }, records))
    }

    /// Makes a workspace whose buffers fit the preferred lengths, if there are any.
    pub(super) fn prepare(&self, limits: &Limits) -> Result<()> {
        if limits.dimensions.values().all(|dimension| dimension.preferred().is_empty()) {
            return Ok(());
        }
        let largest = |symbol: &Symbol| {
            let Symbol::Named(name) = symbol else { return None };
            limits.dimensions.get(&**name)?.preferred().iter().max().map(|&length| Dim::from(length))
        };
        let mut workspace = Workspace::new(&self.plan);
        workspace.reserve(&self.plan, &largest)?;
        lock(&self.idle).push(workspace);
        Ok(())
    }

    pub(super) fn run(
        &self,
        inputs: impl IntoIterator<Item = Value>,
        request: &mut Request,
        context: &Context<'_>,
    ) -> Result<Values> {
        let idle = lock(&self.idle).pop();
        let mut workspace = idle.unwrap_or_else(|| Workspace::new(&self.plan));
        let has_loans = !request.buffers.is_empty();
        request.buffers.drain(..).for_each(|(output, buffer)| workspace.offer(&self.plan, output, buffer));
        let needed = request.outputs.as_ref().map(|outputs| self.plan.needed_by(outputs));
        let outputs = workspace.run(&self.plan, inputs, needed.as_deref(), context)?;
        if !context.session.arena {
            workspace.release(|_| true);
        } else if has_loans {
            workspace.release(Tensor::is_lent);
        }
        lock(&self.idle).push(workspace);
        Ok(outputs)
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(Workspace::bytes).sum()
    }

    pub(super) fn release_buffers(&self) {
        lock(&self.idle).clear();
    }
}
