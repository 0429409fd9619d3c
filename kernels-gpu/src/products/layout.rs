//! Bringing an operand into the one layout that the kernels read: dense rows of whole chunks.
//!
//! Constants are arranged once, on the host. Other operands nearly always have that layout already.

use super::terms::chunk_terms;
use crate::prelude::*;

/// A walk over an operand along four axes, of which the last is padded with zeros.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) lengths: [usize; 4],
    strides: [usize; 4],
    pub(super) padded: usize,
}

impl Layout {
    /// The axes of a dense tensor of this shape, in this order.
    pub(super) fn permuted(shape: [usize; 4], order: [usize; 4]) -> Self {
        let lengths = order.map(|axis| shape[axis]);
        Self { lengths, strides: order.map(|axis| shape[axis + 1..].iter().product()), padded: lengths[3] }
    }

    /// With the last axis padded to whole chunks.
    pub(super) fn in_chunks(self, dtype: DType) -> Self {
        Self { padded: self.padded.next_multiple_of(chunk_terms(dtype)), ..self }
    }

    pub(super) fn shape(&self) -> [usize; 4] {
        [self.lengths[0], self.lengths[1], self.lengths[2], self.padded]
    }

    fn changes_nothing(&self) -> bool {
        let is_dense = |axis: usize| {
            self.lengths[axis] == 1 || self.strides[axis] == self.lengths[axis + 1..].iter().product()
        };
        self.padded == self.lengths[3] && (0..4).all(is_dense)
    }

    /// Arranges a tensor that has elements.
    pub(super) fn pack(&self, tensor: &Tensor) -> Result<Tensor> {
        if self.changes_nothing() {
            return tensor.reshaped(&self.shape());
        }
        let mut packed = Tensor::zeros(tensor.dtype(), &self.shape())?;
        let (from, to) = (tensor.as_bytes()?, packed.as_bytes_mut()?);
        match tensor.dtype().size() {
            1 => self.gather::<1>(from, to),
            2 => self.gather::<2>(from, to),
            _ => self.gather::<4>(from, to),
        }
        Ok(packed)
    }

    fn gather<const SIZE: usize>(&self, from: &[u8], to: &mut [u8]) {
        let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
        let ([_, second, third, length], strides) = (self.lengths, self.strides);
        for (index, row) in to.chunks_exact_mut(self.padded).enumerate() {
            let outer = index / third;
            let mut at =
                outer / second * strides[0] + outer % second * strides[1] + index % third * strides[2];
            for element in &mut row[..length] {
                *element = from[at];
                at += strides[3];
            }
        }
    }
}

/// Arranges tensors of one type on the device.
#[derive(Clone)]
pub(super) struct Arranger(Function);

impl Arranger {
    pub(super) fn new(setup: &mut Setup<'_>, dtype: DType) -> Self {
        let source = Source::new("arrange", 256).define("Cell", format!("u{}", 8 * dtype.size()));
        Self(setup.function(source.text(header!("products/arrange.h"))))
    }

    pub(super) fn arrange(&self, call: &mut Call<'_>, source: &Operand, layout: &Layout) -> Result<Operand> {
        if layout.changes_nothing() {
            return Ok(source.part(0, &layout.shape()));
        }
        let result = call.scratch(source.dtype, &layout.shape())?;
        let count = result.len();
        call.launch_over(
            &self.0,
            count,
            &[&result, source, &layout.lengths, &layout.strides, &layout.padded, &count],
        )?;
        Ok(result)
    }
}

/// An input that is read in a [`Layout`].
pub(super) enum Factor {
    Packed(Operand),
    Input(usize, Arranger),
}

impl Factor {
    /// `layout` gives nothing for a shape that the operator's rule will refuse.
    pub(super) fn new(
        setup: &mut Setup<'_>,
        input: usize,
        layout: impl FnOnce(&[usize]) -> Option<Layout>,
    ) -> Result<Self> {
        if let Some(tensor) = setup.node.constant(input).filter(|tensor| !tensor.is_empty())
            && let Some(layout) = layout(tensor.shape())
        {
            setup.absorb(input);
            return setup.upload(&layout.pack(tensor)?).map(Self::Packed);
        }
        Ok(Self::Input(input, Arranger::new(setup, setup.input_type(input)?)))
    }

    /// The operand, with the layout's [`shape`](Layout::shape).
    pub(super) fn get(&self, call: &mut Call<'_>, layout: &Layout) -> Result<Operand> {
        match self {
            Self::Packed(operand) => Ok(operand.clone()),
            Self::Input(input, arranger) => {
                let source = call.input(*input)?;
                arranger.arrange(call, &source, layout)
            }
        }
    }
}
