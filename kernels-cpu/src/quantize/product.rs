//! Exact products of bytes on the `f32` matrix product, which is run over depths short enough not to round.

use std::borrow::Cow;
use std::ops::Range;

use sardonyx_simd::elementwise::{Input, Program};
use sardonyx_simd::gemm::{BatchAxis, Matrix, Output, PackedMatrix, batched_gemm, gemm};
use sardonyx_simd::math::Binary;
use sardonyx_simd::pool::with_scratch;

use crate::elementwise::{cast, map};
use crate::prelude::*;

/// A byte less its zero point is at most 255 in magnitude, so this many products sum to less than 2^24.
const EXACT_DEPTH: usize = 256;

/// A tensor of bytes as `f32`, less zero points that broadcast to it once `ones` axes are appended to a vector.
pub(super) fn centred(cpu: &Cpu, x: &Tensor, zero_points: Option<&Tensor>, ones: usize) -> Result<Tensor> {
    let mut centred = cast(cpu, x, DType::F32)?;
    if let Some(zero_points) = zero_points {
        let mut shape = Lengths::from_slice(if zero_points.len() == 1 { &[] } else { zero_points.shape() });
        shape.extend(std::iter::repeat_n(1, if shape.len() == 1 { ones } else { 0 }));
        let zero_points = cast(cpu, zero_points, DType::F32)?;
        let inputs = [Input::Output, Input::Tensor { values: zero_points.as_slice()?, shape: &shape }];
        Program::binary(Binary::Sub).run(cpu, &inputs, centred.as_mut_slice()?, x.shape());
    }
    Ok(centred)
}

fn pieces(depth: usize) -> impl Iterator<Item = Range<usize>> {
    (0..depth).step_by(EXACT_DEPTH).map(move |start| start..depth.min(start + EXACT_DEPTH))
}

/// Adds up what `multiply` gives for each piece of the depth.
pub(super) fn accumulate(
    cpu: &Cpu,
    depth: usize,
    sums: &mut [i32],
    multiply: &dyn Fn(Range<usize>, &mut [f32]),
) {
    if depth == 0 {
        sums.fill(0);
    }
    with_scratch(sums.len(), |partial: &mut [f32]| {
        for piece in pieces(depth) {
            let is_first = piece.start == 0;
            multiply(piece, partial);
            if is_first {
                map(cpu, partial, sums, to_integer);
                continue;
            }
            cpu.pool.for_each_rows(sums, 1, 1, |first, sums| {
                sums.iter_mut()
                    .zip(&partial[first..])
                    .for_each(|(sum, &x)| *sum = sum.wrapping_add(to_integer(x)));
            });
        }
    });
}

/// Converts a whole number through the bits of a sum, which vectorizes where a saturating `as` does not.
fn to_integer(x: f32) -> i32 {
    (f64::from(x) + (3u64 << 51) as f64).to_bits() as i32
}

pub(super) fn compile(_: &ops::MatMulInteger, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
    let zero_points = node.constant(3);
    let is_fixed = |weights: &&Tensor| {
        weights.rank() == 2 && !weights.is_empty() && (zero_points.is_some() || node.input(3).is_none())
    };
    // The shape rule has checked the zero points only if it knew the rank of the first factor.
    let is_checked = node.fact(0).is_some_and(|fact| fact.rank().is_some())
        && node.graph().fact(node.output()).rank().is_some();
    let Some(weights) = node.constant(1).filter(is_fixed).filter(|_| is_checked) else {
        return Ok(Box::new(ops::MatMulInteger));
    };
    let (weights, [depth, columns]) =
        (centred(cpu, weights, zero_points, 0)?, [0, 1].map(|axis| weights.shape()[axis]));
    let pack = |piece: Range<usize>| {
        let matrix = Matrix::row_major(&weights.as_slice()?[piece.start * columns..], piece.len(), columns);
        PackedMatrix::pack(cpu, matrix.into()).map_err(|cause| error!(OutOfMemory, "{cause}"))
    };
    Ok(Box::new(PackedProduct { pieces: pieces(depth).map(pack).collect::<Result<_>>()?, depth, columns }))
}

struct PackedProduct {
    pieces: Vec<PackedMatrix>,
    depth: usize,
    columns: usize,
}

impl Compute for PackedProduct {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let a = centred(cpu, inputs.tensor(0)?, inputs.optional(2), 1)?;
        let (rows, a) = (a.len() / self.depth, a.as_slice::<f32>()?);
        accumulate(cpu, self.depth, outputs.slice(0)?, &|piece, partial| {
            let a = Matrix::strided(&a[piece.start..], [rows, piece.len()], [self.depth, 1]);
            gemm(cpu, a, &self.pieces[piece.start / EXACT_DEPTH], Output::new(partial, self.columns));
        });
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        "integer product in f32, packed".into()
    }

    fn absorbs(&self, input: usize) -> bool {
        input == 1
    }

    fn weight_bytes(&self) -> usize {
        self.pieces.iter().map(PackedMatrix::bytes).sum()
    }
}

impl Compute for ops::MatMulInteger {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let a = centred(cpu, inputs.tensor(0)?, inputs.optional(2), 1)?;
        let b = centred(cpu, inputs.tensor(1)?, inputs.optional(3), 0)?;
        let length = |x: &Tensor, from_end: usize| x.shape().iter().rev().nth(from_end).copied().unwrap_or(1);
        let (rows, depth, columns) =
            (length(&a, 1), length(&a, 0), if b.rank() == 1 { 1 } else { length(&b, 0) });
        let (mut batch, mut strides) = (Vec::new(), [rows * depth, depth * columns]);
        for from_end in 2..a.rank().max(b.rank()) {
            let lengths = [length(&a, from_end), length(&b, from_end)];
            let [a_stride, b_stride] = [0, 1].map(|side| if lengths[side] == 1 { 0 } else { strides[side] });
            batch.insert(0, BatchAxis { len: lengths[0].max(lengths[1]), a_stride, b_stride });
            strides = [strides[0] * lengths[0], strides[1] * lengths[1]];
        }
        let (a, b) = (a.as_slice::<f32>()?, b.as_slice::<f32>()?);
        accumulate(cpu, depth, outputs.slice(0)?, &|piece, partial| {
            let a = Matrix::strided(&a[piece.start..], [rows, piece.len()], [depth, 1]);
            let b = Matrix::strided(&b[piece.start * columns..], [piece.len(), columns], [columns, 1]);
            batched_gemm(cpu, &batch, a, b, Output::new(partial, columns));
        });
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        "integer product in f32".into()
    }
}
