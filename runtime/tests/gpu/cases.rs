//! Runs the cases in `tests/gpu/cases/*.txt` on the GPU and on the CPU, and compares them. `CASES=text` selects by file
//! or title, with `|` between alternatives.
//!
//! ```text
//! == a title
//! with none fast-math
//! weights w
//! graph(%x: f32[n, 8], %w: f32[8, 4], %at: i64[m]) { %y = MatMul(%x, %w)  %z = Gather(%y, %at)  return %z }
//! run f32[33, 8], i64[2]{0, 32}
//! run f32[3, 8], i64[1]{3}
//! fails out of range
//! ```
//!
//! - `weights` turns these inputs into constants with generated elements.
//! - `with` lists options: `none` (no optimization), `f16`, `bf16`, `fast-math`, `exhaustive`, and `cpu`, without which
//!   no node may run on the CPU.
//! - A tensor without braces has generated elements: floats within ±1, any bytes, and 0 or 1 for other integers.
//! - Each `run` happens twice, launched and then replayed, and `fails` wants both sides to fail with this text.
//!
//! A warning from the GPU layer, as when the tuner discards a candidate, fails the case.

use std::fs;
use std::path::Path;

use sardonyx::ir::Graph;
use sardonyx::{DType, Level, Model, Options, Precision, Result, Session, Tensor, Tolerance, Value};

use crate::warnings::logged;

const KEYWORDS: [&str; 6] = ["with", "weights", "run", "fails", "gives", "about"];

#[test]
fn kernels_agree_with_the_cpu() {
    check_folder("tests/gpu/cases", "");
}

/// The expectations of those cases are the CPU's, which its own tests check.
#[test]
fn edge_cases_of_the_cpu_agree() {
    check_folder("tests/cases", "with cpu\n");
}

fn check_folder(folder: &str, preamble: &str) {
    let filter = std::env::var("CASES").unwrap_or_default();
    // A prebuilt binary runs away from its sources.
    let root = std::env::var("SARDONYX_TEST_ROOT").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let (mut count, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(Path::new(&root).join(folder)).unwrap().map(Result::unwrap) {
        for case in format!("\n{}", fs::read_to_string(entry.path()).unwrap()).split("\n== ").skip(1) {
            let (title, body) = case.split_once('\n').unwrap();
            let label = format!("{}: {title}", entry.file_name().display());
            if filter.split('|').any(|text| label.contains(text)) {
                let (outcome, warnings) =
                    logged(tracing::Level::WARN, || check(&format!("{preamble}{body}")));
                failures
                    .extend(outcome.err().into_iter().chain(warnings).map(|why| format!("{label}: {why}")));
                count += 1;
            }
        }
    }
    assert!(count > 0, "no case in {folder} matches {filter:?}");
    assert!(failures.is_empty(), "{} faults in {count} cases:\n{}", failures.len(), failures.join("\n"));
}

#[derive(Default)]
struct Case {
    graph: String,
    options: Vec<String>,
    weights: Vec<String>,
    /// The inputs, and the text of the failure that is expected.
    runs: Vec<(String, Option<String>)>,
}

impl Case {
    fn parse(text: &str) -> Self {
        let (mut case, mut section) = (Self::default(), "graph");
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let keyword = line.split_once(' ').filter(|(word, _)| KEYWORDS.contains(word));
            let words = |text: &str| {
                Vec::from_iter(text.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned))
            };
            match keyword {
                Some(("with", rest)) => case.options.extend(words(rest)),
                Some(("weights", rest)) => case.weights.extend(words(rest)),
                Some((word, rest)) => {
                    if word == "run" || case.runs.is_empty() {
                        case.runs.push((if word == "run" { rest.into() } else { String::new() }, None));
                    }
                    case.runs.last_mut().unwrap().1 = (word == "fails").then(|| rest.trim().to_owned());
                    section = word;
                }
                None if section == "graph" => case.graph += &format!("{line}\n"),
                None if section == "run" => case.runs.last_mut().unwrap().0 += line,
                None => {}
            }
        }
        case
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given == option)
    }

    fn compile(&self, options: Options) -> Result<Session> {
        let mut graph = Graph::parse(&self.graph)?;
        let mut constants = Vec::new();
        for (seed, input) in
            graph.inputs().iter().enumerate().filter(|(_, input)| self.weights.contains(&input.name))
        {
            let fact = graph.fact(input.value);
            constants.push((
                input.name.clone(),
                generated(fact.dtype().unwrap(), &fact.fixed_shape().unwrap(), 100 + seed)?,
            ));
        }
        assert_eq!(constants.len(), self.weights.len(), "{:?} are not all inputs", self.weights);
        graph.freeze_inputs(|input| {
            constants.iter().find(|(name, _)| *name == input.name).map(|(_, tensor)| tensor.clone())
        });
        graph.infer_all()?;
        Session::new(
            Model::new(graph),
            &options.level(if self.has("none") { Level::None } else { Level::All }),
        )
    }

    fn device_options(&self) -> Options {
        let known = ["none", "f16", "bf16", "fast-math", "exhaustive", "cpu"];
        assert!(
            self.options.iter().all(|option| known.contains(&&**option)),
            "unknown option in {:?}",
            self.options
        );
        let precision = self.options.iter().find_map(|option| option.parse().ok()).unwrap_or(Precision::F32);
        let options = crate::on_device().strict(!self.has("cpu")).precision(precision);
        options.fast_math(self.has("fast-math")).exhaustive_tuning(self.has("exhaustive"))
    }

    /// A share of the largest finite element, or of 1: a few roundings of the narrowest type that is involved.
    fn tolerance(&self, expected: &Value) -> Result<Tolerance> {
        let Some(tensor) = expected.as_tensor().ok().filter(|tensor| tensor.dtype().is_float()) else {
            return Ok(Tolerance::default());
        };
        let share = match tensor.dtype() {
            dtype if dtype == DType::BF16 || self.has("bf16") => 2e-2,
            dtype if dtype == DType::F16 || self.has("f16") || self.has("fast-math") => 3e-3,
            _ => 2e-5,
        };
        let largest = tensor
            .to_f64s()?
            .into_iter()
            .filter(|value| value.is_finite())
            .fold(0.0, |most: f64, value| most.max(value.abs()));
        Ok(Tolerance::new(share * largest.clamp(1e-3, 100.0), share))
    }
}

fn check(text: &str) -> Result<(), String> {
    let case = Case::parse(text);
    assert!(!case.runs.is_empty(), "a case has no run: {text}");
    let (cpu, gpu) = (case.compile(Options::new().threads(1)), case.compile(case.device_options()));
    for (literals, failure) in &case.runs {
        let inputs = tensors(literals).map_err(|error| format!("in {literals}: {error}"))?;
        let run = |session: &Result<Session>| {
            let session = session.as_ref().map_err(ToString::to_string)?;
            let outputs = session.run(session.inputs().iter().map(|port| port.name()).zip(&inputs));
            outputs.map(|outputs| outputs.into_values()).map_err(|error| error.to_string())
        };
        let expected = run(&cpu);
        for way in ["launched", "replayed"] {
            let fault = match (run(&gpu), &expected, failure) {
                (Err(ours), Err(theirs), Some(text)) if ours.contains(text) && theirs.contains(text) => None,
                (Ok(ours), Ok(theirs), None) => {
                    ours.iter().zip(theirs).enumerate().find_map(|(index, (ours, theirs))| {
                        let comparison = case.tolerance(theirs).unwrap().compare("", ours, theirs).unwrap();
                        comparison.mismatch.map(|mismatch| format!("output {index}: {mismatch}"))
                    })
                }
                (ours, theirs, _) => Some(format!("the GPU gives {ours:?}, and the CPU {theirs:?}")),
            };
            fault.map_or(Ok(()), |fault| Err(format!("{way} on {literals}: {fault}")))?;
        }
    }
    Ok(())
}

fn generated(dtype: DType, shape: &[usize], seed: usize) -> Result<Tensor> {
    let Some((least, greatest)) = dtype.integer_range().filter(|_| dtype.size() == 1) else {
        return Tensor::generate(dtype, shape, seed as u64);
    };
    let spread =
        |value: f64| (least as f64 + (value + 1.0) / 2.0 * (greatest - least + 1) as f64).floor() as i64;
    let values = Tensor::generate(DType::F64, shape, seed as u64)?.to_f64s()?;
    Tensor::from_i64s(dtype, shape, &Vec::from_iter(values.into_iter().map(spread)))
}

/// Tensors separated by commas.
fn tensors(text: &str) -> Result<Vec<Tensor>> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from("[{".contains(letter)) - i32::from("]}".contains(letter));
        letter == ',' && depth == 0
    };
    let parse = |(seed, literal): (usize, &str)| {
        if literal.contains('{') {
            let graph = Graph::parse(&format!("graph() {{ %value = {literal} return %value }}"))?;
            return Ok(graph.fact(graph.outputs()[0].value).constant().unwrap().clone());
        }
        let graph = Graph::parse(&format!("graph(%value: {literal}) {{ return %value }}"))?;
        let fact = graph.fact(graph.outputs()[0].value);
        generated(fact.dtype().unwrap(), &fact.fixed_shape().unwrap(), seed)
    };
    text.split(is_separator).filter(|literal| !literal.trim().is_empty()).enumerate().map(parse).collect()
}
