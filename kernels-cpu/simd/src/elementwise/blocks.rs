//! Cuts an output into contiguous blocks, and finds the matching part of each broadcast input.

use smallvec::{SmallVec, smallvec};

use super::Input;
use crate::math::{Source, Target};

/// The most values in a block.
pub(super) const BLOCK: usize = 2048;
/// Rows shorter than this are too short to loop over, so inputs are spread out to the whole block instead.
const SHORT_ROW: usize = 32;

type PerAxis = SmallVec<[usize; 6]>;

/// A block is one index of each axis before `split`, a piece of that axis, and all of the axes after it.
pub(super) struct Blocks {
    /// The output's axes, merged wherever every input allows it.
    sizes: PerAxis,
    strides: SmallVec<[PerAxis; 8]>,
    split: usize,
    piece: usize,
    pieces: usize,
    /// The values in one index of the split axis.
    inner: usize,
}

/// One thread's copy of a block of an input that cannot be read in place.
pub(super) struct Reader<'a> {
    buffer: &'a mut [f32],
    /// Where in the input the buffer was filled from, and how many values; often the next block needs the same.
    holds: (usize, usize),
}

impl<'a> Reader<'a> {
    pub(super) fn new(buffer: &'a mut [f32]) -> Self {
        Self { buffer, holds: (0, 0) }
    }
}

impl Blocks {
    /// Checks the shapes; `None` if the output is empty.
    pub(super) fn new(inputs: &[Input], shape: &[usize], len: usize) -> Option<Self> {
        assert_eq!(crate::element_count(shape), Some(len), "the output does not have the shape {shape:?}");
        let mut strides: SmallVec<[PerAxis; 8]> =
            inputs.iter().map(|input| broadcast_strides(input, shape)).collect();
        if len == 0 {
            return None;
        }
        let mut sizes = PerAxis::new();
        for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size > 1) {
            let continues = |last: usize| strides.iter().all(|strides| strides[last] == strides[axis] * size);
            match sizes.len().checked_sub(1) {
                Some(last) if continues(last) => sizes[last] *= size,
                _ => sizes.push(size),
            }
            strides.iter_mut().for_each(|strides| strides[sizes.len() - 1] = strides[axis]);
        }
        if sizes.is_empty() {
            sizes.push(1);
        }
        strides.iter_mut().for_each(|strides| strides.resize(sizes.len(), 0));

        let (mut split, mut inner) = (sizes.len() - 1, 1);
        while split > 0 && inner * sizes[split] <= BLOCK {
            inner *= sizes[split];
            split -= 1;
        }
        let piece = sizes[split].min(BLOCK / inner);
        Some(Self { pieces: sizes[split].div_ceil(piece), sizes, strides, split, piece, inner })
    }

    pub(super) fn count(&self) -> usize {
        self.sizes[..self.split].iter().product::<usize>() * self.pieces
    }

    /// The values in a whole block.
    pub(super) fn largest(&self) -> usize {
        self.piece * self.inner
    }

    /// A block's index among the axes before the split one, and its start and length on that one.
    fn locate(&self, block: usize) -> (usize, usize, usize) {
        let start = block % self.pieces * self.piece;
        (block / self.pieces, start, self.piece.min(self.sizes[self.split] - start))
    }

    /// The length of a block's rows, unless the block is taken as a single row.
    fn columns(&self) -> Option<usize> {
        self.sizes[self.split + 1..].last().copied().filter(|&columns| columns >= SHORT_ROW)
    }

    pub(super) fn target(&self, block: usize, output: *mut f32) -> Target {
        let (outer, start, piece) = self.locate(block);
        let len = piece * self.inner;
        let columns = self.columns().unwrap_or(len);
        let start = output.wrapping_add((outer * self.sizes[self.split] + start) * self.inner);
        Target { start, row_stride: columns, rows: len / columns, columns }
    }

    /// The part of an input that goes with [`Self::target`].
    pub(super) fn source(&self, block: usize, input: usize, values: &[f32], reader: &mut Reader) -> Source {
        let (mut outer, start, piece) = self.locate(block);
        let mut offset = start * self.strides[input][self.split];
        for axis in (0..self.split).rev() {
            offset += outer % self.sizes[axis] * self.strides[input][axis];
            outer /= self.sizes[axis];
        }
        let (sizes, strides) = (&self.sizes[self.split..], &self.strides[input][self.split..]);
        let last = sizes.len() - 1;
        // The axes that must act as one for the input to be read in place: those of the rows, or all.
        let merged = if self.columns().is_some() { last } else { last + 1 };
        if (1..merged).all(|axis| strides[axis - 1] == strides[axis] * sizes[axis]) {
            let row_stride = if self.columns().is_some() { strides[last - 1] } else { 0 };
            return Source { start: values[offset..].as_ptr(), row_stride, uniform_rows: strides[last] == 0 };
        }
        let len = piece * self.inner;
        if reader.holds.0 != offset || reader.holds.1 < len {
            spread(&values[offset..], &sizes[1..], strides, &mut reader.buffer[..len]);
            reader.holds = (offset, len);
        }
        Source::rows(reader.buffer.as_ptr(), self.columns().unwrap_or(len))
    }
}

/// The step through `input` along each axis of `shape`.
fn broadcast_strides(input: &Input, shape: &[usize]) -> PerAxis {
    let own = match *input {
        Input::Tensor { values, shape: own } => {
            assert_eq!(
                crate::element_count(own),
                Some(values.len()),
                "an input does not have the shape {own:?}"
            );
            own
        }
        Input::Output => shape,
    };
    let fits = own.iter().rev().zip(shape.iter().rev()).all(|(&own, &size)| own == size || own == 1);
    assert!(fits && own.len() <= shape.len(), "cannot broadcast {own:?} to {shape:?}");
    let mut strides: PerAxis = smallvec![0; shape.len()];
    let mut step = 1usize;
    for (stride, &size) in strides.iter_mut().rev().zip(own.iter().rev()) {
        *stride = if size == 1 { 0 } else { step };
        step = step.saturating_mul(size);
    }
    strides
}

/// Fills `to`, whose axes after the first have the sizes `inner`, stepping through `from` by `strides`.
fn spread(from: &[f32], inner: &[usize], strides: &[usize], to: &mut [f32]) {
    let part: usize = inner.iter().product();
    match (inner, strides) {
        ([], [0]) => to.fill(from[0]),
        ([], _) => to.copy_from_slice(&from[..to.len()]),
        (_, [0, ..]) => {
            spread(from, &inner[1..], &strides[1..], &mut to[..part]);
            let mut filled = part;
            while filled < to.len() {
                let more = filled.min(to.len() - filled);
                to.copy_within(..more, filled);
                filled += more;
            }
        }
        ([_], [1, 0]) => to.chunks_exact_mut(part).zip(from).for_each(|(to, &value)| to.fill(value)),
        _ => {
            for (index, to) in to.chunks_exact_mut(part).enumerate() {
                spread(&from[index * strides[0]..], &inner[1..], &strides[1..], to);
            }
        }
    }
}
