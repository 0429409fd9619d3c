//! The two types in which real arithmetic is done.

use sardonyx_simd::gemm::{Matrix, Output, batched_gemm};

use crate::prelude::*;

/// `f32` or `f64`.
pub(crate) trait Real:
    Element + bytemuck::Pod + num_traits::Float + num_traits::NumAssign + Into<f64>
{
    fn of(value: f64) -> Self;

    fn wide(self) -> f64 {
        self.into()
    }
}

impl Real for f32 {
    fn of(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    fn of(value: f64) -> Self {
        value
    }
}

/// The sizes of a matrix product whose left factor is row-major.
pub(crate) struct Product {
    pub(crate) rows: usize,
    pub(crate) depth: usize,
    pub(crate) columns: usize,
    /// The distances between the rows and between the columns of the right factor.
    pub(crate) b_strides: [usize; 2],
    /// The distance between the rows of the result.
    pub(crate) y_stride: usize,
}

impl Product {
    /// `y = a × b`.
    pub(crate) fn run<T: Real>(&self, cpu: &Cpu, a: &[T], b: &[T], y: &mut [T]) {
        let Self { rows, depth, columns, b_strides, y_stride } = *self;
        if T::DTYPE == DType::F32 {
            let a = Matrix::row_major(bytemuck::cast_slice(a), rows, depth);
            let b = Matrix::strided(bytemuck::cast_slice(b), [depth, columns], b_strides);
            return batched_gemm(cpu, &[], a, b, Output::new(bytemuck::cast_slice_mut(y), y_stride));
        }
        let mut lines: Vec<_> = y.chunks_mut(y_stride).take(rows).map(|line| &mut line[..columns]).into_vec();
        cpu.pool.for_each_rows(&mut lines, 1, depth * columns, |first, lines| {
            for (row, line) in (first..).zip(lines) {
                line.fill(T::zero());
                for (k, &a) in a[row * depth..][..depth].iter().enumerate() {
                    line.iter_mut()
                        .zip(b[k * b_strides[0]..].iter().step_by(b_strides[1]))
                        .for_each(|(y, &b)| *y += a * b);
                }
            }
        });
    }
}
