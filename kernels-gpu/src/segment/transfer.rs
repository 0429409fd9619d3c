//! How one run's inputs reach the schedule's buffers, and its outputs leave them.

use std::sync::Arc;

use sardonyx_ir::{DType, Result, Tensor, error};

use super::Delivery;
use super::specialize::Specialized;
use crate::command::Place;
use crate::memory::{ALIGNMENT, Block, TensorMemory};
use crate::resources::{Event, Pinned, Stream};
use crate::schedule::Schedule;
use crate::{Address, Direction, Gpu};

/// Where a tensor is outside the schedule.
enum Outside {
    /// At this offset in the pinned memory.
    Staged(usize),
    Device(Address),
}

struct Transfer {
    place: Place,
    bytes: usize,
    outside: Outside,
}

enum Handover {
    Ready(Tensor),
    Staged(usize),
    Device(Block),
}

pub(super) struct Transfers {
    /// Each with the position of its input.
    inward: Vec<(usize, Transfer)>,
    outward: Vec<Transfer>,
    results: Vec<Handover>,
    /// The offset of the kernels' reports in the pinned memory.
    faults: usize,
    pub(super) staged_bytes: usize,
}

impl Transfers {
    pub(super) fn new(
        gpu: &Gpu,
        shaped: &Specialized,
        inputs: &[&Tensor],
        deliveries: &[Delivery],
    ) -> Result<Self> {
        let mut this =
            Self { inward: Vec::new(), outward: Vec::new(), results: Vec::new(), faults: 0, staged_bytes: 0 };
        for (index, (&place, tensor)) in shaped.inputs.iter().zip(inputs).enumerate() {
            let (Some(place), bytes) = (place, tensor.len() * tensor.dtype().size()) else { continue };
            let address = tensor.device_address().filter(|_| gpu.holds(tensor));
            let outside = address.map_or_else(|| Outside::Staged(this.stage(bytes)), Outside::Device);
            this.inward.push((index, Transfer { place, bytes, outside }));
        }
        for (output, delivery) in shaped.outputs.iter().zip(deliveries) {
            let bytes = output.shape.iter().product::<usize>() * output.dtype.size();
            let result = match (&output.host, output.device, delivery) {
                (Some(tensor), ..) => Handover::Ready(tensor.clone()),
                (_, Some(place), Delivery::Host) => Handover::Staged(this.download(place, bytes)),
                (_, Some(place), Delivery::Device) => {
                    let block = gpu.0.pool.take(bytes)?;
                    this.outward.push(Transfer { place, bytes, outside: Outside::Device(block.address()) });
                    Handover::Device(block)
                }
                (None, None, _) => return Err(error!(Internal, "a result is nowhere")),
            };
            this.results.push(result);
        }
        let (place, bytes) = shaped.schedule.faults();
        this.faults = this.download(place, bytes);
        Ok(this)
    }

    fn stage(&mut self, bytes: usize) -> usize {
        let offset = self.staged_bytes;
        self.staged_bytes += bytes.next_multiple_of(ALIGNMENT);
        offset
    }

    fn download(&mut self, place: Place, bytes: usize) -> usize {
        let offset = self.stage(bytes);
        self.outward.push(Transfer { place, bytes, outside: Outside::Staged(offset) });
        offset
    }

    /// Whether the host reads anything that the run writes.
    pub(super) fn is_read_by_host(&self) -> bool {
        self.outward
            .iter()
            .any(|transfer| transfer.bytes > 0 && matches!(transfer.outside, Outside::Staged(_)))
    }

    /// Moves buffers to the device's tensors that they are copied from or to, which saves those copies.
    pub(super) fn bind(&self, schedule: &Schedule, buffers: &mut [Address]) {
        // The first claim on a buffer wins, so an output that is also an input is still copied.
        let all = self.inward.iter().map(|(_, transfer)| transfer).chain(&self.outward);
        let mut is_claimed = vec![false; buffers.len()];
        for transfer in all {
            let Some(buffer) = schedule.movable(transfer.place, transfer.bytes) else { continue };
            if !std::mem::replace(&mut is_claimed[buffer], true)
                && let Outside::Device(address) = transfer.outside
                && address.is_multiple_of(ALIGNMENT as Address)
            {
                buffers[buffer] = address;
            }
        }
    }

    pub(super) fn send(
        &self,
        inputs: &[&Tensor],
        stream: &Stream,
        pinned: &mut Pinned,
        buffers: &[Address],
    ) -> Result<()> {
        for (input, Transfer { place, bytes, outside }) in &self.inward {
            let to = place.address(buffers);
            match *outside {
                Outside::Staged(offset) => {
                    pinned.contents()[offset..][..*bytes].copy_from_slice(inputs[*input].as_bytes()?);
                    stream.copy(to, pinned.address() + offset as Address, *bytes, Direction::Upload)?;
                }
                Outside::Device(from) => {
                    TensorMemory::pending(inputs[*input]).map_or(Ok(()), |event| stream.follow(event))?;
                    stream.copy(to, from, if to == from { 0 } else { *bytes }, Direction::Within)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn fetch(&self, stream: &Stream, pinned: &Pinned, buffers: &[Address]) -> Result<()> {
        self.outward.iter().try_for_each(|&Transfer { place, bytes, ref outside }| {
            let from = place.address(buffers);
            match *outside {
                Outside::Staged(offset) => {
                    stream.copy(pinned.address() + offset as Address, from, bytes, Direction::Download)
                }
                Outside::Device(to) => {
                    stream.copy(to, from, if to == from { 0 } else { bytes }, Direction::Within)
                }
            }
        })
    }

    /// The outputs. Unless the run has ended, none is staged and `pending` is its end.
    pub(super) fn results(
        self,
        gpu: &Gpu,
        shaped: &Specialized,
        pinned: &mut Pinned,
        pending: Option<&Arc<Event>>,
    ) -> Result<Vec<Tensor>> {
        shaped.schedule.check(&pinned.contents()[self.faults..][..shaped.schedule.faults().1])?;
        let tensor = |(result, output): (Handover, &crate::call::Given)| match result {
            Handover::Ready(tensor) => Ok(tensor),
            Handover::Device(block) => {
                gpu.tensor(output.dtype, &output.shape, block.address(), Arc::new(block), pending.cloned())
            }
            Handover::Staged(offset) => {
                let mut tensor = Tensor::zeros(output.dtype, &output.shape)?;
                let bytes = tensor.as_bytes_mut()?;
                bytes.copy_from_slice(&pinned.contents()[offset..][..bytes.len()]);
                if output.dtype == DType::Bool {
                    bytes.iter_mut().for_each(|byte| *byte = (*byte).min(1));
                }
                Ok(tensor)
            }
        };
        self.results.into_iter().zip(&shaped.outputs).map(tensor).collect()
    }
}
