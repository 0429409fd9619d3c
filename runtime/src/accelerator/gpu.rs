//! The shared GPU layer as an [`Accelerator`].

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use sardonyx_ir::backend::{Backend, Capabilities, Kernel};
use sardonyx_ir::{Graph, NodeRef, ValueId, bail};
use sardonyx_kernels_gpu::{self as gpu, Delivery, Gpu, Handle, Request, Settings, Timing, Unit, Workspace};

use super::{Accelerator, Part, Runner, Segment};
use crate::{DType, Device, Event, Options, Profile, Result, Tensor};

pub(super) fn on(device: Arc<dyn gpu::Device>, options: &Options) -> Result<Box<dyn Accelerator>> {
    let settings = Settings { fast_math: options.fast_math, exhaustive_tuning: options.exhaustive_tuning };
    Ok(Box::new(OnGpu(Gpu::new(device, settings)?)))
}

struct OnGpu(Gpu);

impl Backend for OnGpu {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn supports(&self, node: NodeRef<'_>) -> bool {
        self.0.supports(node)
    }

    fn compile(&self, node: NodeRef<'_>) -> Result<Box<dyn Kernel>> {
        bail!(Internal, "a GPU runs {} only within a segment", node.op.kind())
    }
}

impl Accelerator for OnGpu {
    fn device(&self) -> Device {
        let info = self.0.info();
        let (name, architecture, memory) =
            (&info.name, &info.architecture, info.memory_bytes as f64 / f64::from(1 << 30));
        Device {
            target: info.id.into(),
            description: format!("{name} ({architecture}, {memory:.1} GiB), {}", info.versions),
        }
    }

    fn offload(&self, graph: &Graph, cpu: &dyn Backend) -> Result<Vec<Part>> {
        let partition = self.0.partition(graph, cpu);
        let part = |unit: &Unit| match unit {
            Unit::Cpu(node) => Ok(Part { nodes: vec![*node], segment: None }),
            Unit::Device(nodes) => {
                let segment = Arc::new(gpu::Segment::new(&self.0, graph, &partition, nodes, cpu)?);
                Ok(Part { nodes: nodes.clone(), segment: Some(Box::new(Compiled(segment))) })
            }
        };
        partition.units.iter().map(part).collect()
    }

    fn compile_kernels(&self) -> Result<()> {
        self.0.compile_kernels()
    }

    fn stream(&self) -> usize {
        self.0.stream().0
    }

    fn finish_default_stream(&self) -> Result<()> {
        self.0.finish_default_stream()
    }

    fn weight_bytes(&self) -> usize {
        self.0.weight_bytes()
    }

    fn total_bytes(&self) -> u64 {
        self.0.info().memory_bytes
    }

    fn release_buffers(&self) {
        self.0.release_buffers();
    }

    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        self.0.upload(tensor)
    }

    fn after(&self, tensor: &Tensor, stream: usize) -> Result<Tensor> {
        self.0.after(tensor, Handle(stream))
    }

    fn overwrite(&self, to: &Tensor, from: &Tensor, stream: Option<usize>) -> Result<Tensor> {
        self.0.overwrite(to, from, stream.map(Handle))
    }

    #[allow(unsafe_code)]
    unsafe fn wrap(
        &self,
        dtype: DType,
        shape: &[usize],
        address: u64,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Tensor> {
        // SAFETY: the contract is the same.
        unsafe { self.0.wrap(dtype, shape, address, owner) }
    }
}

struct Compiled(Arc<gpu::Segment>);

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Segment for Compiled {
    fn inputs(&self) -> Vec<ValueId> {
        self.0.inputs().collect()
    }

    fn outputs(&self) -> Vec<(ValueId, bool)> {
        self.0.outputs().collect()
    }

    fn new_runner(&self) -> Box<dyn Runner> {
        Box::new(Running { workspace: Workspace::default(), segment: self.0.clone() })
    }
}

struct Running {
    workspace: Workspace,
    segment: Arc<gpu::Segment>,
}

impl Runner for Running {
    fn run(
        &mut self,
        inputs: &[&Tensor],
        on_host: &[bool],
        stream: Option<usize>,
        profile: Option<&mut Profile>,
    ) -> Result<Vec<Tensor>> {
        let deliveries: Vec<_> =
            on_host.iter().map(|&on_host| if on_host { Delivery::Host } else { Delivery::Device }).collect();
        let mut timings = Vec::new();
        let request = Request {
            deliveries: &deliveries,
            stream: stream.map(Handle),
            timings: profile.is_some().then_some(&mut timings),
        };
        let outputs = self.workspace.run(&self.segment, inputs, request)?;
        if let Some(profile) = profile {
            profile.events.extend(timings.into_iter().map(event));
        }
        Ok(outputs)
    }

    fn bytes(&self) -> usize {
        self.workspace.bytes()
    }
}

fn event(
    Timing { origin, operator, kernel, shapes, start, duration, multiply_adds, bytes }: Timing,
) -> Event {
    Event {
        node: origin.name.to_string(),
        operator,
        kernel,
        shapes,
        start,
        duration,
        flops: 2 * multiply_adds,
        bytes,
    }
}
