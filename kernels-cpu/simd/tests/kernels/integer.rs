//! Products and convolutions of bytes.

use proptest::prelude::*;
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::integer::{Activations, Bytes, IntegerOutput, IntegerWeights};

use crate::conv::case;
use crate::gemm::sizes;
use crate::harness::{Finish, all_cpus, check, noise};

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    noise(seed, len).iter().map(|x| (x * 128.0 + 128.0) as u8).collect()
}

fn value(byte: u8, signed: bool) -> i32 {
    if signed { byte.cast_signed().into() } else { byte.into() }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn convolution_is_exact(case in case(), signed: [bool; 2], zero_point: u8, symmetric: bool) {
        let (shape, zero_point) = (case.filter_shape(), value(zero_point, signed[0]));
        let (input, weights) = (bytes(case.seed, case.input_len()), bytes(!case.seed, shape.iter().product()));
        let zero_points = if symmetric { vec![0] } else { bytes(1, shape[0]) };
        let zero_points: Vec<i32> = zero_points.iter().map(|&zero| value(zero, signed[1])).collect();
        let centred_input: Vec<f32> = input.iter().map(|&x| (value(x, signed[0]) - zero_point) as f32).collect();
        let centre = |(at, &x): (usize, &u8)| value(x, signed[1]) - zero_points[at * zero_points.len() / weights.len()];
        let centred_weights: Vec<f32> = weights.iter().enumerate().map(|at| centre(at) as f32).collect();
        let expected: Vec<i32> = case.reference(&centred_input, &centred_weights).iter().map(|&x| x as i32).collect();
        let input = Activations { bytes: Bytes { values: &input, signed: signed[0] }, zero_point };
        for cpu in all_cpus() {
            let (weights, mut sums) = (Bytes { values: &weights, signed: signed[1] }, vec![-1; expected.len()]);
            let filters = IntegerWeights::filters(cpu, weights, &shape, case.groups, &zero_points).unwrap();
            filters.convolve(cpu, case.batch, &case.windows, input, IntegerOutput::Sums(&mut sums));
            prop_assert_eq!(&sums, &expected, "{:?}", cpu);
        }
    }

    #[test]
    fn products_are_scaled_or_requantized([m, k, n] in sizes(), seed: u64) {
        let (a, b) = (bytes(seed, m * k), bytes(!seed, k * n));
        let product = |at: usize, i: usize| (value(a[at / n * k + i], false) - 100) * (value(b[i * n + at % n], true) + 3);
        let sums: Vec<i32> = (0..m * n).map(|at| (0..k).map(|i| product(at, i)).sum()).collect();
        let a = Activations { bytes: Bytes { values: &a, signed: false }, zero_point: 100 };
        let pack = |cpu: &_| IntegerWeights::matrix(cpu, Bytes { values: &b, signed: true }, [k, n], &[-3]).unwrap();

        let (finish, scales) = (Finish::new(seed, m * n, n), noise(4, n).iter().map(|x| x / 1e5).collect::<Vec<_>>());
        let scaled = |at: usize| finish.apply(f64::from(sums[at]) * f64::from(scales[at % n]), at, at % n);
        let (expected, stages) = ((0..m * n).map(scaled).collect::<Vec<_>>(), finish.stages());
        check(&expected, 1e-6, |cpu, values| {
            let (bias, epilogue) = (finish.bias(), Epilogue::new(&stages));
            pack(cpu).multiply(cpu, m, a, IntegerOutput::Floats { values, scales: &scales, bias, epilogue });
        });

        let (scales, bias) = (vec![1.0 / 256.0; n], (0..n).map(|j| j as f32 * 50.0 / 256.0).collect::<Vec<_>>());
        let rounded = |at: usize| (sums[at] as f32 / 256.0 + bias[at % n]).round_ties_even() as i32;
        let expected: Vec<u8> = (0..m * n).map(|at| (rounded(at) - 5).clamp(-100, 127) as u8).collect();
        for cpu in all_cpus() {
            let (mut found, bias) = (vec![0; m * n], Some(&bias[..]));
            let output = IntegerOutput::Requantized { values: &mut found, scales: &scales, bias, zero_point: -5, bounds: [-100, 127] };
            pack(cpu).multiply(cpu, m, a, output);
            prop_assert_eq!(&found, &expected, "{:?}", cpu);
        }
    }
}

#[test]
fn extreme_values_do_not_saturate() {
    for cpu in all_cpus() {
        let weights =
            IntegerWeights::matrix(cpu, Bytes { values: &[128; 4096], signed: true }, [4096, 1], &[0]);
        let (a, mut sum) =
            (Activations { bytes: Bytes { values: &[255; 4096], signed: false }, zero_point: 0 }, [0]);
        weights.unwrap().multiply(cpu, 1, a, IntegerOutput::Sums(&mut sum));
        assert_eq!(sum, [-128 * 255 * 4096]);
    }
}
