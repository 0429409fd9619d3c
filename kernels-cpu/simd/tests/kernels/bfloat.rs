//! Products and convolutions in bfloat16, on the processor's instructions and on the portable imitation of them.

use std::sync::LazyLock;

use half::bf16;
use proptest::prelude::*;
use sardonyx_simd::bfloat::Bf16Weights;
use sardonyx_simd::conv::{Filters, Operands};
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::{Format, Matrix, OutOfMemory};
use sardonyx_simd::{Cpu, Isa, ThreadPool, Window};

use crate::conv::case;
use crate::gemm::sizes;
use crate::harness::{Finish, all_cpus, check_on, misaligned, noise, sum_tolerance};

pub(crate) static CPUS: LazyLock<Vec<Cpu>> = LazyLock::new(|| {
    let with_bf16 = |cpu: &Cpu| {
        Some(Cpu { isa: cpu.isa.with_bf16()?, pool: ThreadPool::new(cpu.pool.threads()).unwrap(), ..*cpu })
    };
    all_cpus().filter_map(with_bf16).collect()
});

pub(crate) fn rounded(values: &[f32]) -> Vec<f32> {
    values.iter().map(|&x| bf16::from_f32(x).to_f32()).collect()
}

/// Products of rounded values are exact, so the tolerance is that of a sum in `f32`.
fn check(
    sums: &[f64],
    seed: u64,
    (batch, windows, input): (usize, &[Window], &[f32]),
    [depth, columns]: [usize; 2],
    pack: impl Fn(&Cpu) -> Result<Bf16Weights, OutOfMemory>,
) {
    let finish = Finish::new(seed, sums.len(), columns);
    let expected: Vec<f64> =
        sums.iter().enumerate().map(|(at, &x)| finish.apply(x, at, at % columns)).collect();
    let (bias, stages) = (finish.bias(), finish.stages());
    assert!(!CPUS.is_empty());
    check_on(CPUS.as_chunks().0, &expected, sum_tolerance(depth), |cpu, output| {
        let epilogue = Epilogue::new(&stages);
        pack(cpu).unwrap().run(cpu, Operands { batch, windows, input, bias, epilogue, output });
    });
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(60))]

    #[test]
    fn convolution_rounds_only_its_operands(case in case()) {
        let shape = &case.filter_shape();
        let (input, weights) = (noise(case.seed, case.input_len()), noise(!case.seed, shape.iter().product()));
        let (bytes, strides, dilations) = (&misaligned(&weights)[1..], &case.along(|w| w.stride), &case.along(|w| w.dilation));
        let filters = Filters { bytes, format: Format::F32, shape, groups: case.groups, strides, dilations };
        let (sums, sizes) = (case.reference(&rounded(&input), &rounded(&weights)), [shape[1..].iter().product(), shape[0]]);
        check(&sums, case.seed, (case.batch, &case.windows, &input), sizes, |cpu| Bf16Weights::filters(cpu, filters));
    }

    #[test]
    fn product_rounds_only_its_operands([m, k, n] in sizes(), seed: u64, transposed: bool) {
        let (a, b, strides) = (noise(seed, m * k), noise(!seed, k * n), if transposed { [1, k] } else { [n, 1] });
        let (left, right) = (rounded(&a), rounded(&b));
        let product = |at: usize, i: usize| f64::from(left[at / n * k + i] * right[i * strides[0] + at % n * strides[1]]);
        let sums: Vec<f64> = (0..m * n).map(|at| (0..k).map(|i| product(at, i)).sum()).collect();
        check(&sums, seed, (m, &[], &a), [k, n], |cpu| Bf16Weights::matrix(cpu, Matrix::strided(&b, [k, n], strides).into()));
    }
}

#[test]
fn only_a_processor_with_the_instructions_offers_them() {
    #[cfg(target_arch = "x86_64")]
    let has_them = is_x86_feature_detected!("avx512bf16");
    #[cfg(target_arch = "aarch64")]
    let has_them = std::arch::is_aarch64_feature_detected!("bf16");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let has_them = false;
    assert_eq!(Isa::best().with_bf16().is_some(), has_them);
    assert!(!Isa::best().multiplies_bf16());
}
