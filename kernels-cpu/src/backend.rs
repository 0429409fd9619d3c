//! The CPU as a back end and as an evaluator.

use std::borrow::Cow;
use std::sync::Arc;

use sardonyx_ir::OpKind;
use sardonyx_ir::backend::{Backend, Capabilities, Destination, Evaluator, Kernel, resolve_shapes};
use sardonyx_simd::{Caches, Isa, ThreadPool};

use crate::prelude::*;
use crate::working::catch_refusal;

/// The CPU back end: an instruction set and a pool of threads. Clones share the pool.
#[derive(Clone, Debug)]
pub struct CpuBackend(Arc<Cpu>);

impl CpuBackend {
    /// A back end with the best instruction set that the machine has and `SARDONYX_ISA` allows.
    ///
    /// By default it has a thread for each core that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        Self::with_isa(Isa::from_env().map_err(|cause| error!(Options, "{cause}"))?, threads)
    }

    /// A back end with the given instruction set.
    pub fn with_isa(isa: Isa, threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(ThreadPool::default_threads);
        ensure!(threads > 0, Options, "the number of threads must be at least 1");
        let pool = ThreadPool::new(threads)
            .map_err(|cause| error!(Options, "cannot start {threads} threads: {cause}"))?;
        Ok(Self(Arc::new(Cpu { isa, pool, caches: Caches::detect() })))
    }

    /// Like [`new`](Self::new), with products and convolutions that round their operands to bfloat16.
    pub fn with_bf16(threads: Option<usize>) -> Result<Self> {
        let isa = Isa::from_env().map_err(|cause| error!(Options, "{cause}"))?;
        let lacking = || {
            error!(
                Options,
                "the precision bf16 needs AVX-512 BF16 or Arm's BF16 instructions, which this CPU's {isa} does not \
                 include; use f32"
            )
        };
        Self::with_isa(isa.with_bf16().ok_or_else(lacking)?, threads)
    }

    /// The instruction set.
    pub fn isa(&self) -> Isa {
        self.0.isa
    }

    /// The number of threads, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.pool.threads()
    }

    /// All about the hardware that decides how weights are packed.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    /// Whether there is a kernel for at least some nodes of an operator.
    pub fn has_kernel(kind: OpKind) -> bool {
        Table::of_kind(kind).is_some()
    }
}

impl Backend for CpuBackend {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        (capabilities.channels_last, capabilities.epilogues, capabilities.elementwise_chains) =
            (true, true, true);
        capabilities.conv_chains = true;
        capabilities.quantized_forms = true;
        capabilities.single_precision = true;
        capabilities
    }

    fn supports(&self, node: NodeRef<'_>) -> bool {
        Table::find(node).is_some()
    }

    fn compile(&self, node: NodeRef<'_>) -> Result<Box<dyn Kernel>> {
        let entry = Table::find(node)
            .ok_or_else(|| error!(Unsupported, "the CPU has no kernel for {}", node.op.kind()))?;
        Ok(Box::new(CpuKernel {
            compute: catch_refusal(|| entry.compile(node, &self.0))?,
            cpu: self.0.clone(),
        }))
    }
}

impl Evaluator for CpuBackend {
    fn evaluate(&self, node: NodeRef<'_>, inputs: &[Option<&Value>]) -> Result<Vec<Value>> {
        let kernel = self.compile(node)?;
        let mut destinations = Destination::for_node(node);
        destinations.iter_mut().for_each(|destination| destination.wanted = true);
        resolve_shapes(&node.op, Inputs(inputs), |index| node.fact(index), &mut destinations)?;
        kernel.run(Inputs(inputs), &mut Outputs(&mut destinations))?;
        let missing = || error!(Internal, "the kernel of {} left out a result", node.op.kind());
        destinations.into_iter().map(|destination| destination.value.ok_or_else(missing)).collect()
    }
}

struct CpuKernel {
    compute: Box<dyn Compute>,
    cpu: Arc<Cpu>,
}

impl Kernel for CpuKernel {
    fn run(&self, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        // When every result is empty there is nothing to compute, so kernels need not think of that case.
        let is_empty = |output: &Destination| {
            output.dtype.is_some() && output.shape.as_ref().is_some_and(|shape| shape.contains(&0))
        };
        if outputs.0.iter().all(is_empty) {
            return outputs.0.iter_mut().try_for_each(|output| output.tensor().map(drop));
        }
        catch_refusal(|| self.compute.compute(&self.cpu, inputs, outputs))?;
        outputs.0.iter_mut().try_for_each(|output| match &mut output.value {
            Some(Value::Tensor(tensor)) if tensor.dtype() == DType::String => tensor.admit_text(),
            _ => Ok(()),
        })
    }

    fn name(&self) -> Cow<'static, str> {
        self.compute.name()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.compute.absorbs(input)
    }

    fn view_of(&self) -> Option<usize> {
        self.compute.view_of()
    }

    fn weight_bytes(&self) -> usize {
        self.compute.weight_bytes()
    }
}
