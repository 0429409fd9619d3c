//! Sums down the columns of matrices, which is global average pooling when channels are last.

use super::load_at;
use crate::Cpu;
use crate::math::{Binary, Floats, in_steps};
use crate::pool::with_scratch;
use crate::simd::{Simd, kernel};

/// The rows that are added up in registers before the sum moves on to the next columns.
const BAND: usize = 16;
/// The rows of one task. Their number is fixed, so that the order of the additions is too.
const PIECE: usize = 256;

/// For each matrix of `rows` by `columns` in `input`, writes the sum of each column times `factor`.
///
/// # Panics
/// If `output` is not whole rows, or `input` does not have `rows` rows for each of them.
pub fn column_sums(cpu: &Cpu, input: &[f32], rows: usize, columns: usize, factor: f32, output: &mut [f32]) {
    assert!(output.len().is_multiple_of(columns), "{} sums are not whole rows of {columns}", output.len());
    assert_eq!(
        Some(input.len()),
        output.len().checked_mul(rows),
        "the input is not {rows} rows for each sum"
    );
    let pieces = rows.div_ceil(PIECE);
    if pieces > 1 {
        return with_scratch(output.len() * pieces, |partial| {
            sum_pieces(cpu, input, rows, columns, partial);
            column_sums(cpu, partial, pieces, columns, factor, output);
        });
    }
    sum_pieces(cpu, input, rows, columns, output);
    Binary::Mul.apply_in_place(cpu.isa, output, &[factor]);
}

fn sum_pieces(cpu: &Cpu, input: &[f32], rows: usize, columns: usize, sums: &mut [f32]) {
    let pieces = rows.div_ceil(PIECE).max(1);
    cpu.pool.for_each_rows(sums, columns, rows.min(PIECE) * columns, |first, sums| {
        for (index, sums) in (first..).zip(sums.chunks_exact_mut(columns)) {
            let (matrix, start) = (index / pieces, index % pieces * PIECE);
            let piece = &input[(matrix * rows + start) * columns..][..PIECE.min(rows - start) * columns];
            sums.fill(0.0);
            cpu.isa.dispatch(kernel!(|s, piece: &'a [f32], sums: &'a mut [f32]| {
                for band in piece.chunks(BAND * sums.len()) {
                    add_band(s, band, sums);
                }
            }));
        }
    });
}

#[inline(always)]
fn add_band<S: Simd>(s: S, band: &[f32], sums: &mut [f32]) {
    let (columns, rows) = (sums.len(), band.len() / sums.len());
    // SAFETY: the steps stay within a row, and the band has `rows` of them.
    unsafe {
        in_steps!(S, 4, columns, |at, count, N| {
            let mut total = Floats::<S, N>::splat(s, 0.0);
            for row in 0..rows {
                total = total + load_at(s, band, row * columns + at, count);
            }
            (total + load_at(s, sums, at, count)).store(sums.as_mut_ptr().add(at), count)
        });
    }
}
