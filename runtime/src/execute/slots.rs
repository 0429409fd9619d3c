//! The buffers that a workspace keeps between steps and runs.

use sardonyx_ir::{DType, Dim, Result, Symbol, Tensor};
use sardonyx_kernels_cpu::discard_pages;

use crate::plan::Plan;

/// A review frees a buffer that is more than so many times the size of anything that it has held since the last.
const MOST_WASTE: usize = 4;

pub(super) struct Slots {
    slots: Vec<Slot>,
}

#[derive(Clone, Default)]
struct Slot {
    /// The tensors that last held the buffers. There is a second only while a caller holds the first, as when an
    /// output is the next run's input.
    spares: [Option<Tensor>; 2],
    /// The most bytes needed since the last review.
    peak: usize,
    /// The bytes needed at the preferred lengths.
    reserved: usize,
}

impl Slots {
    pub(super) fn new(plan: &Plan) -> Self {
        Self { slots: vec![Slot::default(); plan.slots] }
    }

    /// A tensor whose buffer nothing else refers to.
    pub(super) fn take(&mut self, slot: usize) -> Option<Tensor> {
        self.slots[slot].spares.iter_mut().find_map(|spare| spare.take_if(|tensor| tensor.is_exclusive()))
    }

    pub(super) fn put(&mut self, slot: usize, tensor: Tensor) {
        let slot = &mut self.slots[slot];
        slot.peak = slot.peak.max(tensor.len() * tensor.dtype().size());
        if slot.spares[0].is_some() {
            slot.spares.swap(0, 1);
        }
        slot.spares[0] = Some(tensor);
    }

    /// Allocates and touches each buffer at the size that these lengths give it.
    pub(super) fn reserve(&mut self, plan: &Plan, length_of: &dyn Fn(&Symbol) -> Option<Dim>) -> Result<()> {
        for target in plan.steps.iter().flat_map(|step| &step.outputs) {
            let count = target.fact.element_count().substitute(length_of).as_usize();
            if let (Some(slot), Some(dtype), Some(count)) = (target.slot, target.fact.dtype(), count) {
                self.slots[slot].reserved = self.slots[slot].reserved.max(count.saturating_mul(dtype.size()));
            }
        }
        for slot in self.slots.iter_mut().filter(|slot| slot.reserved > 0) {
            slot.spares[0].insert(Tensor::zeros(DType::U8, &[slot.reserved])?).as_bytes_mut()?.fill(0);
        }
        Ok(())
    }

    pub(super) fn has_reserved(&self) -> bool {
        self.slots.iter().any(|slot| slot.reserved > 0)
    }

    /// Frees the buffers that are far larger than they have had to be, and returns their size.
    pub(super) fn review(&mut self) -> usize {
        let review = |slot: &mut Slot| {
            let most = std::mem::take(&mut slot.peak).max(slot.reserved).saturating_mul(MOST_WASTE);
            let spares = slot.spares.iter_mut();
            let wasteful = spares.filter_map(|spare| spare.take_if(|tensor| tensor.capacity_bytes() > most));
            wasteful.map(free).sum::<usize>()
        };
        self.slots.iter_mut().map(review).sum()
    }

    /// Frees all the buffers, and returns their size.
    pub(super) fn free(self) -> usize {
        self.slots.into_iter().flat_map(|slot| slot.spares).flatten().map(free).sum()
    }

    /// Lets go of the buffers for which `unwanted` holds.
    pub(super) fn release(&mut self, unwanted: fn(&Tensor) -> bool) {
        let spares = self.slots.iter_mut().flat_map(|slot| &mut slot.spares);
        spares.for_each(|spare| drop(spare.take_if(|tensor| unwanted(tensor))));
    }

    pub(super) fn spares(&self) -> impl DoubleEndedIterator<Item = &Tensor> {
        self.slots.iter().flat_map(|slot| &slot.spares).flatten()
    }

    pub(super) fn bytes(&self) -> usize {
        self.spares().map(Tensor::capacity_bytes).sum()
    }
}

/// Lets go of a buffer that no run is likely to want again, and returns its size.
fn free(tensor: Tensor) -> usize {
    let bytes = tensor.capacity_bytes();
    if tensor.is_exclusive()
        && let Ok(mut whole) = Tensor::recycle(Some(tensor), DType::U8, &[bytes])
        && let Ok(buffer) = whole.as_bytes_mut()
    {
        discard_pages(buffer);
    }
    bytes
}
