//! The products and activations of a recurrent layer, in each precision.

use num_traits::Float;
use sardonyx_ir::ops::GateFunction;
use sardonyx_simd::gemm::{Matrix, Output, PackedMatrix, gemm};
use sardonyx_simd::math::Unary;

use crate::prelude::*;

pub(super) trait Real: Element + Float + From<f32> {
    type Weights: Send + Sync;

    /// Prepares weights that are stored as one row of `depth` for each column of the product.
    fn pack(cpu: &Cpu, rows: &[Self], columns: usize, depth: usize) -> Result<Self::Weights>;

    /// `output = input * weights + bias`, for `rows` rows.
    fn multiply(
        cpu: &Cpu,
        rows: usize,
        input: &[Self],
        weights: &Self::Weights,
        bias: Option<&[Self]>,
        output: &mut [Self],
    );

    fn bytes(weights: &Self::Weights) -> usize;

    fn activate(_cpu: &Cpu, function: GateFunction, values: &mut [Self]) {
        values.iter_mut().for_each(|x| *x = evaluate(function, *x));
    }
}

fn evaluate<T: Real>(function: GateFunction, x: T) -> T {
    use GateFunction::*;
    let (zero, one, real) = (T::zero(), T::one(), <T as From<f32>>::from);
    match function {
        Relu if x < zero => zero,
        LeakyRelu(alpha) if x < zero => real(alpha) * x,
        ThresholdedRelu(alpha) if x <= real(alpha) => zero,
        Elu(alpha) if x < zero => real(alpha) * x.exp_m1(),
        Relu | LeakyRelu(_) | ThresholdedRelu(_) | Elu(_) => x,
        Tanh => x.tanh(),
        Sigmoid => (one + (-x).exp()).recip(),
        Affine(alpha, beta) => real(alpha) * x + real(beta),
        ScaledTanh(alpha, beta) => real(alpha) * (real(beta) * x).tanh(),
        HardSigmoid(alpha, beta) => (real(alpha) * x + real(beta)).clamp(zero, one),
        Softsign => x / (one + x.abs()),
        Softplus => x.max(zero) + (-x.abs()).exp().ln_1p(),
    }
}

impl Real for f32 {
    type Weights = PackedMatrix;

    fn pack(cpu: &Cpu, rows: &[f32], columns: usize, depth: usize) -> Result<PackedMatrix> {
        let matrix = Matrix::row_major(rows, columns, depth).transposed();
        PackedMatrix::pack(cpu, matrix.into()).map_err(|cause| error!(OutOfMemory, "{cause}"))
    }

    fn multiply(
        cpu: &Cpu,
        rows: usize,
        input: &[f32],
        weights: &PackedMatrix,
        bias: Option<&[f32]>,
        output: &mut [f32],
    ) {
        let output = Output { bias, ..Output::new(output, weights.columns()) };
        gemm(cpu, Matrix::row_major(input, rows, weights.rows()), weights, output);
    }

    fn bytes(weights: &PackedMatrix) -> usize {
        weights.bytes()
    }

    fn activate(cpu: &Cpu, function: GateFunction, values: &mut [f32]) {
        let vectorized = match function {
            GateFunction::Tanh => Unary::Tanh,
            GateFunction::Sigmoid => Unary::Sigmoid,
            GateFunction::Softplus => Unary::Softplus,
            GateFunction::Elu(alpha) => Unary::Elu { alpha },
            _ => return values.iter_mut().for_each(|x| *x = evaluate(function, *x)),
        };
        vectorized.apply_in_place(cpu.isa, values);
    }
}

impl Real for f64 {
    /// The rows as they are stored, and their length.
    type Weights = (Vec<f64>, usize);

    fn pack(_: &Cpu, rows: &[f64], _: usize, depth: usize) -> Result<Self::Weights> {
        Ok((rows.iter().copied().into_vec(), depth))
    }

    fn multiply(
        cpu: &Cpu,
        rows: usize,
        input: &[f64],
        (weights, depth): &Self::Weights,
        bias: Option<&[f64]>,
        output: &mut [f64],
    ) {
        let columns = output.len() / rows.max(1);
        cpu.pool.for_each_rows(output, 1, *depth, |first, part| {
            for (index, y) in (first..).zip(part) {
                let (x, w) =
                    (&input[index / columns * depth..][..*depth], &weights[index % columns * depth..]);
                *y = x
                    .iter()
                    .zip(w)
                    .fold(bias.map_or(0.0, |bias| bias[index % columns]), |sum, (x, w)| sum + x * w);
            }
        });
    }

    fn bytes((weights, _): &Self::Weights) -> usize {
        size_of_val(&weights[..])
    }
}
