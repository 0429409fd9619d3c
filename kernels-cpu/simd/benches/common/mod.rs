//! What the benchmarks share.

use criterion::{Criterion, Throughput};
use sardonyx_simd::{Caches, Cpu, Isa, ThreadPool, Window};

/// Values from -1 to 1 that start on a cache line, as tensors do.
pub(crate) fn tensor(len: usize) -> &'static mut [f32] {
    let values = (0..len + 16).map(|i| (i * 7919 % 2003) as f32 / 1001.0 - 1.0).collect::<Vec<_>>().leak();
    let start = values.as_ptr().align_offset(64);
    &mut values[start..start + len]
}

pub(crate) fn measure(criterion: &mut Criterion, name: &str, work: usize, mut kernel: impl FnMut(&Cpu)) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(work as u64));
    for threads in [1, 2] {
        let cpu = cpu(threads);
        group.bench_function(format!("threads={threads}"), |bencher| bencher.iter(|| kernel(&cpu)));
    }
}

pub(crate) fn cpu(threads: usize) -> Cpu {
    Cpu { isa: Isa::from_env().unwrap(), pool: ThreadPool::new(threads).unwrap(), caches: Caches::detect() }
}

pub(crate) fn square(input: usize, kernel: usize, stride: usize) -> [Window; 2] {
    let (output, pad) = (input.div_ceil(stride), kernel / 2);
    [Window { input, output, kernel, stride, dilation: 1, pad_before: pad, pad_after: pad }; 2]
}
