use proptest::prelude::*;
use sardonyx_simd::Isa;
use sardonyx_simd::rows::{self, Normalization, Statistics};

use crate::harness::{check, noise};

fn row_len() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..150usize, 1 => 2000..5000usize]
}

fn widen(values: &[f32]) -> impl Iterator<Item = f64> {
    values.iter().map(|&x| f64::from(x))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn softmax(count in 0..12usize, len in row_len(), odd in prop::sample::select(&[9.0, f32::NEG_INFINITY, f32::NAN]), seed: u64) {
        let input: Vec<f32> = noise(seed, count * len).iter().map(|&x| if x > 0.99 { odd } else { 8.0 * x - 300.0 }).collect();
        let logarithms = input.chunks(len).flat_map(|row| {
            let largest = widen(row).fold(f64::MIN, f64::max);
            let shift = largest + widen(row).map(|x| (x - largest).exp()).sum::<f64>().ln();
            widen(row).map(move |x| x - shift)
        });
        let logarithms: Vec<f64> = logarithms.collect();
        check(&logarithms, 1e-6, |cpu, output| rows::log_softmax(cpu, &input, output, len));
        let weights: Vec<f64> = logarithms.iter().map(|x| x.exp()).collect();
        check(&weights, 3e-7, |cpu, output| rows::softmax(cpu, &input, output, len));
    }

    #[test]
    fn normalization_survives_a_large_mean(count in 0..12usize, len in row_len(), [centered, scaled, biased]: [bool; 3], seed: u64) {
        let input: Vec<f32> = noise(seed, count * len).iter().map(|x| x + 1e4).collect();
        let (scale, bias) = (scaled.then(|| noise(1, len)), biased.then(|| noise(2, len)));
        let (mut values, mut means, mut inverses) = (Vec::new(), Vec::new(), Vec::new());
        for row in input.chunks(len) {
            let mean = if centered { widen(row).sum::<f64>() / len as f64 } else { 0.0 };
            let inverse = (widen(row).map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64 + 1e-5).sqrt().recip();
            let at = |values: &Option<Vec<f32>>, i: usize, default| f64::from(values.as_ref().map_or(default, |v| v[i]));
            values.extend(widen(row).enumerate().map(|(i, x)| (x - mean) * inverse * at(&scale, i, 1.0) + at(&bias, i, 0.0)));
            means.push(mean);
            inverses.push(inverse);
        }
        let normalization = Normalization { row_len: len, centered, epsilon: 1e-5, scale: scale.as_deref(), bias: bias.as_deref() };
        check(&[values, means, inverses].concat(), 2e-6, |cpu, output| {
            let (output, statistics) = output.split_at_mut(input.len());
            let (mean, inverse) = statistics.split_at_mut(count);
            normalization.run(cpu, &input, output, Statistics { mean: Some(mean), inverse_deviation: Some(inverse) });
        });
    }

    #[test]
    fn reductions(len in row_len(), seed: u64) {
        let (a, b) = (noise(seed, len), noise(!seed, len));
        let sums = [widen(&a).sum(), widen(&a).zip(widen(&b)).map(|(a, b)| a * b).sum()];
        check(&sums, 2e-5, |cpu, output| output.copy_from_slice(&[rows::sum(cpu.isa, &a), rows::dot(cpu.isa, &a, &b)]));
        let extremes = [widen(&a).fold(-1.0, f64::max), widen(&a).fold(1.0, f64::min)];
        check(&extremes, 0.0, |cpu, output| output.copy_from_slice(&[rows::max(cpu.isa, &a), rows::min(cpu.isa, &a)]));
        check(&widen(&a).zip(widen(&b)).map(|(a, b)| 3.0 * a + b).collect::<Vec<_>>(), 2e-7, |cpu, output| {
            output.copy_from_slice(&b);
            rows::axpy(cpu.isa, 3.0, &a, output);
        });
        let mut spoiled = a;
        spoiled[seed as usize % len] = f32::NAN;
        check(&[f64::NAN; 2], 0.0, |cpu, output| {
            output.copy_from_slice(&[rows::max(cpu.isa, &spoiled), rows::min(cpu.isa, &spoiled)]);
        });
    }

    #[test]
    fn column_sums(batch in 0..3usize, count in prop_oneof![0..40usize, 250..900usize], columns in 0..90usize, seed: u64) {
        let input = noise(seed, batch * count * columns);
        let sum = |i: usize| (0..count).map(|row| f64::from(input[(i / columns * count + row) * columns + i % columns])).sum::<f64>();
        let expected: Vec<f64> = (0..batch * columns).map(|i| sum(i) / 8.0).collect();
        check(&expected, 2e-6, |cpu, output| rows::column_sums(cpu, &input, count, columns, 0.125, output));
    }
}

#[test]
fn empty_and_long_reductions() {
    let tenths = vec![0.1f32; 4_000_000];
    for isa in Isa::available() {
        assert_eq!(
            [rows::sum(isa, &[]), rows::max(isa, &[]), rows::min(isa, &[])],
            [0.0, f32::NEG_INFINITY, f32::INFINITY]
        );
        assert!((rows::sum(isa, &tenths) - 4e5).abs() < 1.0, "{isa}");
    }
}
