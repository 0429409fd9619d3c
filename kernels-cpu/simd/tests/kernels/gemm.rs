//! Matrix products in `f32`.

use half::{bf16, f16};
use proptest::prelude::*;
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::{
    BatchAxis, BlockwiseMatrix, BlockwiseSource, Format, Matrix, MatrixBytes, Output, PackedMatrix,
    batched_gemm, blockwise_gemm, gemm, rounded_gemm,
};

use crate::harness::{Finish, UNWRITTEN, all_cpus, check, misaligned, noise, same, sum_tolerance};

/// Rows, depth and columns.
pub(crate) fn sizes() -> impl Strategy<Value = [usize; 3]> {
    prop_oneof![
        3 => [0..20usize, 0..40usize, 0..80usize],
        2 => [1..3usize, 100..700usize, 60..300usize],
        1 => [20..70usize, 100..400usize, 60..150usize],
        1 => [200..600usize, 1..30usize, 1..40usize],
    ]
}

/// Dense or gapped, by rows or by columns.
fn strides(kind: usize, [rows, columns]: [usize; 2]) -> [usize; 2] {
    [[columns, 1], [columns + 3, 1], [1, rows], [2, 2 * rows + 1]][kind]
}

fn extent([rows, columns]: [usize; 2], [down, across]: [usize; 2]) -> usize {
    if rows * columns == 0 { 0 } else { (rows - 1) * down + (columns - 1) * across + 1 }
}

fn rounded(values: Vec<f32>, format: Format) -> Vec<f32> {
    let round = |x| match format {
        Format::Bf16 => bf16::from_f32(x).to_f32(),
        Format::F16 => f16::from_f32(x).to_f32(),
        Format::F32 => x,
    };
    values.into_iter().map(round).collect()
}

fn dot(depth: usize, a: impl Fn(usize) -> f32, b: impl Fn(usize) -> f32) -> f64 {
    (0..depth).map(|k| f64::from(a(k)) * f64::from(b(k))).sum()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn packed_and_plain_products_agree(
        [m, k, n] in sizes(),
        kinds in [0..4usize, 0..4usize],
        gap in 0..2usize,
        format in prop::sample::select(&[Format::F32, Format::Bf16, Format::F16]),
        seed: u64,
    ) {
        let (sa, sb, stride) = (strides(kinds[0], [m, k]), strides(kinds[1], [k, n]), n + gap);
        let (a, b) = (noise(seed, extent([m, k], sa)), rounded(noise(!seed, extent([k, n], sb)), format));
        let finish = Finish::new(seed, m * stride, n);
        let value = |at: usize| match (at / stride, at % stride) {
            (_, j) if j >= n => UNWRITTEN.into(),
            (i, j) => finish.apply(dot(k, |k| a[i * sa[0] + k * sa[1]], |k| b[k * sb[0] + j * sb[1]]), at, j),
        };
        let expected: Vec<f64> = (0..m * stride).map(value).collect();
        let (a, bytes, stages) = (Matrix::strided(&a, [m, k], sa), misaligned(&b), finish.stages());
        check(&expected, sum_tolerance(k), |cpu, values| {
            let (bias, epilogue, mut plain) = (finish.bias(), Epilogue::new(&stages), values.to_vec());
            let packed = PackedMatrix::pack(cpu, MatrixBytes::strided(&bytes[1..], Format::F32, [k, n], sb)).unwrap();
            gemm(cpu, a, &packed, Output { values, row_stride: stride, bias, epilogue });
            let output = Output { values: &mut plain, row_stride: stride, bias, epilogue };
            batched_gemm(cpu, &[], a, Matrix::strided(&b, [k, n], sb), output);
            assert!(plain.iter().zip(values).all(|(&plain, packed)| same(plain, *packed)), "{packed:?}");
        });
    }

    #[test]
    fn blockwise_weights(
        [m, k, n] in sizes(),
        bits in prop::sample::select(&[2, 4, 8]),
        block_len in prop::sample::select(&[16, 32, 128]),
        asymmetric: bool,
        by_columns: bool,
        seed: u64,
    ) {
        let (blocks, levels) = (k.div_ceil(block_len), (1 << bits) as f32);
        let column_bytes = blocks * block_len * bits / 8;
        let bytes: Vec<u8> = noise(!seed, n * column_bytes).iter().map(|x| (x * 128.0 + 128.0) as u8).collect();
        let scales: Vec<f32> = noise(4, blocks * n).iter().map(|x| x / levels).collect();
        let zero = |x: &f32| if asymmetric { (x.abs() * levels).floor() } else { levels / 2.0 };
        let zero_points: Vec<f32> = noise(5, blocks * n).iter().map(zero).collect();
        let weight = |k: usize, j: usize| {
            let value = usize::from(bytes[j * column_bytes + k * bits / 8] >> (k * bits % 8)) % (1 << bits);
            (value as f32 - zero_points[k / block_len * n + j]) * scales[k / block_len * n + j]
        };
        let (a, sa, finish) = (noise(seed, m * k), strides(2 * usize::from(by_columns), [m, k]), Finish::new(seed, m * n, n));
        let value = |at: usize| finish.apply(dot(k, |k| a[at / n * sa[0] + k * sa[1]], |k| weight(k, at % n)), at, at % n);
        let expected: Vec<f64> = (0..m * n).map(value).collect();
        let sources = [(0, n / 3), (n / 3, n - n / 3)].map(|(first, width)| {
            let [scales, zero_points] = [&scales, &zero_points]
                .map(|all| Matrix::strided(all.get(first..).unwrap_or(&[]), [blocks, width], [n, 1]).into());
            let (bytes, zero_points) = (&bytes[first * column_bytes..], asymmetric.then_some(zero_points));
            BlockwiseSource { bytes, bits, block_len, rows: k, scales, zero_points }
        });
        let stages = finish.stages();
        check(&expected, sum_tolerance(k), |cpu, values| {
            let output = Output { values, row_stride: n, bias: finish.bias(), epilogue: Epilogue::new(&stages) };
            blockwise_gemm(cpu, Matrix::strided(&a, [m, k], sa), &BlockwiseMatrix::pack(cpu, &sources).unwrap(), output);
        });

        if bits == 4 && block_len >= 32 && k > 0 {
            // Each group starts with its largest value, and the others are within a quarter of a level.
            let level = |at: usize| if (at % k).is_multiple_of(32) { 127.0 } else { (a[at] * 126.0).round() };
            let step = |at: usize| [1.0 / 128.0, 1.0 / 512.0][(at / k + at % k / 32) % 2];
            let near: Vec<f32> = (0..m * k).map(|at| (level(at) + 0.25 * a[at] * f32::from(level(at) < 127.0)) * step(at)).collect();
            let rounded = |at: usize| level(at) * step(at);
            let value = |at: usize| finish.apply(dot(k, |i| rounded(at / n * k + i), |i| weight(i, at % n)), at, at % n);
            let expected: Vec<f64> = (0..m * n).map(value).collect();
            check(&expected, sum_tolerance(k), |cpu, values| {
                let output = Output { values, row_stride: n, bias: finish.bias(), epilogue: Epilogue::new(&stages) };
                rounded_gemm(cpu, &near, &BlockwiseMatrix::pack(cpu, &sources).unwrap(), output);
            });
        }
    }

    #[test]
    fn batches_broadcast([outer, inner, m, k, n] in [0..4usize, 1..4usize, 1..30usize, 0..70usize, 1..70usize], seed: u64) {
        let (a, b) = (noise(seed, outer.max(1) * m * k), noise(!seed, inner * k * n));
        let finish = Finish::new(seed, outer * inner * m * n, n);
        let value = |at: usize| {
            let (product, i, j) = (at / (m * n), at / n % m, at % n);
            let (a, b) = (&a[(product / inner * m + i) * k..], &b[product % inner * k * n..]);
            finish.apply(dot(k, |k| a[k], |k| b[k * n + j]), at, j)
        };
        let expected: Vec<f64> = (0..outer * inner * m * n).map(value).collect();
        let batch = [
            BatchAxis { len: outer, a_stride: m * k, b_stride: 0 },
            BatchAxis { len: inner, a_stride: 0, b_stride: k * n },
        ];
        let stages = finish.stages();
        check(&expected, sum_tolerance(k), |cpu, values| {
            let output = Output { values, row_stride: n, bias: finish.bias(), epilogue: Epilogue::new(&stages) };
            batched_gemm(cpu, &batch, Matrix::row_major(&a, m, k), Matrix::row_major(&b, k, n), output);
        });
    }
}

#[test]
fn weights_are_narrowed_only_if_every_one_is_exact() {
    for cpu in all_cpus() {
        for format in [Format::Bf16, Format::F16] {
            let mut b = rounded(noise(1, 300 * 301), format);
            let stored =
                |b: &[f32]| PackedMatrix::pack(cpu, Matrix::row_major(b, 300, 301).into()).unwrap().format();
            assert_eq!(stored(&b), format);
            b[300 * 301 - 1] = 0.1;
            assert_eq!(stored(&b), Format::F32);
        }
    }
}

#[test]
fn sources_of_different_formats_are_packed_side_by_side() {
    let (k, widths) = (37, [21, 30]);
    let (a, left, right) =
        (noise(1, k), noise(2, k * widths[0]), rounded(noise(3, k * widths[1]), Format::F16));
    let halves: Vec<u8> = right.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect();
    let columns = (0..widths[0]).map(|j| dot(k, |i| a[i], |i| left[i * widths[0] + j]));
    let expected: Vec<f64> =
        columns.chain((0..widths[1]).map(|j| dot(k, |i| a[i], |i| right[j * k + i]))).collect();
    let sources = [
        Matrix::row_major(&left, k, widths[0]).into(),
        MatrixBytes::row_major(&halves, Format::F16, widths[1], k).transposed(),
    ];
    check(&expected, sum_tolerance(k), |cpu, values| {
        let packed = PackedMatrix::pack_side_by_side(cpu, &sources).unwrap();
        gemm(cpu, Matrix::row_major(&a, 1, k), &packed, Output::new(values, expected.len()));
    });
}
