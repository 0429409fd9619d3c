//! A plan together with the workspaces that run it.

use std::sync::Mutex;
use std::time::Instant;

use sardonyx_ir::{Graph, Symbol};
use sardonyx_kernels_cpu::Record;

use super::engine::Engine;
use super::lock;
use crate::execute::{Context, Values, Workspace};
use crate::options::log;
use crate::plan::Plan;
use crate::program::Limits;
use crate::{Dim, Result, Tensor, Value};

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
    /// How many of the last of them only feed another run, and so stay where they are.
    pub(super) carried: usize,
}

impl Executable {
    /// Plans an optimized graph. [`Store::open`] says what the records are.
    pub(super) fn build(
        graph: Graph,
        engine: &Engine,
        replay: Option<Vec<Record>>,
    ) -> Result<(Self, Option<Vec<Record>>)> {
        let (start, is_cached) = (Instant::now(), replay.is_some());
        let (plan, records) = engine.store.open(replay, || engine.plan(graph));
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
        let mut outputs = workspace.run(&self.plan, inputs, needed.as_deref(), context)?;
        if context.options.unshared_outputs {
            workspace.unshare(&mut outputs)?;
        }
        if !context.session.arena {
            workspace.release(|_| true);
        } else if has_loans {
            workspace.release(Tensor::is_lent);
        }
        // A GPU's arena goes with its workspace.
        if context.session.arena || workspace.device_bytes() == 0 {
            lock(&self.idle).push(workspace);
        }
        Ok(outputs)
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(Workspace::bytes).sum()
    }

    pub(super) fn device_buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(Workspace::device_bytes).sum()
    }

    pub(super) fn release_buffers(&self) {
        lock(&self.idle).clear();
    }
}
