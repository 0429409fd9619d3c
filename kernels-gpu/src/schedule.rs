//! Commands for one set of shapes, and where their buffers lie in an arena.

use std::sync::Arc;

use range_alloc::RangeAllocator;
use sardonyx_ir::{DType, Error, Origin, Result, Tensor, error};

use crate::Address;
use crate::call::Operand;
use crate::command::{Command, Place};
use crate::memory::{ALIGNMENT, Block, Pool};
use crate::resources::{Driver, Replay, Stream};

/// The buffer of tensors that the host made for these shapes. It is not in the arena.
const TABLES: usize = 0;
/// The buffer of `Fault`s, as `common.h` declares them.
const FAULTS: usize = 1;
pub(crate) const FAULT_BYTES: usize = 16;

/// Makes the error for the value that a kernel reported.
pub(crate) type Complaint = Box<dyn Fn(i64) -> Error + Send + Sync>;

/// A schedule in the making.
pub(crate) struct Draft {
    pub(crate) commands: Vec<Command>,
    /// By buffer.
    sizes: Vec<usize>,
    tables: Vec<u8>,
    faults: Vec<(Origin, Complaint)>,
}

impl Draft {
    pub(crate) fn new() -> Self {
        Self { commands: Vec::new(), sizes: vec![0; 2], tables: Vec::new(), faults: Vec::new() }
    }

    pub(crate) fn buffer(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &length| bytes.checked_mul(length));
        let bytes = bytes.filter(|&bytes| bytes <= isize::MAX as usize);
        self.sizes
            .push(bytes.ok_or_else(|| error!(OutOfMemory, "{dtype}{shape:?} is too large to allocate"))?);
        Ok(Operand { dtype, shape: shape.into(), place: Place::Buffer(self.sizes.len() - 1, 0) })
    }

    pub(crate) fn table(&mut self, tensor: &Tensor) -> Result<Operand> {
        let offset = self.tables.len().next_multiple_of(ALIGNMENT);
        self.tables.resize(offset, 0);
        self.tables.extend(tensor.as_bytes()?);
        Ok(Operand {
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            place: Place::Buffer(TABLES, offset),
        })
    }

    pub(crate) fn fault(&mut self, origin: Origin, complaint: Complaint) -> Operand {
        let place = Place::Buffer(FAULTS, self.faults.len() * FAULT_BYTES);
        self.faults.push((origin, complaint));
        Operand { dtype: DType::I64, shape: [2].into_iter().collect(), place }
    }

    /// Lays out the arena. The inputs are there before the first command, and the outputs after the last.
    pub(crate) fn finish(
        mut self,
        inputs: &[Place],
        outputs: &[Place],
        pool: &Arc<Pool>,
    ) -> Result<Schedule> {
        self.sizes[FAULTS] = self.faults.len() * FAULT_BYTES;
        // Moment 0 is before the commands.
        let (end, faults) = (self.commands.len() + 1, [Place::Buffer(FAULTS, 0)]);
        let mut lives = vec![None; self.sizes.len()];
        let mut touch = |buffer: usize, moment| lives[buffer].get_or_insert((moment, moment)).1 = moment;
        inputs.iter().chain(&faults).filter_map(|place| place.buffer()).for_each(|buffer| touch(buffer, 0));
        for (index, command) in self.commands.iter().enumerate() {
            command.buffers().for_each(|buffer| touch(buffer, index + 1));
        }
        outputs
            .iter()
            .chain(&faults)
            .filter_map(|place| place.buffer())
            .for_each(|buffer| touch(buffer, end));

        let (offsets, arena_bytes) = lay_out(&self.sizes, &lives)?;
        let tables = (!self.tables.is_empty()).then(|| pool.upload(&self.tables)).transpose()?;
        Ok(Schedule {
            commands: self.commands,
            sizes: self.sizes,
            offsets,
            arena_bytes,
            tables,
            faults: self.faults,
        })
    }
}

/// Each buffer's offset, and the size of all. Buffers whose lives do not overlap share memory.
fn lay_out(sizes: &[usize], lives: &[Option<(usize, usize)>]) -> Result<(Vec<usize>, usize)> {
    let live = lives.iter().enumerate().filter_map(|(buffer, life)| Some((buffer, (*life)?)));
    let mut changes: Vec<_> =
        live.flat_map(|(buffer, (first, last))| [(first, false, buffer), (last, true, buffer)]).collect();
    changes.sort_unstable();
    let (mut free, mut offsets, mut total) =
        (RangeAllocator::new(0..isize::MAX as usize), vec![0; sizes.len()], 0);
    for (_, is_end, buffer) in changes.into_iter().filter(|&(.., buffer)| sizes[buffer] > 0) {
        let bytes = sizes[buffer].next_multiple_of(ALIGNMENT);
        if is_end {
            free.free_range(offsets[buffer]..offsets[buffer] + bytes);
        } else {
            let range = free
                .allocate_range(bytes)
                .map_err(|_| error!(OutOfMemory, "the tensors are too large to allocate"))?;
            (offsets[buffer], total) = (range.start, total.max(range.end));
        }
    }
    Ok((offsets, total))
}

pub(crate) struct Schedule {
    pub(crate) commands: Vec<Command>,
    pub(crate) arena_bytes: usize,
    sizes: Vec<usize>,
    offsets: Vec<usize>,
    tables: Option<Block>,
    faults: Vec<(Origin, Complaint)>,
}

impl Schedule {
    /// By buffer, its address in an arena that starts here.
    pub(crate) fn addresses(&self, arena: Address) -> Vec<Address> {
        let mut addresses: Vec<_> = self.offsets.iter().map(|&offset| arena + offset as Address).collect();
        addresses[TABLES] = self.tables.as_ref().map_or(arena, Block::address);
        addresses
    }

    /// The buffer that these bytes are the whole of, which may then lie outside the arena. A view may be only its start.
    pub(crate) fn movable(&self, place: Place, bytes: usize) -> Option<usize> {
        let Place::Buffer(buffer @ 2.., 0) = place else { return None };
        (self.sizes[buffer] == bytes).then_some(buffer)
    }

    /// Where kernels report bad values, and how many bytes that is.
    pub(crate) fn faults(&self) -> (Place, usize) {
        (Place::Buffer(FAULTS, 0), self.faults.len() * FAULT_BYTES)
    }

    pub(crate) fn clear_faults(&self, stream: &Stream, buffers: &[Address]) -> Result<()> {
        stream.fill(buffers[FAULTS], 0, self.faults().1)
    }

    pub(crate) fn enqueue(&self, stream: &Stream, buffers: &[Address]) -> Result<()> {
        self.clear_faults(stream, buffers)?;
        self.commands.iter().try_for_each(|command| command.enqueue(stream, buffers))
    }

    /// So many runs as one graph, if that can be had. Another thread that waits for the whole device ends a capture.
    pub(crate) fn capture(&self, driver: &Driver, buffers: &[Address], runs: u32) -> Option<Replay> {
        if !self.commands.iter().all(Command::is_capturable) {
            return None;
        }
        let captured = Stream::new(driver).and_then(|private| {
            private.capture(|| (0..runs).try_for_each(|_| self.enqueue(&private, buffers)))
        });
        captured
            .inspect_err(|error| {
                tracing::warn!("the kernels are launched one by one, not as a graph: {error}")
            })
            .ok()
    }

    /// The first error that a kernel reported, given a copy of the [`faults`](Self::faults).
    pub(crate) fn check(&self, reports: &[u8]) -> Result<()> {
        let (words, _) = reports.as_chunks();
        match self.faults.iter().zip(words.chunks(2)).find(|(_, report)| report[0] != [0; 8]) {
            Some(((origin, complaint), report)) => {
                Err(origin.blame(complaint(i64::from_le_bytes(report[1]))))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_buffers_with_separate_lives_share_memory() {
        let lives = [Some((0, 1)), Some((1, 2)), Some((2, 3)), None, Some((3, 3))];
        let laid = super::lay_out(&[500, 100, 512, 9000, 0], &lives).unwrap();
        assert_eq!(laid, (vec![0, 512, 0, 0, 0], 768));
    }
}
