//! A plan together with the workspaces that run it.

use std::sync::Mutex;
use std::time::Instant;

use sardonyx_ir::limits::Account;
use sardonyx_ir::{Graph, Symbol};
use sardonyx_kernels_cpu::Record;

use super::engine::Engine;
use super::housekeeping::after_freeing;
use super::lock;
use crate::execute::{Context, Values, Workspace};
use crate::options::log;
use crate::plan::Plan;
use crate::program::Bounds;
use crate::{Dim, Limits, Result, Tensor, Value};

pub(super) struct Executable {
    pub(super) plan: Plan,
    /// The workspaces of the runs that have ended.
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    workspace: Workspace,
    /// Whether no run has used it since the last sweep.
    is_stale: bool,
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
    pub(super) fn prepare(&self, bounds: &Bounds, limits: Limits) -> Result<()> {
        if bounds.dimensions.values().all(|dimension| dimension.preferred().is_empty()) {
            return Ok(());
        }
        let largest = |symbol: &Symbol| {
            let Symbol::Named(name) = symbol else { return None };
            bounds.dimensions.get(&**name)?.preferred().iter().max().map(|&length| Dim::from(length))
        };
        let mut workspace = Workspace::new(&self.plan);
        let reserved = Account::new(limits).open(|| workspace.reserve(&self.plan, &largest));
        reserved.map_err(|error| error.note("for the buffers at the preferred lengths"))?;
        self.keep(workspace);
        Ok(())
    }

    fn keep(&self, workspace: Workspace) {
        lock(&self.idle).push(Idle { workspace, is_stale: false });
    }

    pub(super) fn run(
        &self,
        inputs: impl IntoIterator<Item = Value>,
        request: &mut Request,
        context: &Context<'_>,
    ) -> Result<Values> {
        let idle = lock(&self.idle).pop();
        let mut workspace = idle.map_or_else(|| Workspace::new(&self.plan), |idle| idle.workspace);
        let has_loans = !request.buffers.is_empty();
        request.buffers.drain(..).for_each(|(output, buffer)| workspace.offer(&self.plan, output, buffer));
        let needed = request.outputs.as_ref().map(|outputs| self.plan.needed_by(outputs));
        let outputs = context.account.open(|| -> Result<_> {
            let mut outputs = workspace.run(&self.plan, inputs, needed.as_deref(), context)?;
            if context.options.unshared_outputs {
                workspace.unshare(&mut outputs)?;
            }
            Ok(outputs)
        })?;
        // Buffers that different runs have grown may together pass what any one run is allowed.
        if !context.session.arena || workspace.bytes() as u64 > context.account.limits().run_bytes {
            workspace.release(|_| true);
        } else if has_loans {
            workspace.release(Tensor::is_lent);
        }
        after_freeing(workspace.end_run());
        // A GPU's arena goes with its workspace.
        if context.session.arena || workspace.device_bytes() == 0 {
            self.keep(workspace);
        }
        Ok(outputs)
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(|idle| idle.workspace.bytes()).sum()
    }

    pub(super) fn device_buffer_bytes(&self) -> usize {
        lock(&self.idle).iter().map(|idle| idle.workspace.device_bytes()).sum()
    }

    pub(super) fn release_buffers(&self) {
        let all = std::mem::take(&mut *lock(&self.idle));
        for idle in all {
            idle.workspace.free();
        }
    }

    /// Frees the workspaces that no run has used since the last sweep, apart from their buffers for the preferred
    /// lengths. Returns the bytes.
    pub(super) fn sweep(&self) -> usize {
        let is_stale = |idle: &mut Idle| std::mem::replace(&mut idle.is_stale, true);
        let stale: Vec<_> = lock(&self.idle).extract_if(.., is_stale).collect();
        let free = |mut idle: Idle| {
            if !idle.workspace.has_reserved() {
                return idle.workspace.free();
            }
            // The first review also forgets the needs of the runs before it.
            let freed = idle.workspace.review() + idle.workspace.review();
            lock(&self.idle).insert(0, idle);
            freed
        };
        stale.into_iter().map(free).sum()
    }
}
