//! Products and convolutions of bytes.

use proptest::prelude::*;
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::integer::{Activations, Bytes, IntegerOutput, IntegerWeights, Rounding, Term, add};

use crate::conv::{Case, case};
use crate::gemm::sizes;
use crate::harness::{Finish, all_cpus, check, noise};

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    noise(seed, len).iter().map(|x| (x * 128.0 + 128.0) as u8).collect()
}

fn value(byte: u8, signed: bool) -> i32 {
    if signed { byte.cast_signed().into() } else { byte.into() }
}

/// Values within `spread` of a zero point, one in 40 of them anything.
fn clustered(seed: u64, len: usize, (zero_point, spread): (u8, u8), signed: bool) -> Vec<u8> {
    let (zero_point, least) = (value(zero_point, signed), if signed { -128 } else { 0 });
    let near = |x: f32| (zero_point + (x * f32::from(spread)) as i32).clamp(least, least + 255) as u8;
    let chosen = noise(seed, len).into_iter().zip(noise(seed ^ 1, len)).zip(bytes(seed ^ 2, len));
    chosen.map(|((x, chance), any)| if chance > 0.95 { any } else { near(x) }).collect()
}

/// A zero point and a spread. Small values are summed in 16 bits on some processors, and large ones are not.
fn cluster() -> impl Strategy<Value = (u8, u8)> {
    (prop_oneof![Just(0), Just(128), any::<u8>()], prop_oneof![0..40u8, any::<u8>()])
}

fn check_convolution(case: &Case, signed: [bool; 2], cluster: (u8, u8), symmetric: bool) {
    let (shape, zero_point) = (case.filter_shape(), value(cluster.0, signed[0]));
    let input = clustered(case.seed, case.input_len(), cluster, signed[0]);
    let weights = bytes(!case.seed, shape.iter().product());
    let zero_points = if symmetric { vec![if signed[1] { 0 } else { 128 }] } else { bytes(1, shape[0]) };
    let zero_points: Vec<i32> = zero_points.iter().map(|&zero| value(zero, signed[1])).collect();
    let centred_input: Vec<f32> = input.iter().map(|&x| (value(x, signed[0]) - zero_point) as f32).collect();
    let centre =
        |(at, &x): (usize, &u8)| value(x, signed[1]) - zero_points[at * zero_points.len() / weights.len()];
    let centred_weights: Vec<f32> = weights.iter().enumerate().map(|at| centre(at) as f32).collect();
    let expected: Vec<i32> =
        case.reference(&centred_input, &centred_weights).iter().map(|&x| x as i32).collect();
    let input = Activations { bytes: Bytes { values: &input, signed: signed[0] }, zero_point };
    for cpu in all_cpus() {
        let (weights, mut sums) = (Bytes { values: &weights, signed: signed[1] }, vec![-1; expected.len()]);
        let filters = IntegerWeights::filters(cpu, weights, &shape, case.groups, &zero_points).unwrap();
        assert_eq!(filters.is_depthwise(), case.groups > 1 && case.channels == [1, 1]);
        filters.convolve(cpu, case.batch, &case.windows, input, IntegerOutput::Sums(&mut sums));
        assert_eq!(sums, expected, "{cpu:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn convolution_is_exact(case in case(), signed: [bool; 2], cluster in cluster(), symmetric: bool) {
        check_convolution(&case, signed, cluster, symmetric);
    }

    #[test]
    fn depthwise_convolution_is_exact(case in case(), groups in 2..150usize, signed: [bool; 2], zero: u8, symmetric: bool) {
        check_convolution(&Case { groups, channels: [1, 1], ..case }, signed, (zero, 255), symmetric);
    }

    #[test]
    fn sums_are_rounded_once(len in 0..300usize, seed: u64, signed: [bool; 3], zeros: [u8; 5], is_huge: bool) {
        let (values, factors) = ([bytes(seed, len), bytes(!seed, len)], [0.375, if is_huge { 1e12 } else { 1.25 }]);
        let [zero, low, high] = [2, 3, 4].map(|i| value(zeros[i], signed[2]) as i16);
        let term = |i: usize| {
            let (bytes, zero_point) = (Bytes { values: &values[i], signed: signed[i] }, value(zeros[i], signed[i]));
            Term { values: Activations { bytes, zero_point }, factor: factors[i] }
        };
        let real = |i: usize, at: usize| (value(values[i][at], signed[i]) - term(i).values.zero_point) as f32 * factors[i];
        let level = |at| ((real(0, at) + real(1, at)).round_ties_even() as i64 + i64::from(zero)).max(low.into()).min(high.into()) as u8;
        for cpu in all_cpus() {
            let mut found = vec![0; len];
            add(cpu, [term(0), term(1)], Rounding { zero_point: zero, bounds: [low, high] }, &mut found);
            prop_assert_eq!(found, (0..len).map(level).collect::<Vec<_>>(), "{:?}", cpu);
        }
    }

    #[test]
    fn products_are_scaled_or_requantized([m, k, n] in sizes(), seed: u64, b_zero in prop_oneof![Just(0), Just(-3)]) {
        let (a, b) = (bytes(seed, m * k), bytes(!seed, k * n));
        let product = |at: usize, i: usize| (value(a[at / n * k + i], false) - 100) * (value(b[i * n + at % n], true) - b_zero);
        let sums: Vec<i32> = (0..m * n).map(|at| (0..k).map(|i| product(at, i)).sum()).collect();
        let a = Activations { bytes: Bytes { values: &a, signed: false }, zero_point: 100 };
        let pack = |cpu: &_| IntegerWeights::matrix(cpu, Bytes { values: &b, signed: true }, [k, n], &[b_zero]).unwrap();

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
            let rounding = Rounding { zero_point: -5, bounds: [-100, 127] };
            let output = IntegerOutput::Requantized { values: &mut found, scales: &scales, bias, rounding };
            pack(cpu).multiply(cpu, m, a, output);
            prop_assert_eq!(&found, &expected, "{:?}", cpu);
        }
    }
}

/// A bound on a sum is tight when the activations are a multiple of the weights, so each multiple is tried.
#[test]
fn no_size_of_values_saturates() {
    const DEPTH: usize = 96;
    for (weight, period) in
        [-128i8, 127, -90, 33, 16, -8].into_iter().flat_map(|w| [1, 3, 7, 16].map(|p| (w, p)))
    {
        // Pairs of values meet in one instruction.
        let is_used = |k: usize| (k / 2).is_multiple_of(period);
        let weights: Vec<u8> =
            (0..DEPTH).map(|k| if is_used(k) { weight.cast_unsigned() } else { 0 }).collect();
        let total = (0..DEPTH).filter(|&k| is_used(k)).count() as i32 * i32::from(weight);
        for cpu in all_cpus().filter(|cpu| cpu.pool.threads() == 1) {
            let packed =
                IntegerWeights::matrix(cpu, Bytes { values: &weights, signed: true }, [DEPTH, 1], &[0])
                    .unwrap();
            for (zero, x) in
                [0u8, 1, 64, 128, 255].into_iter().flat_map(|zero| (0..=255).map(move |x| (zero, x)))
            {
                let values: Vec<u8> =
                    (0..2 * DEPTH).map(|k| if is_used(k % DEPTH) { x } else { zero }).collect();
                let (bytes, mut sums) = (Bytes { values: &values, signed: false }, [0; 2]);
                packed.multiply(
                    cpu,
                    2,
                    Activations { bytes, zero_point: zero.into() },
                    IntegerOutput::Sums(&mut sums),
                );
                let expected = (i32::from(x) - i32::from(zero)) * total;
                assert_eq!(
                    sums, [expected; 2],
                    "{}: ({x} - {zero}) times {weight}, one pair in {period}",
                    cpu.isa
                );
            }
        }
    }
}

#[test]
fn a_nan_gives_the_least_level_in_every_column() {
    const COLUMNS: usize = 83;
    let (ones, scales) = (Bytes { values: &[1; COLUMNS], signed: false }, &[f32::NAN; COLUMNS]);
    let a = Activations { bytes: Bytes { values: &[1], signed: false }, zero_point: 0 };
    for cpu in all_cpus() {
        let (mut found, rounding) = ([0; COLUMNS], Rounding { zero_point: 128, bounds: [3, 255] });
        let output = IntegerOutput::Requantized { values: &mut found, scales, bias: None, rounding };
        IntegerWeights::matrix(cpu, ones, [1, COLUMNS], &[0]).unwrap().multiply(cpu, 1, a, output);
        assert_eq!(found, [3; COLUMNS], "{cpu:?}");
    }
}
