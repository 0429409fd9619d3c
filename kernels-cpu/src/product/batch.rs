//! Where the matrices of a product lie, and the product itself for types that have no tuned kernel.

use sardonyx_simd::gemm::BatchAxis;
use smallvec::SmallVec;

use crate::elementwise::Number;
use crate::prelude::*;

pub(super) struct Batch {
    /// Outermost first.
    pub(super) axes: SmallVec<[BatchAxis; 4]>,
    pub(super) rows: usize,
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// The distances between rows and between columns.
    pub(super) a_strides: [usize; 2],
    pub(super) b_strides: [usize; 2],
}

/// The batch axes of an operand, and the shape and strides of its matrices.
fn matrices(shape: &[usize], is_left: bool, is_transposed: bool) -> (&[usize], [usize; 2], [usize; 2]) {
    match *shape {
        [ref batch @ .., rows, columns] if is_transposed => (batch, [columns, rows], [1, columns]),
        [ref batch @ .., rows, columns] => (batch, [rows, columns], [columns, 1]),
        _ if is_left => (&[], [1, shape[0]], [shape[0], 1]),
        _ => (&[], [shape[0], 1], [1, shape[0]]),
    }
}

impl Batch {
    /// For operands that the shape rule has accepted.
    pub(super) fn new(a: &[usize], b: &[usize], [transpose_a, transpose_b]: [bool; 2]) -> Self {
        let (a_batch, [rows, depth], a_strides) = matrices(a, true, transpose_a);
        let (b_batch, [_, columns], b_strides) = matrices(b, false, transpose_b);
        let mut batch = Self { axes: SmallVec::new(), rows, depth, columns, a_strides, b_strides };
        let (mut a_step, mut b_step) = (rows * depth, depth * columns);
        for back in 0..a_batch.len().max(b_batch.len()) {
            let [a_len, b_len] =
                [a_batch, b_batch].map(|batch| batch.iter().nth_back(back).copied().unwrap_or(1));
            if b_len == 1 && batch.axes.is_empty() && !transpose_a {
                // Matrices that share their right operand are one tall matrix.
                batch.rows *= a_len;
            } else {
                let stride = |len, step| if len == 1 { 0 } else { step };
                let (a_stride, b_stride) = (stride(a_len, a_step), stride(b_len, b_step));
                batch.axes.insert(0, BatchAxis { len: a_len.max(b_len), a_stride, b_stride });
            }
            (a_step, b_step) = (a_step * a_len, b_step * b_len);
        }
        batch
    }

    /// Where the operands of one product start.
    fn starts(&self, mut product: usize) -> [usize; 2] {
        self.axes.iter().rev().fold([0, 0], |[a, b], axis| {
            let position = product % axis.len;
            product /= axis.len;
            [a + position * axis.a_stride, b + position * axis.b_stride]
        })
    }

    pub(super) fn multiply<T: Number>(&self, cpu: &Cpu, a: &[T], b: &[T], y: &mut [T]) {
        let Self { rows, depth, columns, a_strides, b_strides, .. } = *self;
        cpu.pool.for_each_rows(y, columns, columns * depth, |first, y| {
            y.fill(T::ZERO);
            for (row, sums) in (first..).zip(y.chunks_exact_mut(columns)) {
                let [a_start, b_start] = self.starts(row / rows);
                let factors =
                    || (0..depth).map(|k| a[a_start + row % rows * a_strides[0] + k * a_strides[1]]);
                // Either order reads `b` in sequence, and both add the same terms in the same order.
                if b_strides[0] == 1 {
                    for (column, sum) in sums.iter_mut().enumerate() {
                        let terms = factors().zip(&b[b_start + column * b_strides[1]..][..depth]);
                        *sum = terms.fold(T::ZERO, |sum, (a, &b)| sum.plus(a.times(b)));
                    }
                } else {
                    for (k, a) in factors().enumerate() {
                        let b = &b[b_start + k * b_strides[0]..][..columns];
                        sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum = sum.plus(a.times(b)));
                    }
                }
            }
        });
    }
}
