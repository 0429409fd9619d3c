//! Runs a kernel on every instruction set and several thread counts, and compares it with a reference.

use std::sync::LazyLock;

use proptest::prelude::*;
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
    for cpus in CPUS.iter() {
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
