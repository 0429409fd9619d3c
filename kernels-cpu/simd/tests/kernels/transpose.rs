use proptest::collection::vec;
use proptest::prelude::*;
use sardonyx_simd::transpose::transpose;

use crate::harness::{all_cpus, indices, noise, offset};

fn shape_and_permutation() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let size = prop_oneof![1 => Just(0), 20 => 1..5usize, 20 => 5..150usize, 2 => 1400..3000usize];
    let shape = vec(size, 0..6).prop_filter("too large", |shape| shape.iter().product::<usize>() < 40_000);
    shape.prop_flat_map(|shape| {
        (Just(shape.clone()), Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(400))]

    #[test]
    fn any_permutation_of_unaligned_elements(
        (shape, permutation) in shape_and_permutation(),
        width in prop::sample::select(&[1, 2, 4, 4, 4, 4, 8, 16]),
    ) {
        let len = shape.iter().product::<usize>() * width;
        let bytes: Vec<u8> = noise(7, len + 1).iter().map(|x| (x * 128.0 + 128.0) as u8).collect();
        let input = &bytes[1..];
        let permute = |values: &[usize]| permutation.iter().map(|&axis| values[axis]).collect::<Vec<_>>();
        let mut expected = vec![0; len];
        for (index, element) in indices(&shape).zip(input.chunks(width)) {
            expected[offset(&permute(&shape), &permute(&index)) * width..][..width].copy_from_slice(element);
        }
        for cpu in all_cpus() {
            let mut output = vec![0; len + 1];
            transpose(cpu, input, &mut output[1..], width, &shape, &permutation);
            prop_assert!(output[1..] == expected, "{:?}", cpu);
        }
    }
}
