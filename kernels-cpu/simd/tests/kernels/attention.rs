use proptest::prelude::*;
use proptest::sample::select;
use sardonyx_simd::Cpu;
use sardonyx_simd::attention::{Attention, Heads, Mask, MaskValues, Rotary, Strides};

use crate::bfloat;
use crate::harness::{UNWRITTEN, all_cpus, check, check_on, indices, noise, same};

fn at(strides: Strides, [batch, head, position]: [usize; 3]) -> usize {
    batch * strides.batch + head * strides.head + position * strides.position
}

/// An operand with room to spare in each head, in one of the two usual layouts.
fn layout(heads_first: bool, [batch, heads, positions]: [usize; 3], size: usize) -> (Strides, usize) {
    let make = if heads_first { Strides::heads_first } else { Strides::positions_first };
    let strides = make(heads, positions + 1, size + 1);
    (strides, batch * strides.batch)
}

fn reference(spec: &Attention, [query, key, value]: [Heads<&[f32]>; 3], index: [usize; 3]) -> Vec<f64> {
    let shared = |position| [index[0], index[1] / (spec.heads / spec.kv_heads), position];
    let score = |position: usize| {
        let (query, key) =
            (&query.values[at(query.strides, index)..], &key.values[at(key.strides, shared(position))..]);
        let product = (0..spec.head_size).map(|i| f64::from(query[i]) * f64::from(key[i])).sum::<f64>();
        let scaled = product * f64::from(spec.scale);
        let capped = spec.soft_cap.map_or(scaled, |cap| f64::from(cap) * (scaled / f64::from(cap)).tanh());
        let term = spec.mask.map_or(0.0, |mask| {
            match (mask.values, at(mask.strides, index) + position * mask.key_stride) {
                (MaskValues::Additive(values), at) => values[at].into(),
                (MaskValues::Boolean(values), at) => f64::from(values[at]).ln(),
            }
        });
        let future = spec.causal_offset.is_some_and(|offset| position as isize > index[2] as isize + offset);
        if future { f64::NEG_INFINITY } else { capped + term }
    };
    let scores: Vec<f64> = (0..spec.keys).map(score).collect();
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if spec.keys == 0 || (spec.zero_masked_rows && largest == f64::NEG_INFINITY) {
        return vec![0.0; spec.value_size];
    }
    let weights: Vec<f64> = scores.iter().map(|score| (score - largest).exp()).collect();
    let total: f64 = weights.iter().sum();
    let mut output = vec![0.0; spec.value_size];
    for (position, weight) in weights.iter().enumerate() {
        for (output, &value) in output.iter_mut().zip(&value.values[at(value.strides, shared(position))..]) {
            *output += weight / total * f64::from(value);
        }
    }
    output
}

prop_compose! {
    fn unmasked()(
        (batch, kv_heads, group) in (1..3usize, 1..3usize, select(&[1, 1, 3])),
        queries in prop_oneof![1..5usize, 5..90usize],
        keys in prop_oneof![0..20usize, 20..300usize],
        head_size in select(&[0, 1, 7, 15, 16, 32, 37, 64, 90]),
        value_size in select(&[1, 3, 9, 15, 32, 70]),
        soft_cap in select(&[None, None, Some(1.5)]),
        causal_offset in prop::option::of(-20..200isize),
        zero_masked_rows: bool,
    ) -> Attention<'static> {
        let (heads, scale, mask) = (kv_heads * group, 0.7, None);
        Attention { batch, heads, kv_heads, queries, keys, head_size, value_size, scale, soft_cap, mask, causal_offset, zero_masked_rows, zero_nan_rows: false }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn attention(spec in unmasked(), mask_kind in 0..5, mask_axes in any::<[bool; 3]>(), per_key in prop::bool::weighted(0.9), layouts: [bool; 4], seed: u64) {
        let Attention { batch, heads, kv_heads, queries, keys, head_size, value_size, .. } = spec;
        let (per_query, per_kv) = ([batch, heads, queries], [batch, kv_heads, keys]);
        let shapes = [(per_query, head_size), (per_kv, head_size), (per_kv, value_size), (per_query, value_size)];
        let layouts = [0, 1, 2, 3].map(|i| layout(layouts[i], shapes[i].0, shapes[i].1));
        let tensors = [0, 1, 2].map(|i| noise(seed ^ i as u64, layouts[i].1));
        let operands = [0, 1, 2].map(|i| Heads { values: &tensors[i][..], strides: layouts[i].0 });

        // Each row shows a band of keys with a few holes; some bands are empty.
        let full = Strides::heads_first(heads, queries, keys);
        let ends = noise(seed, 2 * batch * heads * queries);
        let draws = noise(!seed, batch * full.batch);
        let shows = |i: usize| {
            let (row, place) = (i / keys, (i % keys) as f32 / keys as f32);
            draws[i] > -0.8 && (0.1 + ends[2 * row] * 0.2..0.4 + ends[2 * row + 1] * 0.4).contains(&place)
        };
        let hidden = if mask_kind == 0 { f32::MIN } else { f32::NEG_INFINITY };
        let terms: Vec<f32> = (0..draws.len()).map(|i| if shows(i) { draws[i] } else { hidden }).collect();
        let flags: Vec<bool> = (0..draws.len()).map(shows).collect();
        let values = if mask_kind == 2 { MaskValues::Boolean(&flags) } else { MaskValues::Additive(&terms) };
        let [b, h, p] = mask_axes.map(usize::from);
        let strides = Strides { batch: b * full.batch, head: h * full.head, position: p * full.position };
        let spec = Attention { mask: (mask_kind < 3).then_some(Mask { values, strides, key_stride: per_key.into() }), ..spec };

        let (strides, len) = layouts[3];
        let expected = |spec: &Attention, operands| {
            let mut expected = vec![f64::from(UNWRITTEN); len];
            for index in indices(&per_query).map(|index| [index[0], index[1], index[2]]) {
                expected[at(strides, index)..][..value_size].copy_from_slice(&reference(spec, operands, index));
            }
            expected
        };
        let [query, key, value] = operands;
        check(&expected(&spec, operands), 3e-6, |cpu, values| spec.run(cpu, query, key, value, Heads { values, strides }));

        // Rounding a score's factors has no small bound, so they are exact. Weights and values are each off by up to a 256th.
        let (spec, exact) = (Attention { scale: 0.5 * spec.soft_cap.unwrap_or(1.0), ..spec }, [query, key].map(|heads| bfloat::rounded(heads.values)));
        let (query, key) = (Heads { values: &exact[0][..], ..query }, Heads { values: &exact[1][..], ..key });
        let run = |cpu: &Cpu, values: &mut [f32]| spec.run(cpu, query, key, value, Heads { values, strides });
        check_on(bfloat::CPUS.as_chunks().0, &expected(&spec, [query, key, value]), 2.0 / 256.0, run);
    }

    #[test]
    fn rotary(heads in 0..4usize, pairs in 1..40usize, rest in 0..3usize, interleaved: bool, seed: u64) {
        let head_size = 2 * pairs + rest;
        let (input, cos, sin) = (noise(seed, heads * head_size), noise(1, pairs), noise(2, pairs));
        let mut expected: Vec<f64> = input.iter().map(|&x| x.into()).collect();
        for head in expected.chunks_mut(head_size) {
            for pair in 0..pairs {
                let (i, j) = if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pairs + pair) };
                let (cos, sin) = (f64::from(cos[pair]), f64::from(sin[pair]));
                (head[i], head[j]) = (head[i] * cos - head[j] * sin, head[i] * sin + head[j] * cos);
            }
        }
        check(&expected, 2e-7, |cpu, output| Rotary { head_size, interleaved }.apply(cpu.isa, &input, &cos, &sin, output));
    }
}

fn run_tiny(queries: usize, key: &[f32], output: Heads<&mut [f32]>) {
    let spec = Attention {
        batch: 1,
        heads: 1,
        kv_heads: 1,
        queries,
        keys: 2,
        head_size: 1,
        value_size: 1,
        scale: 1.0,
        soft_cap: None,
        mask: None,
        causal_offset: None,
        zero_masked_rows: true,
        zero_nan_rows: false,
    };
    let heads = |values| Heads { values, strides: Strides::heads_first(1, 2, 1) };
    spec.run(all_cpus().next().unwrap(), heads(&[1.0; 20][..]), heads(key), heads(&[1.0; 2]), output);
}

#[test]
fn a_nan_score_is_not_taken_for_a_masked_row() {
    for queries in [1, 20] {
        let mut output = vec![0.0; queries];
        run_tiny(
            queries,
            &[f32::NAN; 2],
            Heads { values: &mut output, strides: Strides::heads_first(1, queries, 1) },
        );
        assert!(output.iter().all(|x| x.is_nan()), "{output:?}");
    }
}

#[test]
#[should_panic(expected = "the key has 1 values")]
fn a_short_operand_is_refused() {
    run_tiny(1, &[1.0], Heads { values: &mut [0.0], strides: Strides::heads_first(1, 1, 1) });
}

#[test]
#[should_panic(expected = "overlap")]
fn overlapping_outputs_are_refused() {
    run_tiny(
        2,
        &[1.0; 2],
        Heads { values: &mut [0.0; 2], strides: Strides { batch: 0, head: 0, position: 0 } },
    );
}

/// In bfloat16, the first tile of queries reads a whole run of values, beyond the last key that it sees.
#[test]
fn a_hidden_infinity_has_one_effect_on_any_number_of_threads() {
    let (queries, keys, size) = (128, 133, 64);
    let spec = Attention {
        batch: 1,
        heads: 1,
        kv_heads: 1,
        queries,
        keys,
        head_size: size,
        value_size: size,
        scale: 0.1,
        soft_cap: None,
        mask: None,
        causal_offset: Some(5),
        zero_masked_rows: false,
        zero_nan_rows: false,
    };
    let (mut tensors, strides) =
        ([1, 2, 3].map(|seed| noise(seed, keys * size)), Strides::heads_first(1, keys, size));
    tensors[2][80 * size] = f32::INFINITY;
    let [query, key, value] = tensors.each_ref().map(|values| Heads { values: &values[..], strides });
    for cpus in bfloat::CPUS.as_chunks::<2>().0 {
        let [single, threaded] = cpus.each_ref().map(|cpu| {
            let mut output = vec![0.0; queries * size];
            spec.run(cpu, query, key, value, Heads { values: &mut output, strides });
            output
        });
        assert!(single.iter().zip(&threaded).all(|(&a, &b)| same(a, b)), "{}", cpus[0].isa);
    }
}
