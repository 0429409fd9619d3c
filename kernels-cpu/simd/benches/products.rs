//! Benchmarks of matrix products and convolutions, at the sizes of common models, on one and two threads.
//!
//! Throughput counts the operations of the plain algorithm. Each case takes turns among copies of its weights,
//! so that they come from main memory, as they do in a model.

#![allow(missing_docs, reason = "criterion's macros declare public functions")]

mod common;

use bytemuck::{cast_slice, cast_slice_mut};
use common::{cpu, measure, square, tensor};
use criterion::{Criterion, criterion_group, criterion_main};
use sardonyx_simd::Cpu;
use sardonyx_simd::conv::{Convolution, Filters, Operands};
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::{
    self, BlockwiseMatrix, BlockwiseSource, Format, Matrix, OutOfMemory, Output, PackedMatrix,
};
use sardonyx_simd::integer::{Activations, Bytes, IntegerOutput, IntegerWeights, Rounding};

/// Measures `kernel` on copies of weights of `bytes`, which together outgrow the caches.
fn measure_cold<W>(
    criterion: &mut Criterion,
    name: &str,
    [work, bytes]: [usize; 2],
    pack: impl Fn(&Cpu) -> Result<W, OutOfMemory>,
    mut kernel: impl FnMut(&Cpu, &W),
) {
    let packer = cpu(2);
    let copies: Vec<W> = (0..((128 << 20) / bytes).min(500)).map(|_| pack(&packer).unwrap()).collect();
    let mut turns = copies.iter().cycle();
    measure(criterion, name, work, |cpu| kernel(cpu, turns.next().unwrap()));
}

fn matrices(criterion: &mut Criterion) {
    for [m, k, n] in [[1, 576, 1536], [16, 384, 1536], [128, 768, 3072], [384, 3072, 768]] {
        let (a, b, c, work) =
            (Matrix::row_major(tensor(m * k), m, k), &*tensor(k * n), tensor(m * n), 2 * m * k * n);
        measure_cold(
            criterion,
            &format!("f32/{m}x{k}x{n}"),
            [work, 4 * k * n],
            |cpu| PackedMatrix::pack(cpu, Matrix::row_major(b, k, n).into()),
            |cpu, b| gemm::gemm(cpu, a, b, Output::new(c, n)),
        );
        let scales = Matrix::row_major(b, k / 32, n).into();
        let source = BlockwiseSource {
            bytes: cast_slice(b),
            bits: 4,
            block_len: 32,
            rows: k,
            scales,
            zero_points: None,
        };
        measure_cold(
            criterion,
            &format!("int4/{m}x{k}x{n}"),
            [work, k * n / 2],
            |cpu| BlockwiseMatrix::pack(cpu, &[source]),
            |cpu, b| gemm::blockwise_gemm(cpu, a, b, Output::new(c, n)),
        );
    }
}

fn convolutions(criterion: &mut Criterion) {
    let layers = [
        [224, 3, 64, 7, 2],
        [56, 64, 256, 1, 1],
        [56, 64, 64, 3, 1],
        [28, 120, 40, 1, 1],
        [14, 256, 256, 3, 1],
        [14, 512, 512, 3, 2],
        [7, 512, 512, 3, 1],
        [7, 2048, 512, 1, 1],
    ];
    for [side, inputs, outputs, kernel, stride] in layers {
        let name = format!("{side}x{side}x{inputs}/{kernel}x{kernel}x{outputs}/stride={stride}");
        let (windows, shape) = (&square(side, kernel, stride), &[outputs, inputs, kernel, kernel]);
        let (size, weights) = ([1, windows[0].output, windows[1].output], &*tensor(shape.iter().product()));
        let (input, output) = (&*tensor(side * side * inputs), tensor(size[1] * size[2] * outputs));
        let (work, bytes) = (2 * size[1] * size[2] * weights.len(), cast_slice(weights));
        let filters = Filters {
            bytes,
            format: Format::F32,
            shape,
            groups: 1,
            strides: &[stride; 2],
            dilations: &[1; 2],
        };
        measure_cold(
            criterion,
            &format!("f32/{name}"),
            [work, bytes.len()],
            |cpu| Convolution::new(cpu, filters, Some(&size)),
            |cpu, filters| {
                filters.run(
                    cpu,
                    Operands { batch: 1, windows, input, bias: None, epilogue: Epilogue::NONE, output },
                )
            },
        );
        let input = Activations {
            bytes: Bytes { values: &cast_slice(input)[..input.len()], signed: false },
            zero_point: 3,
        };
        let (scales, len) = (&weights[..outputs], output.len());
        measure_cold(
            criterion,
            &format!("int8/{name}"),
            [work, weights.len()],
            |cpu| {
                IntegerWeights::filters(
                    cpu,
                    Bytes { values: &bytes[..weights.len()], signed: true },
                    shape,
                    1,
                    &[0],
                )
            },
            |cpu, filters| {
                let values = &mut cast_slice_mut(output)[..len];
                let rounding = Rounding { zero_point: 0, bounds: [0, 255] };
                let output = IntegerOutput::Requantized { values, scales, bias: None, rounding };
                filters.convolve(cpu, 1, windows, input, output);
            },
        );
    }
}

criterion_group!(benches, matrices, convolutions);
criterion_main!(benches);
