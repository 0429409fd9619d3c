//! The back ends and threads of a session.

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{Graph, ensure, error};
use sardonyx_kernels_cpu::{CpuBackend, Store, ThreadPool};

use crate::accelerator::Accelerator;
use crate::options::log;
use crate::plan::{Backends, Plan};
use crate::{BUILD, Device, Limits, Options, Precision, Result, Target, optimizer};

/// A message names only so many nodes.
const MOST_NODES_NAMED: usize = 8;

/// What all the plans of a session are compiled with and run on.
pub(super) struct Engine {
    pub(super) options: Options,
    pub(super) limits: Limits,
    pub(super) device: Device,
    pub(super) cpu: CpuBackend,
    pub(super) gpu: Option<Box<dyn Accelerator>>,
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
        let (device, gpu) = options.target.open(options)?;
        check_target(options, device.target)?;
        let rounds = gpu.is_none() && options.precision == Precision::Bf16;
        Ok(Self {
            device,
            gpu,
            cpu: if rounds {
                CpuBackend::with_bf16(options.threads)
            } else {
                CpuBackend::new(options.threads)
            }?,
            store: Store::default(),
            branches: branches
                .map_err(|cause| error!(Options, "cannot start the inter-operator threads: {cause}"))?,
            options: options.clone(),
            limits: options.limits.unwrap_or_else(Limits::current),
        })
    }

    /// All that decides the optimized graph, and what is packed in which order.
    pub(super) fn fingerprint(&self) -> String {
        let (target, cpu, level) = (self.device.target, self.cpu.fingerprint(), self.options.level);
        let order = if self.options.parallel { "parallel" } else { "sequential" };
        let gpu = if self.gpu.is_some() { format!("; {}", self.device.description) } else { String::new() };
        let precision = self.options.precision;
        format!("sardonyx {BUILD} on {target} ({cpu}{gpu}), level {level}, {precision}, {order}")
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
        let backend = self.gpu.as_deref().map_or(&self.cpu as &dyn Backend, |gpu| gpu);
        self.limits.apply(|| {
            let report = optimizer::compile(graph, &passes, backend, &self.cpu)?;
            if self.gpu.is_some() && self.options.precision != Precision::F32 {
                optimizer::narrow(graph, self.options.precision.dtype(), backend, &self.cpu)?;
            }
            Ok(report)
        })
    }

    /// The nodes of a plan that the GPU, if there is one, leaves to the CPU.
    pub(super) fn cpu_nodes(&self, plan: &Plan) -> Vec<String> {
        let steps = plan.cpu_steps().into_iter().filter(|_| self.gpu.is_some());
        steps.map(|step| format!("{} {:?}", step.op.kind(), step.origin.name)).collect()
    }

    pub(super) fn plan(&self, graph: Graph) -> Result<Plan> {
        let backends = Backends { cpu: &self.cpu, gpu: self.gpu.as_deref() };
        let plan = self.limits.apply(|| Plan::build(graph, backends, &self.options))?;
        let (target, left) = (self.device.target, self.cpu_nodes(&plan));
        if !left.is_empty() {
            let (count, more) = (left.len(), if left.len() > MOST_NODES_NAMED { ", ..." } else { "" });
            let named = left[..count.min(MOST_NODES_NAMED)].join(", ") + more;
            ensure!(
                !self.options.strict,
                Unsupported,
                "strict mode forbids the CPU, but {target} has no kernel for {count} of the nodes: {named}"
            );
            log!(
                self.options,
                WARN,
                "{target} has no kernel for {count} of the nodes, which run on the CPU: {named}"
            );
        }
        self.gpu.as_deref().map_or(Ok(()), Accelerator::compile_kernels)?;
        Ok(plan)
    }
}

/// Refuses the options that would have no effect on the target.
fn check_target(options: &Options, target: Target) -> Result<()> {
    if target != Target::Cpu {
        ensure!(!options.parallel, Options, "parallel execution is for the CPU, but the target is {target}");
        return Ok(());
    }
    // Permission to round or to search does no harm where `auto` finds no GPU.
    let is_chosen = options.target == Target::Cpu;
    for (option, is_set) in [
        ("fast math", options.fast_math && is_chosen),
        ("exhaustive tuning", options.exhaustive_tuning && is_chosen),
        ("strict mode", options.strict),
        ("leaving outputs on the device", !options.offload_copy),
    ] {
        ensure!(!is_set, Options, "{option} is for a GPU, but the target is the CPU");
    }
    ensure!(
        options.precision != Precision::F16,
        Options,
        "the CPU has no f16 products; use the precision f32, or bf16 where the CPU has that"
    );
    Ok(())
}
