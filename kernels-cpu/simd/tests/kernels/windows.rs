//! Pooling and depthwise convolution.

use proptest::collection::vec;
use proptest::prelude::*;
use sardonyx_simd::Window;
use sardonyx_simd::depthwise::Depthwise;
use sardonyx_simd::epilogue::{Epilogue, Operand, Stage};
use sardonyx_simd::math::{Binary, Unary};
use sardonyx_simd::pooling::{Pooling, Reduction};

use crate::harness::{check, indices, noise, window};
use crate::math::binary;

#[derive(Clone, Copy, PartialEq)]
enum Tap {
    Pixel(usize),
    Padding,
    Beyond,
}

/// What lies under each tap, for each output pixel of each image.
fn taps(batch: usize, windows: &[Window]) -> Vec<Vec<Tap>> {
    let outputs: Vec<usize> = [batch].into_iter().chain(windows.iter().map(|w| w.output)).collect();
    let kernel: Vec<usize> = windows.iter().map(|w| w.kernel).collect();
    let tap = |at: &[usize], tap: Vec<usize>| {
        windows.iter().enumerate().fold(Tap::Pixel(at[0]), |found, (axis, w)| {
            let padded = at[1 + axis] * w.stride + tap[axis] * w.dilation;
            match (found, padded.checked_sub(w.pad_before)) {
                (Tap::Beyond, _) => Tap::Beyond,
                (_, Some(position)) if position >= w.input + w.pad_after => Tap::Beyond,
                (Tap::Pixel(outer), Some(position)) if position < w.input => {
                    Tap::Pixel(outer * w.input + position)
                }
                _ => Tap::Padding,
            }
        })
    };
    indices(&outputs).map(|at| indices(&kernel).map(|index| tap(&at, index)).collect()).collect()
}

fn pixels(batch: usize, windows: &[Window]) -> usize {
    windows.iter().fold(batch, |pixels, w| pixels * w.input)
}

const REDUCTIONS: [Reduction; 3] =
    [Reduction::Max, Reduction::Average { count_padding: false }, Reduction::Average { count_padding: true }];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn pooling(
        windows in vec(window(7, 3), 1..4),
        batch in 1..3usize,
        channels in 1..80usize,
        reduction in prop::sample::select(&REDUCTIONS),
        seed: u64,
    ) {
        let mut input = noise(seed, pixels(batch, &windows) * channels);
        input[seed as usize % channels] = f32::NAN;
        let mut expected = Vec::new();
        for taps in taps(batch, &windows) {
            for channel in 0..channels {
                let values = taps.iter().filter_map(|&tap| match tap {
                    Tap::Pixel(pixel) => Some(f64::from(input[pixel * channels + channel])),
                    Tap::Padding if reduction == REDUCTIONS[2] => Some(0.0),
                    _ => None,
                });
                expected.push(match reduction {
                    Reduction::Max => values.fold(f64::NEG_INFINITY, |a, b| binary(Binary::Max, a, b)),
                    Reduction::Average { .. } => values.clone().sum::<f64>() / values.count() as f64,
                });
            }
        }
        let pooling = Pooling { reduction, batch, channels, windows: &windows };
        check(&expected, 3e-7, |cpu, output| pooling.run(cpu, &input, output));
    }

    #[test]
    fn depthwise(
        windows in prop_oneof![vec(window(150, 9), 1), (window(4, 4), window(24, 7)).prop_map(|(h, w)| vec![h, w])],
        batch in 1..3usize,
        channels in prop_oneof![4 => 1..50usize, 1 => 129..200usize],
        biased: bool,
        first_stage in 0..4usize,
        seed: u64,
    ) {
        let kernel: Vec<usize> = windows.iter().map(|w| w.kernel).collect();
        let weights = noise(!seed, channels * kernel.iter().product::<usize>());
        let (input, bias) = (noise(seed, pixels(batch, &windows) * channels), biased.then(|| noise(1, channels)));
        let all_taps = taps(batch, &windows);
        let (residual, scale) = (noise(2, all_taps.len() * channels), noise(3, channels));
        let mut expected = Vec::new();
        for taps in all_taps {
            for (channel, filter) in weights.chunks(taps.len()).enumerate() {
                let products = taps.iter().zip(filter).map(|(&tap, &weight)| match tap {
                    Tap::Pixel(pixel) => f64::from(input[pixel * channels + channel]) * f64::from(weight),
                    _ => 0.0,
                });
                let mut x = products.sum::<f64>() + bias.as_ref().map_or(0.0, |bias| bias[channel].into());
                x += if first_stage == 0 { residual[expected.len()].into() } else { 0.0 };
                x = if first_stage <= 1 { x.clamp(-1.0, 2.0) } else { x };
                expected.push(if first_stage <= 2 { x * f64::from(scale[channel]) } else { x });
            }
        }
        let stages = [
            Stage::Binary(Binary::Add, Operand::Full(&residual)),
            Stage::Unary(Unary::Clip { min: -1.0, max: 2.0 }),
            Stage::Binary(Binary::Mul, Operand::PerColumn(&scale)),
        ];
        let bytes: Vec<u8> = [0].into_iter().chain(weights.iter().flat_map(|weight| weight.to_le_bytes())).collect();
        check(&expected, 2e-6, |cpu, output| {
            let filters = Depthwise::new(cpu, &bytes[1..], channels, &kernel, bias.as_deref());
            filters.run(cpu, batch, &windows, &input, Epilogue::new(&stages[first_stage..]), output);
        });
    }
}
