//! Combining the elements along one axis, in an order that does not depend on the number of threads.

use sardonyx_simd::math::Binary;
use sardonyx_simd::{Isa, rows};

use super::Lanes;
use crate::elementwise::Number;
use crate::prelude::*;

/// Longer rows are folded in pieces, which threads can share.
const PIECE: usize = 16 * 1024;
/// The columns that are folded together, few enough for their totals to stay in the first-level cache.
const STRIP: usize = 2048;
/// Shorter runs do not repay the call of a vector kernel.
const SHORT: usize = 16;

/// How two elements combine.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
    Sum,
    Product,
    Max,
    Min,
}

/// Evaluates `$body` with `$combine` as the function of a fold, so that each gets a loop of its own.
macro_rules! specialize {
    ($fold:expr, |$combine:ident| $body:expr) => {
        specialize!($fold, $combine, $body, Sum plus, Product times, Max greater, Min lesser)
    };
    ($fold:expr, $combine:ident, $body:expr, $($variant:ident $method:ident),*) => {
        match $fold {
            $(Fold::$variant => {
                let $combine = T::$method;
                $body
            })*
        }
    };
}

/// The rows and strips of a fold, which `f32` hands to vector kernels.
pub(crate) trait Folded: Number {
    fn fold_row(_: Isa, fold: Fold, row: &[Self]) -> Self {
        fold.plain_row(row)
    }

    fn fold_into(_: Isa, fold: Fold, totals: &mut [Self], row: &[Self]) {
        fold.plain_into(totals, row);
    }

    /// Sums columns so that the error does not grow with their length, if the type needs that.
    fn sum_long_columns(_: &Cpu, _: &[Self], _: Lanes, _: &mut [Self]) -> bool {
        false
    }
}

macro_rules! plainly_folded {
    ($($rust:ty),*) => { $(impl Folded for $rust {})* };
}

plainly_folded!(f64, i8, i16, i32, i64, u8, u16, u32, u64);

impl Folded for f32 {
    fn fold_row(isa: Isa, fold: Fold, row: &[f32]) -> f32 {
        match fold {
            Fold::Sum if row.len() >= SHORT => rows::sum(isa, row),
            Fold::Max if row.len() >= SHORT => rows::max(isa, row),
            Fold::Min if row.len() >= SHORT => rows::min(isa, row),
            _ => fold.plain_row(row),
        }
    }

    fn fold_into(isa: Isa, fold: Fold, totals: &mut [f32], row: &[f32]) {
        let function = match fold {
            _ if row.len() < SHORT => return fold.plain_into(totals, row),
            Fold::Sum => Binary::Add,
            Fold::Product => Binary::Mul,
            Fold::Max => Binary::Max,
            Fold::Min => Binary::Min,
        };
        function.apply_in_place(isa, totals, row);
    }

    fn sum_long_columns(cpu: &Cpu, input: &[f32], lanes: Lanes, sums: &mut [f32]) -> bool {
        rows::column_sums(cpu, input, lanes.length, lanes.inner, 1.0, sums);
        true
    }
}

impl Fold {
    /// The result for no elements.
    pub(super) fn identity<T: Number>(self) -> T {
        match self {
            Self::Sum => T::ZERO,
            Self::Product => T::ONE,
            Self::Max => T::LOWEST,
            Self::Min => T::HIGHEST,
        }
    }

    fn plain_row<T: Number>(self, row: &[T]) -> T {
        specialize!(self, |combine| row.iter().copied().reduce(combine).unwrap_or(self.identity()))
    }

    fn plain_into<T: Number>(self, totals: &mut [T], row: &[T]) {
        specialize!(self, |combine| totals
            .iter_mut()
            .zip(row)
            .for_each(|(total, &x)| *total = combine(*total, x)));
    }

    /// The result for all of `values`.
    pub(crate) fn all<T: Folded>(self, cpu: &Cpu, values: &[T]) -> T {
        if values.len() <= PIECE {
            return T::fold_row(cpu.isa, self, values);
        }
        let mut pieces = filled(T::ZERO, values.len().div_ceil(PIECE));
        cpu.pool.for_each_rows(&mut pieces, 1, PIECE, |first, totals| {
            let pieces = values[first * PIECE..].chunks(PIECE);
            totals
                .iter_mut()
                .zip(pieces)
                .for_each(|(total, piece)| *total = T::fold_row(cpu.isa, self, piece));
        });
        self.all(cpu, &pieces)
    }

    /// Writes the result for each lane of an input that is not empty.
    pub(super) fn lanes<T: Folded>(self, cpu: &Cpu, input: &[T], lanes: Lanes, totals: &mut [T]) {
        let Lanes { length, inner } = lanes;
        if inner == 1 && length > 4 * PIECE {
            totals
                .iter_mut()
                .zip(input.chunks_exact(length))
                .for_each(|(total, row)| *total = self.all(cpu, row));
        } else if inner == 1 {
            cpu.pool.for_each_rows(totals, 1, length, |first, totals| {
                let rows = input[first * length..].chunks_exact(length);
                totals.iter_mut().zip(rows).for_each(|(total, row)| *total = T::fold_row(cpu.isa, self, row));
            });
        } else if !(self == Self::Sum && length > SHORT && T::sum_long_columns(cpu, input, lanes, totals)) {
            cpu.pool.for_each_rows(totals, 1, length, |first, totals| {
                for (lane, run) in lanes.runs(first, totals) {
                    for (start, totals) in (lanes.start(lane)..).step_by(STRIP).zip(run.chunks_mut(STRIP)) {
                        let width = totals.len();
                        let row = |step: usize| &input[start + step * inner..][..width];
                        totals.copy_from_slice(row(0));
                        (1..length).for_each(|step| T::fold_into(cpu.isa, self, totals, row(step)));
                    }
                }
            });
        }
    }
}
