//! Every operator of the standard is known and can run, and `docs/operators.md` says how. `BLESS=1` rewrites it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use sardonyx_ir::ops::{Attribute, Attributes, domain};
use sardonyx_ir::{Op, OpKind, Tensor};
use sardonyx_kernels_cpu::CpuBackend;

const TRAINING: &str = "ai.onnx.preview.training";
/// Import turns these into other operators, so no graph holds them.
const CONVERTED: [OpKind; 3] = [OpKind::CastLike, OpKind::Scatter, OpKind::Upsample];

/// The versions of each standard operator, by domain and name.
fn standard() -> BTreeMap<(&'static str, &'static str), Vec<String>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    let lines = include_str!("../../../ir/src/onnx/schemas.txt").lines();
    for (head, _) in lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" |")) {
        let (name, version) = head.split_once(' ').unwrap();
        versions
            .entry(name.split_once('/').unwrap())
            .or_default()
            .push(version.replace("deprecated", "(deprecated)"));
    }
    versions
}

/// Some instance of an operator, found by trying values for each attribute that the error names.
fn instance(kind: OpKind) -> Op {
    let (mut attributes, mut attempts) = (Attributes::new(), BTreeMap::<String, usize>::new());
    loop {
        let message = match kind.with(attributes.clone()) {
            Ok(op) => return op,
            Err(error) => error.message().to_owned(),
        };
        let name = message.split('`').nth(1).unwrap_or_else(|| panic!("{kind}: {message}"));
        let keyword = message.split_once("one of [\"").and_then(|(_, words)| words.split('"').next());
        let values = [
            Attribute::Int(1),
            Attribute::Ints(Vec::new()),
            Attribute::Tensor(Tensor::scalar(1f32)),
            Attribute::String(String::new()),
            Attribute::String(keyword.unwrap_or_default().to_owned()),
        ];
        let attempt = attempts.entry(name.to_owned()).or_default();
        attributes.insert(
            name.to_owned(),
            values.get(*attempt).unwrap_or_else(|| panic!("{kind}: {message}")).clone(),
        );
        *attempt += 1;
    }
}

fn how_it_runs(kind: OpKind) -> Option<&'static str> {
    // Their attributes cannot be guessed.
    if matches!(kind, OpKind::Custom | OpKind::ConvChain) {
        return CpuBackend::has_kernel(kind).then_some("kernel");
    }
    let op = instance(kind);
    match (CpuBackend::has_kernel(kind), op.rules().is_composite()) {
        _ if CONVERTED.contains(&kind) => Some("converted"),
        (true, _) => Some("kernel"),
        (false, true) => Some("decomposed"),
        (false, false) => (!op.rules().region_names().is_empty()).then_some("subgraphs"),
    }
}

#[test]
fn every_operator_can_run() {
    let idle: Vec<_> = OpKind::ALL.iter().filter(|&&kind| how_it_runs(kind).is_none()).collect();
    assert!(idle.is_empty(), "no kernel, decomposition or subgraphs: {idle:?}");
}

#[test]
fn every_standard_operator_outside_training_is_in_the_table() {
    let is_missing = |&(domain, name): &(&str, &str)| {
        domain != TRAINING
            && (domain, name) != (domain::ONNX, "Constant")
            && OpKind::find(domain, name).is_none()
    };
    let missing: Vec<_> = standard().into_keys().filter(is_missing).collect();
    assert!(missing.is_empty(), "not in the table: {missing:?}");
}

#[test]
fn the_manual_lists_the_operators() {
    const MARKER: &str =
        "<!-- The rest is generated: BLESS=1 cargo test -p sardonyx-kernels-cpu --test operators -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
    let (page, standard) = (fs::read_to_string(path).unwrap().replace('\r', ""), standard());
    let mut rows = BTreeMap::from([((domain::ONNX, "Constant"), "converted")]);
    for &kind in OpKind::ALL.iter().filter(|kind| kind.signature().domain != domain::LOWERED) {
        rows.insert((kind.signature().domain, kind.name()), how_it_runs(kind).unwrap_or("refused"));
    }
    let (mut expected, mut section) = (page.split_once(MARKER).unwrap().0.to_owned() + MARKER, None);
    for ((domain, name), how) in rows {
        if section.replace(domain) != Some(domain) {
            let title = if domain == domain::ONNX { "ai.onnx" } else { domain };
            write!(expected, "\n## `{title}`\n\n| Operator | Opsets | Runs as |\n|---|---|---|\n").unwrap();
        }
        let opsets = standard.get(&(domain, name)).map_or("not standard".to_owned(), |all| all.join(", "));
        writeln!(expected, "| {name} | {opsets} | {how} |").unwrap();
    }
    if std::env::var_os("BLESS").is_some() {
        fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "docs/operators.md is stale: run this test with BLESS=1");
    }
}
