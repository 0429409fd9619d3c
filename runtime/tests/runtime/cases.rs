//! Runs the cases in `tests/cases/*.txt`, unoptimized and fully optimized. `CASES=text` selects by file or title.
//!
//! ```text
//! == a title
//! graph(%x: f32[n], %y: f32[m]) { %z = Add(%x, %y)  return %z }
//! run f32[2]{1, 2}, f32[1]{10}
//! gives f32[2]{11, 12}
//! run f32[2]{1}, f32[3]{1}
//! fails cannot broadcast
//! ```
//!
//! The graph is in the text form of `Graph::parse`. All its runs use one session, and `run` may be left out when
//! there are no inputs. `gives` wants the same bits, or NaN for NaN; `about` allows a relative error of 1e-5 in floats;
//! `fails` wants an error with this text, from loading or from running.

use std::fs;
use std::path::Path;

use sardonyx::ir::Graph;
use sardonyx::{Level, Model, Options, ParseOptions, Program, Result, SaveOptions, Session, Tensor, Value};

use crate::compile;

const KEYWORDS: [&str; 4] = ["run", "gives", "about", "fails"];
const TOLERANCE: f64 = 1e-5;

type Compile = fn(&str) -> Result<Session>;
const WAYS: [(&str, Compile); 3] = [
    ("unoptimized", |text| compile(text, Level::None)),
    ("optimized", |text| compile(text, Level::All)),
    ("saved and loaded", from_cache),
];

#[test]
fn cases() {
    let filter = std::env::var("CASES").unwrap_or_default();
    let (mut count, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap() {
        let entry = entry.unwrap();
        for case in format!("\n{}", fs::read_to_string(entry.path()).unwrap()).split("\n== ").skip(1) {
            let (title, body) = case.split_once('\n').unwrap();
            let label = format!("{}: {title}", entry.file_name().display());
            for (way, compile) in WAYS.into_iter().filter(|_| label.contains(&filter)) {
                count += 1;
                failures.extend(check(body, compile).err().map(|why| format!("{label} ({way}): {why}")));
            }
        }
    }
    assert!(count > 0, "no case matches {filter:?}");
    assert!(failures.is_empty(), "{} of {count} failed:\n{}", failures.len(), failures.join("\n"));
}

/// Checks on the way that the portable part is the program.
fn from_cache(text: &str) -> Result<Session> {
    let (program, options) = (Program::from(Model::new(Graph::parse(text)?)), Options::new().threads(2));
    let bytes = program.to_bytes(&SaveOptions::new().compiled_for(&options))?;
    assert_eq!(ParseOptions::new().parse(bytes.clone()).unwrap().to_string(), program.to_string());
    let session = ParseOptions::new().load_bytes(bytes, &options)?;
    assert!(session.is_from_cache(), "{text}");
    Ok(session)
}

fn check(case: &str, compile: Compile) -> Result<(), String> {
    let mut sections = vec![("graph", String::new())];
    for line in case.lines().filter(|line| !line.starts_with('#')) {
        match line.split_once(' ').filter(|(word, _)| KEYWORDS.contains(word)) {
            Some((word, rest)) => sections.push((word, rest.to_owned())),
            None => sections.last_mut().unwrap().1 += &format!("\n{line}"),
        }
    }
    if sections.last().is_some_and(|(word, _)| matches!(*word, "graph" | "run")) {
        return Err("the case ends without an expectation".into());
    }
    let (session, mut inputs) = (compile(&sections[0].1), Vec::new());
    for (word, text) in &sections[1..] {
        let outcome = || session.as_ref().map_err(Clone::clone).and_then(|session| run(session, &inputs));
        match *word {
            "run" => inputs = tensors(text)?,
            "fails" => match outcome() {
                Err(error) if error.to_string().contains(text.trim()) => {}
                other => return Err(format!("expected a failure with {:?}, but got {other:?}", text.trim())),
            },
            _ => {
                let (got, want) = (outcome().map_err(|error| error.to_string())?, tensors(text)?);
                let tolerance = (*word == "about").then_some(TOLERANCE);
                let agree =
                    |(got, want): (&Value, _)| got.as_tensor().is_ok_and(|got| agree(got, want, tolerance));
                if got.len() != want.len() || !got.iter().zip(&want).all(agree) {
                    return Err(format!("expected {want:?}, but got {got:?}"));
                }
            }
        }
    }
    Ok(())
}

fn run(session: &Session, inputs: &[Tensor]) -> Result<Vec<Value>> {
    Ok(session.run(session.inputs().iter().map(|port| port.name()).zip(inputs))?.into_values())
}

/// Tensors separated by commas.
fn tensors(text: &str) -> Result<Vec<Tensor>, String> {
    let literals = text.trim().split_inclusive("},").map(|literal| literal.trim_end_matches(','));
    let parse = |literal| {
        let graph = Graph::parse(&format!("graph() {{ %value = {literal} return %value }}"));
        let graph = graph.map_err(|error| format!("in {literal}: {error}"))?;
        Ok(graph.fact(graph.outputs()[0].value).constant().unwrap().clone())
    };
    literals.map(parse).collect()
}

fn agree(got: &Tensor, want: &Tensor, tolerance: Option<f64>) -> bool {
    if !want.dtype().is_float() || (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return got == want;
    }
    let is_close = |(got, want): (f64, f64)| {
        let is_near =
            |tolerance: f64| want.is_finite() && (got - want).abs() <= tolerance * want.abs().max(0.1);
        got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan() || tolerance.is_some_and(is_near)
    };
    got.to_f64s().unwrap().into_iter().zip(want.to_f64s().unwrap()).all(is_close)
}
