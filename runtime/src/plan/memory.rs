//! Memory planning: which results share a buffer.
//!
//! Results whose lives do not overlap share a *slot*, chosen from their symbolic sizes. A slot's buffer grows to fit its
//! largest tenant, so one assignment serves every input shape. A buffer is reused only when nothing else refers to it,
//! so a poor assignment costs an allocation and never a wrong answer.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use sardonyx_ir::{Dim, Fact};

use super::{Operand, Plan, Work};

/// Stands for every symbol when sizes are compared.
const TYPICAL_DIMENSION: i64 = 64;
/// A result does not take a slot that is more than this many times its size.
const MOST_WASTE: u64 = 16;
/// The last step of a value that the plan returns.
const NEVER: usize = usize::MAX;

/// The likely size of a value.
fn estimated_bytes(fact: &Fact) -> u64 {
    let length = |dim: &Dim| dim.substitute(&|_| Some(TYPICAL_DIMENSION.into())).as_usize();
    let lengths = fact.dims().unwrap_or_default().iter().map(|dim| length(dim).unwrap_or(1).max(1));
    let width = fact.dtype().map_or(1, |dtype| dtype.size().max(1));
    lengths.fold(width as u64, |bytes, length| bytes.saturating_mul(length as u64))
}

/// Gives each step its last reads and, if `shares_buffers`, each result its slot.
pub(super) fn assign(plan: &mut Plan, shares_buffers: bool) {
    let last_reads = last_reads(plan);
    for (register, &step) in last_reads.iter().enumerate().filter(|&(_, &step)| step != NEVER) {
        plan.steps[step].last_reads.push(register);
    }
    if shares_buffers {
        assign_slots(plan, &extended_by_views(plan, last_reads));
    }
}

fn assign_slots(plan: &mut Plan, occupied_until: &[usize]) {
    // A buffer is not free until every step that runs beside its last reader has ended.
    let mut wave_ends: Vec<_> = (0..plan.steps.len()).collect();
    plan.waves.iter().flatten().for_each(|wave| wave_ends[wave.clone()].fill(wave.end - 1));
    let mut slots = Slots::default();
    let mut vacated = vec![Vec::new(); plan.steps.len()];
    for (index, step) in plan.steps.iter_mut().enumerate() {
        if matches!(&step.work, Work::Kernel(kernel) if kernel.view_of().is_none()) {
            for target in step.outputs.iter_mut().filter(|target| target.fact.dtype().is_some()) {
                let (size, end) = (estimated_bytes(&target.fact), occupied_until[target.register]);
                // The caller may keep an output, so nothing else counts on its buffer.
                let slot = if end == NEVER { slots.add(size) } else { slots.take(size) };
                if end != NEVER {
                    vacated[wave_ends[end]].push(slot);
                }
                target.slot = Some(slot);
            }
        }
        vacated[index].iter().for_each(|&slot| slots.vacate(slot, index));
    }
    plan.slots = slots.sizes.len();
}

/// By register, the last step that reads or writes it.
fn last_reads(plan: &Plan) -> Vec<usize> {
    let mut last = vec![NEVER; plan.registers];
    for (index, step) in plan.steps.iter().enumerate() {
        let written = step.outputs.iter().map(|target| target.register);
        step.inputs.iter().filter_map(Operand::register).chain(written).for_each(|at| last[at] = index);
    }
    plan.outputs.iter().filter_map(Operand::register).for_each(|at| last[at] = NEVER);
    last
}

/// A value's memory is in use for as long as any view of it is.
fn extended_by_views(plan: &Plan, mut last: Vec<usize>) -> Vec<usize> {
    for step in plan.steps.iter().rev() {
        if let Some(viewed) = step.viewed() {
            last[viewed] = step.outputs.iter().fold(last[viewed], |end, view| end.max(last[view.register]));
        }
    }
    last
}

#[derive(Default)]
struct Slots {
    sizes: Vec<u64>,
    /// By size and then most recently vacated first, since that buffer is still in the cache.
    free: BTreeSet<(u64, Reverse<usize>, usize)>,
}

impl Slots {
    fn add(&mut self, size: u64) -> usize {
        self.sizes.push(size);
        self.sizes.len() - 1
    }

    /// The free slot that fits best, else the largest that is too small, else a new one.
    fn take(&mut self, size: u64) -> usize {
        let smallest_fit = (size, Reverse(usize::MAX), 0);
        let roomy = self.free.range(smallest_fit..).next().filter(|key| key.0 / MOST_WASTE <= size);
        let tight = || self.free.range(..smallest_fit).next_back().filter(|key| key.0 >= size / MOST_WASTE);
        let Some(&key @ (.., slot)) = roomy.or_else(tight) else { return self.add(size) };
        self.free.remove(&key);
        self.sizes[slot] = self.sizes[slot].max(size);
        slot
    }

    fn vacate(&mut self, slot: usize, step: usize) {
        self.free.insert((self.sizes[slot], Reverse(step), slot));
    }
}
