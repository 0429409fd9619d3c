//! Runs a kernel on every instruction set and several thread counts, and compares it with a reference.

use std::sync::LazyLock;

use proptest::prelude::*;
use sardonyx_simd::epilogue::{Operand, Stage};
use sardonyx_simd::math::{Binary, Unary};
use sardonyx_simd::{Caches, Cpu, Isa, ThreadPool, Window};

/// For each instruction set, contexts of one and three threads. Small caches make small inputs span blocks.
static CPUS: LazyLock<Vec<[Cpu; 2]>> = LazyLock::new(|| {
    let caches = Caches { l1: 16 << 10, l2: 128 << 10 };
    let cpu = |isa, threads| Cpu { isa, pool: ThreadPool::new(threads).unwrap(), caches };
    Isa::available().into_iter().map(|isa| [cpu(isa, 1), cpu(isa, 3)]).collect()
});

/// What outputs hold before a kernel runs, so that a value it leaves out shows.
pub(crate) const UNWRITTEN: f32 = -12345.0;

/// Checks that `kernel` gives `expected`, within `tolerance * (1 + |expected|)`, and the same bits on any
/// number of threads.
pub(crate) fn check(expected: &[f64], tolerance: f64, kernel: impl Fn(&Cpu, &mut [f32])) {
    check_on(&CPUS, expected, tolerance, kernel);
}

/// Like [`check`], on other contexts of one and three threads.
pub(crate) fn check_on(
    all: &[[Cpu; 2]],
    expected: &[f64],
    tolerance: f64,
    kernel: impl Fn(&Cpu, &mut [f32]),
) {
    for cpus in all {
        let [single, threaded] = cpus.each_ref().map(|cpu| {
            let mut output = vec![UNWRITTEN; expected.len()];
            kernel(cpu, &mut output);
            output
        });
        let isa = cpus[0].isa;
        for (index, ((&found, &threaded), &expected)) in
            single.iter().zip(&threaded).zip(expected).enumerate()
        {
            let close = (f64::from(found) - expected).abs() <= tolerance * (1.0 + expected.abs());
            let agrees = if expected.is_finite() { close } else { same(found, expected as f32) };
            assert!(agrees, "{isa}: value {index} is {found}, expected {expected}");
            assert!(
                same(found, threaded),
                "{isa}: value {index} is {found}, but {threaded} on three threads"
            );
        }
    }
}

/// Whether both are NaN or both have the same bits.
pub(crate) fn same(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

pub(crate) fn all_cpus() -> impl Iterator<Item = &'static Cpu> {
    CPUS.iter().flatten()
}

/// `len` reproducible values from -1 to 1.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(next).collect()
}

/// Every index of `shape`, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = shape.to_vec();
        for at in index.iter_mut().rev() {
            (flat, *at) = (flat / *at, flat % *at);
        }
        index
    })
}

/// The row-major position of `index`; axes of size one broadcast.
pub(crate) fn offset(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(&index[index.len() - shape.len()..]).fold(0, |flat, (size, at)| flat * size + at % size)
}

/// A sliding window whose last position may reach beyond the padding.
pub(crate) fn window(max_input: usize, max_kernel: usize) -> impl Strategy<Value = Window> {
    let dilation = prop_oneof![3 => Just(1usize), 1 => 2..4usize];
    (1..=max_input, 1..=max_kernel, 1..4usize, dilation, 0..4usize, 0..4usize).prop_map(
        |(input, kernel, stride, dilation, pad_before, pad_after)| {
            let room = (pad_before + input + pad_after).saturating_sub((kernel - 1) * dilation + 1);
            Window {
                input,
                output: room.div_ceil(stride) + 1,
                kernel,
                stride,
                dilation,
                pad_before,
                pad_after,
            }
        },
    )
}

/// A bias, and the last few stages of an epilogue that has every kind of operand.
pub(crate) struct Finish {
    bias: Option<Vec<f32>>,
    residual: Vec<f32>,
    scale: Vec<f32>,
    first_stage: usize,
    /// The number of the activation.
    curve: usize,
}

impl Finish {
    /// For an output of `len` values in `columns` columns. `seed` decides which parts there are.
    pub(crate) fn new(seed: u64, len: usize, columns: usize) -> Self {
        let bias = (seed & 4 == 0).then(|| noise(1, columns));
        Self {
            bias,
            residual: noise(2, len),
            scale: noise(3, columns),
            first_stage: seed as usize % 4,
            curve: (seed >> 3) as usize % 3,
        }
    }

    pub(crate) fn bias(&self) -> Option<&[f32]> {
        self.bias.as_deref()
    }

    pub(crate) fn stages(&self) -> Vec<Stage<'_>> {
        let scalar = |function, value| Stage::Binary(function, Operand::Scalar(value));
        let activation = [
            vec![Stage::Unary(Unary::Clip { min: -3.0, max: 4.0 })],
            vec![Stage::Unary(Unary::HardSwish), scalar(Binary::Mul, 0.5), scalar(Binary::Add, 0.25)],
            vec![Stage::Unary(Unary::LeakyRelu { alpha: 0.5 }), scalar(Binary::Add, -0.25)],
        ];
        let stages = [
            &[Stage::Binary(Binary::Add, Operand::Full(&self.residual))][..],
            &activation[self.curve],
            &[Stage::Binary(Binary::Mul, Operand::PerColumn(&self.scale))],
        ];
        stages[self.first_stage..].concat()
    }

    /// What becomes of the sum `x` at `index` of the output.
    pub(crate) fn apply(&self, mut x: f64, index: usize, column: usize) -> f64 {
        x += self.bias().map_or(0.0, |bias| bias[column].into());
        x += if self.first_stage == 0 { self.residual[index].into() } else { 0.0 };
        let activated =
            [x.clamp(-3.0, 4.0), x * (x + 3.0).clamp(0.0, 6.0) / 12.0 + 0.25, x.max(x / 2.0) - 0.25];
        x = if self.first_stage <= 1 { activated[self.curve] } else { x };
        if self.first_stage <= 2 { x * f64::from(self.scale[column]) } else { x }
    }
}

/// The rounding error to allow a sum of `depth` products of [`noise`].
pub(crate) fn sum_tolerance(depth: usize) -> f64 {
    f64::from(f32::EPSILON) * (depth + 4) as f64
}

/// One byte, which misaligns the rest, and then `values`.
pub(crate) fn misaligned(values: &[f32]) -> Vec<u8> {
    [0].into_iter().chain(values.iter().flat_map(|value| value.to_le_bytes())).collect()
}
