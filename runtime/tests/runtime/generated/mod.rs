//! Generated graphs give the same results unoptimized, compiled, and exported and read again.
//!
//! A graph grows from a *recipe*, a list of seeds that each attach one of the fragments in `fragments.txt`. Proptest
//! draws the recipes, and shortens one that fails. `GRAPHS` sets their number, and `GRAPH_SEED` gives others.

mod dice;
mod grow;
mod judge;
mod template;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use sardonyx::ir::{Graph, OpKind};
use sardonyx::optimizer::{Options, compile, optimize};
use sardonyx_kernels_cpu::CpuBackend;

use self::dice::Dice;
use self::grow::{Growth, grow};
use self::judge::{Verdict, judge};
use self::template::FRAGMENTS;

/// The verdicts on so many graphs, or why the first that fails does, with that graph made small.
fn search(cases: u32, seed: u64, tamper: fn(&mut Graph)) -> Result<BTreeMap<Verdict, u32>, String> {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Default::default()
    };
    let step = || any::<u64>().no_shrink();
    let verdicts = RefCell::new(BTreeMap::new());
    let outcome =
        TestRunner::new(config).run(&(prop::collection::vec(step(), 1..=6), step()), |(recipe, seed)| {
            *verdicts.borrow_mut().entry(judge(&grow(&recipe), &mut Dice(seed), tamper)?).or_default() += 1;
            Ok(())
        });
    match outcome {
        Ok(()) => Ok(verdicts.into_inner()),
        Err(TestError::Fail(reason, (recipe, _))) => {
            Err(format!("{reason}\nThe source is\n{}", grow(&recipe)))
        }
        Err(TestError::Abort(reason)) => panic!("{reason}"),
    }
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}")))
}

#[test]
fn graphs_keep_their_results() {
    let cases = setting("GRAPHS", 200);
    let verdicts =
        search(cases, setting("GRAPH_SEED", 0), |_| {}).unwrap_or_else(|failure| panic!("{failure}"));
    println!("{cases} graphs: {verdicts:?}");
    let share = |verdict| {
        f64::from(verdicts.get(&verdict).copied().unwrap_or(0).saturating_sub(2)) / f64::from(cases)
    };
    assert!(share(Verdict::Invalid) < 0.1 && share(Verdict::IllConditioned) < 0.005, "too few were judged");
}

#[test]
fn a_broken_rule_is_caught() {
    /// Cancels a cast and a cast back, without asking whether the first loses anything.
    fn cancel_casts(graph: &mut Graph) {
        let casts = graph.nodes().filter(|node| node.op.kind() == OpKind::Cast);
        let pairs = casts.filter_map(|outer| {
            let source =
                graph.producer(outer.input(0)?).filter(|inner| inner.op.kind() == OpKind::Cast)?.input(0)?;
            (graph.fact(source).ty == graph.fact(outer.output()).ty).then_some((outer.output(), source))
        });
        pairs.collect::<Vec<_>>().into_iter().rev().for_each(|(old, new)| graph.replace_uses(old, new));
    }
    let failure = search(2000, 0, cancel_casts).unwrap_err();
    assert!(
        failure.contains("elements differ") && failure.contains("exported") && failure.contains("Cast("),
        "{failure}"
    );
}

#[test]
fn every_fragment_is_mostly_valid() {
    let mut faults = Vec::new();
    for (title, text) in FRAGMENTS.iter() {
        let errors: Vec<_> =
            (0..12).filter_map(|seed| Growth::default().attach(text, &mut Dice(seed)).err()).collect();
        faults.extend(errors.get(5).map(|error| format!("{title}, {} times: {error}", errors.len())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_fusions_and_the_changes_of_layout_and_weights_are_reached() {
    let mut missing: BTreeSet<_> = "gelu tanh-gelu swish mish hard-sigmoid unit-clip hard-gate hard-swish layer-norm \
        layer-norm-by-gain layer-norm-bias rms-norm attention attention-operands attention-cache attention-result \
        attention-mask attention-lower attention-standard rotary rotary-halves rotary-before-split affine-after \
        affine-before pad-before batch-norm-alone gemm layout channels-last-conv channels-last-pool product epilogue \
        elementwise-chain constant-branch captures constant-reshape common-subexpressions"
        .split(' ')
        .collect();
    let (cpu, options) = (CpuBackend::new(Some(1)).unwrap(), Options::default());
    let mut for_export = options.clone();
    for_export.opset = Some(24);
    for seed in 0..3000 {
        let mut graph = grow(&[seed]);
        let report = match seed % 4 {
            0 => optimize(&mut graph, &for_export, Some(&cpu)),
            _ => compile(&mut graph, &options, &cpu, &cpu),
        };
        let applied = report.unwrap().rewrites;
        missing.retain(|rule| !applied.contains_key(rule));
        if missing.is_empty() {
            return;
        }
    }
    panic!("no generated graph reaches {missing:?}");
}
