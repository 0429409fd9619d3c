//! The vendor's libraries, where there are any, against plain loops. TF32 would lose the last bit of these values.

use sardonyx_kernels_gpu::ir::DType;
use sardonyx_kernels_gpu::{Convolution, Matrix, Problem, Product};

use crate::Bench;

fn values(count: usize, is_long: bool) -> Vec<f32> {
    (0..count).map(|at| (at * 7 % 5) as f32 + if is_long { 4096.0 } else { -1.0 }).collect()
}

fn check(bench: &Bench, problem: &Problem, operands: [&[f32]; 2], expected: &[f32]) {
    let libraries = bench.device.libraries(matches!(problem, Problem::Convolution(_)));
    println!("libraries: {libraries:?}");
    assert!(
        !libraries.is_empty() || std::env::var_os("STAND_IN_ARCHITECTURE").is_none() || !crate::is_cuda()
    );
    for library in libraries {
        let routine = bench.device.routine(library, problem).unwrap().expect("no routine");
        let workspace = bench.device.allocate(routine.workspace_bytes().max(1)).unwrap();
        let [left, right, result] =
            [operands[0], operands[1], &vec![0.5; expected.len()]].map(|it| bench.upload(it));
        unsafe { routine.enqueue(bench.stream, &[left, right, result, workspace]).unwrap() };
        let results = bench.download(result, expected.len());
        let is_close = results.iter().zip(expected).all(|(result, expected)| (result - expected).abs() < 0.5);
        assert!(is_close, "{library} gives {results:?} for {problem:?}, not {expected:?}");
    }
}

#[test]
fn products_are_strict_in_every_layout() {
    let (bench, [m, n, k], left, right) = (Bench::new(), [3, 5, 4], values(128, true), values(64, false));
    for [left_way, right_way] in [[false, false], [false, true], [true, false], [true, true]] {
        let a = Matrix { is_transposed: left_way, stride: 8, batch_stride: 64 };
        let b = Matrix { is_transposed: right_way, stride: 12, batch_stride: 0 };
        let at = |it: Matrix, batch, row, column| {
            batch * it.batch_stride
                + if it.is_transposed { column * it.stride + row } else { row * it.stride + column }
        };
        let term =
            |i: usize, term| left[at(a, i / n / m, i / n % m, term)] * right[at(b, i / n / m, term, i % n)];
        let expected = Vec::from_iter((0..2 * m * n).map(|i| (0..k).map(|at| term(i, at)).sum()));
        let product = Product { dtype: DType::F32, batch: 2, mnk: [m, n, k], a, b, fast_math: false };
        check(&bench, &Problem::Product(product), [&left, &right], &expected);
    }
}

#[test]
fn a_grouped_convolution_is_strict() {
    let (image, filters) = (values(3 * 5 * 4, true), values(6 * 2 * 3 * 2, false));
    let term = |i: usize, tap: usize| {
        let ([y, x, filter], [down, across, channel]) =
            ([i / 12, i / 6 % 2, i % 6], [tap / 6, tap / 2 % 3, tap % 2]);
        let row = (y + 2 * down).checked_sub(1).filter(|&row| row < 3)?;
        Some(image[(row * 5 + 2 * x + across) * 4 + filter / 3 * 2 + channel] * filters[filter * 12 + tap])
    };
    let expected = Vec::from_iter((0..36).map(|i| (0..12).filter_map(|tap| term(i, tap)).sum()));
    let convolution = Convolution {
        dtype: DType::F32,
        image: [1, 3, 5, 4],
        filters: [6, 2, 3, 2],
        result: [1, 3, 2, 6],
        pads: [1, 0],
        strides: [1, 2],
        dilations: [2, 1],
        groups: 2,
        fast_math: false,
    };
    check(&Bench::new(), &Problem::Convolution(convolution), [&image, &filters], &expected);
}
