//! Benchmarks of the kernels other than products, at the sizes of common models, on one and two threads.
//!
//! Throughput counts floating-point operations for attention and convolution, and values for the rest.

#![allow(missing_docs, reason = "criterion's macros declare public functions")]

mod common;

use std::hint::black_box;

use common::{cpu, measure, square, tensor};
use criterion::{Criterion, criterion_group, criterion_main};
use sardonyx_simd::attention::{Attention, Heads, Mask, MaskValues, Strides};
use sardonyx_simd::depthwise::Depthwise;
use sardonyx_simd::elementwise::{Input, Program};
use sardonyx_simd::epilogue::{Epilogue, Stage};
use sardonyx_simd::math::{Binary, Unary};
use sardonyx_simd::pooling::{Pooling, Reduction};
use sardonyx_simd::rows::{self, Normalization, Statistics};
use sardonyx_simd::transpose::transpose;

fn pool(criterion: &mut Criterion) {
    measure(criterion, "pool/dispatch", 1, |cpu| cpu.pool.run(2, &|task| _ = black_box(task)));
}

fn elementwise(criterion: &mut Criterion) {
    let (input, output) = (&*tensor(1 << 18), tensor(1 << 18));
    for function in
        [Unary::Relu, Unary::HardSwish, Unary::Swish { alpha: 1.0 }, Unary::Gelu, Unary::Tanh, Unary::Exp]
    {
        let (program, shape) = (Program::unary(function), &[1 << 15]);
        measure(criterion, &format!("unary/{function:?}"), shape[0], |cpu| {
            program.run(
                cpu,
                &[Input::Tensor { values: &input[..shape[0]], shape }],
                &mut output[..shape[0]],
                shape,
            );
        });
    }
    let program = Program::binary(Binary::Mul);
    for (shape, other) in [
        ([784, 120], [1, 120]),
        ([784, 120], [784, 1]),
        ([30000, 3], [1, 3]),
        ([30000, 3], [30000, 1]),
        ([4, 32], [4, 32]),
    ] {
        let inputs =
            [&shape, &other].map(|shape| Input::Tensor { values: &input[..shape[0] * shape[1]], shape });
        let output = &mut output[..shape[0] * shape[1]];
        measure(criterion, &format!("broadcast/{shape:?}{other:?}"), output.len(), |cpu| {
            program.run(cpu, &inputs, output, &shape)
        });
    }
}

fn rows(criterion: &mut Criterion) {
    for (count, row_len) in [(128, 384), (128, 768), (40, 6625)] {
        let (input, output, scale) =
            (tensor(count * row_len), tensor(count * row_len), Some(&*tensor(row_len)));
        let (size, len) = (format!("{count}x{row_len}"), input.len());
        let normalization = Normalization { row_len, centered: true, epsilon: 1e-5, scale, bias: scale };
        measure(criterion, &format!("rows/softmax/{size}"), len, |cpu| {
            rows::softmax(cpu, input, output, row_len)
        });
        measure(criterion, &format!("rows/normalize/{size}"), len, |cpu| {
            normalization.run(cpu, input, output, Statistics::default())
        });
        measure(criterion, &format!("rows/column_sums/{size}"), len, |cpu| {
            rows::column_sums(cpu, input, count, row_len, 1.0, &mut output[..row_len]);
        });
    }
}

fn transposes(criterion: &mut Criterion) {
    for (shape, permutation) in [
        ([1, 3, 50176], [0, 2, 1]),
        ([1, 50176, 3], [0, 2, 1]),
        ([1, 384, 1500], [0, 2, 1]),
        ([1, 512, 512], [0, 2, 1]),
        ([128, 12, 64], [1, 0, 2]),
    ] {
        let len = shape.iter().product();
        let (input, output) = (bytemuck::cast_slice(tensor(len)), bytemuck::cast_slice_mut(tensor(len)));
        measure(criterion, &format!("transpose/{shape:?}"), len, |cpu| {
            transpose(cpu, input, output, 4, &shape, &permutation)
        });
    }
}

fn windows(criterion: &mut Criterion) {
    let layers = [
        (112, 16, 3, 1),
        (112, 64, 3, 2),
        (56, 72, 3, 1),
        (56, 72, 5, 2),
        (28, 120, 5, 1),
        (14, 672, 3, 1),
        (7, 960, 5, 1),
        (40, 192, 5, 1),
        (160, 48, 3, 1),
        (56, 96, 7, 1),
        (28, 64, 9, 1),
    ];
    for (size, channels, kernel, stride) in layers {
        let windows = square(size, kernel, stride);
        let (input, output) = (tensor(size * size * channels), tensor(windows[0].output.pow(2) * channels));
        let weights = bytemuck::cast_slice(tensor(channels * kernel * kernel));
        let filters = Depthwise::new(&cpu(1), weights, channels, &[kernel; 2], None);
        let name = format!("depthwise/{size}x{size}x{channels}k{kernel}s{stride}");
        measure(criterion, &name, 2 * kernel * kernel * output.len(), |cpu| {
            filters.run(cpu, 1, &windows, input, Epilogue::new(&[Stage::Unary(Unary::Relu)]), output);
        });
    }
    let (input, output) = (tensor(112 * 112 * 64), tensor(56 * 56 * 64));
    let pooling = Pooling { reduction: Reduction::Max, batch: 1, channels: 64, windows: &square(112, 3, 2) };
    measure(criterion, "pooling/112x112x64k3s2", input.len(), |cpu| pooling.run(cpu, input, output));
}

fn attention(criterion: &mut Criterion) {
    let cases = [
        (12, 12, 16, 16, 32, "plain"),
        (8, 8, 40, 40, 15, "plain"),
        (12, 12, 128, 128, 32, "plain"),
        (12, 12, 128, 128, 64, "plain"),
        (12, 12, 128, 128, 64, "padded"),
        (12, 12, 197, 197, 64, "plain"),
        (12, 12, 384, 384, 64, "plain"),
        (6, 6, 1500, 1500, 64, "plain"),
        (8, 2, 512, 512, 128, "plain"),
        (9, 3, 128, 128, 64, "causal"),
        (9, 3, 128, 128, 64, "triangle"),
        (9, 3, 1, 129, 64, "plain"),
        (9, 3, 1, 2048, 64, "plain"),
        (32, 8, 1, 8192, 128, "plain"),
    ];
    for (heads, kv_heads, queries, keys, size, masking) in cases {
        let hidden = |i: usize| if masking == "padded" { i % keys >= keys - 3 } else { i % keys > i / keys };
        let terms: Vec<f32> = (0..queries * keys).map(|i| if hidden(i) { f32::MIN } else { 0.0 }).collect();
        let mask = Mask {
            values: MaskValues::Additive(&terms),
            strides: Strides { batch: 0, head: 0, position: keys },
            key_stride: 1,
        };
        let spec = Attention {
            batch: 1,
            heads,
            kv_heads,
            queries,
            keys,
            head_size: size,
            value_size: size,
            scale: 0.125,
            soft_cap: None,
            mask: ["padded", "triangle"].contains(&masking).then_some(mask),
            causal_offset: (masking == "causal").then_some(0),
            zero_masked_rows: false,
            zero_nan_rows: false,
        };
        let layout = if queries == 1 { Strides::heads_first } else { Strides::positions_first };
        let operand = |heads, positions| Heads {
            values: &*tensor(heads * positions * size),
            strides: layout(heads, positions, size),
        };
        let (query, key, value) = (operand(heads, queries), operand(kv_heads, keys), operand(kv_heads, keys));
        let output = tensor(query.values.len());
        let name = format!("attention/{heads}over{kv_heads}x{queries}x{keys}x{size}{masking}");
        measure(criterion, &name, 4 * heads * queries * keys * size, |cpu| {
            spec.run(cpu, query, key, value, Heads { values: output, strides: query.strides });
        });
    }
}

criterion_group!(benches, pool, elementwise, rows, transposes, windows, attention);
criterion_main!(benches);
