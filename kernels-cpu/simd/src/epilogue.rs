//! Elementwise work that follows a product or a convolution, done while each output tile is in the cache.

use crate::Isa;
pub use crate::activation::Activation;
use crate::math::{Binary, BinaryBlock, Source, Target, Unary, UnaryBlock};
use crate::simd::Simd;

/// The other value of a binary [`Stage`].
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// One value for all.
    Scalar(f32),
    /// One value for each column, or channel, of the output.
    PerColumn(&'a [f32]),
    /// A tensor laid out like the output.
    Full(&'a [f32]),
}

/// One step of an [`Epilogue`], which takes the value so far, `x`.
#[derive(Clone, Copy, Debug)]
pub enum Stage<'a> {
    /// `function(x)`.
    Unary(Unary),
    /// `function(x, operand)`.
    Binary(Binary, Operand<'a>),
    /// `function(operand, x)`.
    Reversed(Binary, Operand<'a>),
}

/// A short list of stages, applied in order to each output value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    stages: &'a [Stage<'a>],
}

/// An [`Epilogue`] taken apart for a kernel that does the commonest stages in registers, in this order.
#[derive(Clone, Copy, Debug)]
pub struct SplitEpilogue<'a> {
    /// A tensor laid out like the output, to add.
    pub residual: Option<&'a [f32]>,
    /// What follows the addition.
    pub activation: Activation,
    /// What is left.
    pub rest: Epilogue<'a>,
}

/// A rectangle of an output.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    /// The index of its first value in the output, and so in [`Operand::Full`].
    pub offset: usize,
    /// The index of its first column in [`Operand::PerColumn`].
    pub first_column: usize,
    /// Its height.
    pub rows: usize,
    /// Its width.
    pub columns: usize,
    /// The distance between its rows.
    pub row_stride: usize,
}

impl<'a> Epilogue<'a> {
    /// The epilogue that changes nothing.
    pub const NONE: Self = Self { stages: &[] };

    /// The epilogue of these stages.
    pub const fn new(stages: &'a [Stage<'a>]) -> Self {
        Self { stages }
    }

    /// Whether there is no stage.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.stages.is_empty()
    }

    /// The rough cost of one value, as in [`Unary::cost`].
    pub fn cost(self) -> usize {
        self.stages
            .iter()
            .map(|stage| if let Stage::Unary(function) = stage { function.cost() } else { 1 })
            .sum()
    }

    /// Checks that the operands suit an output of `len` values in `columns` columns.
    ///
    /// # Panics
    /// If one does not.
    pub fn check(self, columns: usize, len: usize) {
        for stage in self.stages {
            if let Stage::Binary(_, operand) | Stage::Reversed(_, operand) = stage {
                let (found, expected) = match operand {
                    Operand::Scalar(_) => continue,
                    Operand::PerColumn(values) => (values.len(), columns),
                    Operand::Full(values) => (values.len(), len),
                };
                assert_eq!(found, expected, "an operand of the epilogue has the wrong length");
            }
        }
    }

    /// Takes off a leading addition of a tensor, and then a leading activation.
    pub fn split(self) -> SplitEpilogue<'a> {
        let (residual, mut stages) = match self.stages {
            [
                Stage::Binary(Binary::Add, Operand::Full(residual))
                | Stage::Reversed(Binary::Add, Operand::Full(residual)),
                rest @ ..,
            ] => (Some(*residual), rest),
            all => (None, all),
        };
        let activation = Activation::take(&mut stages);
        SplitEpilogue { residual, activation, rest: Self::new(stages) }
    }

    /// Applies the stages to all of `output`, whose rows have `columns` values, on one thread.
    ///
    /// # Panics
    /// If `output` is not whole rows, or as [`check`](Self::check) does.
    pub fn apply(self, isa: Isa, output: &mut [f32], columns: usize) {
        struct Whole<'a>(Epilogue<'a>, &'a mut [f32], Tile);
        impl crate::simd::Kernel for Whole<'_> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd>(self, s: S) {
                // SAFETY: the tile is the whole output, against which the operands were checked.
                unsafe { self.0.apply_to_tile(s, self.1.as_mut_ptr(), self.2) };
            }
        }
        assert!(output.len().is_multiple_of(columns), "{} values are not rows of {columns}", output.len());
        self.check(columns, output.len());
        let rows = output.len() / columns.max(1);
        isa.dispatch(Whole(
            self,
            output,
            Tile { offset: 0, first_column: 0, rows, columns, row_stride: columns },
        ));
    }

    /// Applies the stages to one tile of the output that starts at `output`.
    ///
    /// Each stage is a call, so a tile should have a few hundred values or more.
    ///
    /// # Safety
    /// The tile lies within the output and within the sizes that passed [`check`](Self::check), and no other
    /// thread touches it.
    #[inline(always)]
    pub unsafe fn apply_to_tile<S: Simd>(self, s: S, output: *mut f32, tile: Tile) {
        let Tile { offset, first_column, rows, columns, row_stride } = tile;
        let target = Target { start: output.wrapping_add(offset), row_stride, rows, columns };
        let x = target.as_source();
        let source = |operand: &Operand| match operand {
            Operand::Scalar(value) => Source::scalar(value),
            Operand::PerColumn(values) => Source::rows(values.as_ptr().wrapping_add(first_column), 0),
            Operand::Full(values) => Source::rows(values.as_ptr().wrapping_add(offset), row_stride),
        };
        for stage in self.stages {
            // SAFETY: the caller vouches for the tile, in the output and in the operands.
            unsafe {
                match stage {
                    Stage::Unary(function) => s.call(UnaryBlock::new(*function, x, target)),
                    Stage::Binary(function, other) => {
                        s.call(BinaryBlock::new(*function, x, source(other), target))
                    }
                    Stage::Reversed(function, other) => {
                        s.call(BinaryBlock::new(*function, source(other), x, target))
                    }
                }
            }
        }
    }
}
