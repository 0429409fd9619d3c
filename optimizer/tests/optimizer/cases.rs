//! Runs the cases in `tests/cases/*.txt`. `CASES=text` selects by file or title; `BLESS=1` rewrites what is expected.
//!
//! ```text
//! == a title; opset 13; skip layout
//! graph(%x: f32[n]) { %y = Identity(%x)  return %y }
//! ---
//! the result, or `unchanged`, then the rules that applied and why others declined
//! ```
//!
//! The settings after the title are `level`, `opset`, `skip`, and `for cpu`, which compiles instead of optimizing for
//! export. Each result is also verified and run against its source, blessed or not, unless the case is `random`.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use sardonyx_ir::{Graph, Model, Result};
use sardonyx_kernels_cpu::CpuBackend;
use sardonyx_optimizer::{Options, compile, optimize};

use crate::compare::check_equivalent;

#[test]
fn cases() {
    let (filter, bless) = (std::env::var("CASES").unwrap_or_default(), std::env::var_os("BLESS").is_some());
    let (mut count, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap() {
        let (path, mut blessed) = (entry.unwrap().path(), Vec::new());
        for case in format!("\n{}", fs::read_to_string(&path).unwrap()).split("\n== ").skip(1) {
            let (given, mut expected) = case.split_once("\n---\n").unwrap_or((case, ""));
            let (heading, source) = given.split_once('\n').unwrap();
            let label = format!("{}: {heading}", path.file_name().unwrap().display());
            let mut outcome = String::new();
            if label.contains(&filter) {
                count += 1;
                if let Err(error) = run(heading, source, &mut outcome) {
                    failures.push(format!("{label}: {error}\n{outcome}"));
                } else if bless {
                    expected = &outcome;
                } else if outcome.trim() != expected.trim() {
                    failures.push(format!("{label}: expected\n{expected}\nbut got\n{outcome}"));
                }
            }
            blessed.push(format!("== {}\n---\n{}\n", given.trim(), expected.trim()));
        }
        if bless {
            fs::write(path, blessed.join("\n")).unwrap();
        }
    }
    assert!(count > 0, "no case matches {filter:?}");
    assert!(failures.is_empty(), "{} of {count} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

fn run(heading: &str, source: &str, outcome: &mut String) -> Result<()> {
    let (mut options, mut is_for_cpu, mut is_random) = (Options::default(), false, false);
    options.explain = true;
    for setting in heading.split("; ").skip(1) {
        match setting.split_once(' ').unwrap_or((setting, "")) {
            ("level", level) => options.level = level.parse()?,
            ("opset", opset) => options.opset = Some(opset.parse().unwrap()),
            ("skip", name) => options.skip.push(name.into()),
            ("for", "cpu") => is_for_cpu = true,
            ("random", "") => is_random = true,
            _ => panic!("unknown setting {setting:?}"),
        }
    }
    let (source, cpu) = (Graph::parse(source)?, CpuBackend::new(Some(1))?);
    let mut graph = source.clone();
    let report = if is_for_cpu {
        compile(&mut graph, &options, &cpu, &cpu)
    } else {
        optimize(&mut graph, &options, Some(&cpu))
    }?;
    let is_unchanged = graph.to_string() == source.to_string();
    *outcome = if is_unchanged { "unchanged".into() } else { graph.to_string().trim().into() };
    if !report.rewrites.is_empty() {
        write!(outcome, "\n# {}", report.rewrites.into_keys().collect::<Vec<_>>().join(", ")).unwrap();
    }
    report.declined.iter().for_each(|declined| write!(outcome, "\n# {declined}").unwrap());
    graph.verify()?;
    if !is_for_cpu {
        Model::new(graph.clone()).to_proto(options.opset)?;
    }
    if is_random { Ok(()) } else { check_equivalent(&source, &graph) }
}
