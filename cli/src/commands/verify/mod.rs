//! `sardonyx verify`.

mod diagnose;
mod findings;
mod lab;
mod minimal;
mod non_finite;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{Module, Program, Session};

use self::diagnose::{Case, Expected};
use self::findings::{Checked, Findings, Verdict};
use self::lab::{Lab, Place, named};
use crate::compare::Tolerances;
use crate::files::{Named, Reader, Side, test_data};
use crate::inputs::{Inputs, Source};
use crate::workload::Workload;
use crate::{graphs, names, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
MODEL may also be an ONNX test folder, with a model.onnx and test_data_set_N folders.

Examples:
  sardonyx verify model.onnx                       # the optimizer, and that the outputs are finite
  sardonyx verify model.onnx --device cuda         # a GPU against the CPU
  sardonyx verify model.onnx --inputs in.npz --expected out.npz
  sardonyx verify edited.onnx --against original.onnx --minimal case/
  sardonyx verify case/")]
pub(crate) struct Verify {
    /// The model that gives the expected outputs. It runs on the CPU, unoptimized [default: MODEL itself]
    #[arg(long, value_name = "OTHER_MODEL")]
    against: Option<PathBuf>,
    /// The expected outputs, in any form that inputs may have [default: the output_K.pb among the inputs]
    #[arg(long, value_name = "[NAME=]FILE", conflicts_with = "against", allow_hyphen_values = true)]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    expected: Vec<OsString>,
    #[command(flatten)]
    tolerances: Tolerances,
    /// Fail on a NaN or an infinity in any value, even one that reaches no output
    #[arg(long)]
    finite: bool,
    /// On a failure, write the smallest part of the model that shows it, as an ONNX test folder
    #[arg(long, value_name = "DIR")]
    minimal: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workload: Workload,
}

/// What all the samples are checked with.
struct Setup<'a> {
    lab: Lab<'a>,
    session: Session,
    module: Module,
    /// The model of `--against`.
    other: Option<Module>,
    /// The values of `--expected`.
    given: Option<Named>,
}

impl Verify {
    pub(crate) fn run(mut self, out: &mut dyn Write) -> Result<()> {
        self.minimal.as_deref().map_or(Ok(()), minimal::check_folder)?;
        let sets = self.enter_test_folder()?;
        let Workload { engine, timeout, inputs } = &self.workload;
        let (session, module, options) = (engine.open()?, engine.module()?, engine.options());
        let unchanged = lab::without_rewrites(&options, session.target());
        let lab = Lab {
            optimize: &|module, step_limit| Ok(module.optimize(&options, step_limit)?),
            compile: &|module, place| match place {
                Place::Target => Ok(Session::new(module, &unchanged)?),
                Place::Reference => engine.reference(module.into()),
            },
            options: timeout.run_options(),
            tolerance: self.tolerances.tolerance(),
        };
        let other = self.against.as_ref().map(Program::open).transpose()?.map(Program::into_main);
        let given = self.expected.iter().map(|text| Source::parse(text, session.outputs(), Side::Output));
        let given = self.read_expected(&given.collect::<Result<Vec<_>>>()?, &session, &module)?;
        let setup = Setup { lab, session, module, other, given };

        let samples = inputs.samples(setup.session.inputs())?;
        let count = if sets.is_empty() { samples.count() } else { sets.len() };
        ensure!(
            count == 1 || self.expected.is_empty(),
            "--expected is for one sample, and there are {count}"
        );
        let mut verdict = Verdict::default();
        for index in 0..count {
            let (path, values) = match sets.get(index) {
                Some(set) => (Some(&**set), Inputs::new(Some(set.clone()), 1).load(setup.session.inputs())),
                None => (samples.path(index), samples.load(index)),
            };
            let sample = path.filter(|_| count > 1).map(|path| path.display().to_string());
            match values.and_then(|values| self.check(&setup, values, path, &sample, &mut verdict)) {
                Err(error) if count > 1 => {
                    verdict.failures.push(format!("{}: {error:#}", sample.unwrap_or_default()))
                }
                outcome => outcome?,
            }
        }
        verdict.passed = verdict.failures.is_empty();
        let printed = if self.json {
            terminal::print_json(out, &verdict)
        } else {
            verdict.print(out).map_err(Into::into)
        };
        // A closed pipe must not turn a failure into success.
        ensure!(verdict.passed, "{}", verdict.failures.join("\n"));
        printed
    }

    /// If MODEL is a test folder, puts its model in its place, and gives its sets of data unless inputs are given.
    fn enter_test_folder(&mut self) -> Result<Vec<PathBuf>> {
        let folder = self.workload.engine.model.clone();
        if !folder.is_dir() {
            return Ok(Vec::new());
        }
        let mut entries: Vec<_> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        entries.sort();
        let models: Vec<_> = entries.iter().filter(|path| crate::files::extension(path) == "onnx").collect();
        self.workload.engine.model = match (&models[..], folder.join("model.onnx")) {
            (&[model], _) => model.clone(),
            (_, usual) if usual.exists() => usual,
            _ => bail!("{} is a folder, and has no model.onnx", folder.display()),
        };
        if !self.workload.inputs.are_generated() {
            return Ok(Vec::new());
        }
        ensure!(
            !self.workload.inputs.are_adjusted(),
            "a test folder's inputs take no --dim, --shape or --seed"
        );
        entries.retain(|path| test_data::holds(path, Side::Input) || test_data::holds(path, Side::Output));
        ensure!(!entries.is_empty(), "{} has no test_data_set_N folder; give --inputs", folder.display());
        Ok(entries)
    }

    /// Adds one sample to the verdict. Only the first that fails is diagnosed.
    fn check(
        &self,
        setup: &Setup<'_>,
        inputs: Named,
        path: Option<&Path>,
        sample: &Option<String>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let Setup { lab, session, module, .. } = setup;
        let actual = named(&session.run_with(inputs.clone(), &lab.options)?);
        let expected = self.expected(setup, &inputs, path)?;
        if let Expected::Model(_, theirs) = &expected {
            let [ours, theirs] = [&actual, theirs]
                .map(|outputs| outputs.iter().map(|(name, _)| name).collect::<BTreeSet<_>>());
            ensure!(ours == theirs, "the outputs are {ours:?} instead of {theirs:?}");
        }
        let comparisons = lab.compare(&actual, expected.values())?;
        ensure!(!comparisons.is_empty(), "the expected values include no output of the model");
        let mut failures: Vec<_> = comparisons.iter().filter_map(crate::compare::describe).collect();

        let case = Case { module: &lab::prepared(module, &inputs)?, inputs: &inputs, expected: &expected };
        let mut findings = Findings::default();
        let is_first = verdict.failures.is_empty();
        if !failures.is_empty() && is_first {
            match diagnose::mismatch(lab, &case) {
                Ok(found) => findings = found,
                Err(error) => terminal::note(format_args!("the cause cannot be found: {error:#}")),
            }
        }
        // Two runs that agree on NaN prove nothing, unless the user has said that it is expected.
        let spoilt = actual
            .iter()
            .find_map(|(name, value)| Some(format!("output {name:?} has {}", non_finite::describe(value)?)));
        let must_be_finite = self.finite || matches!(expected, Expected::Own(_));
        if self.finite || (spoilt.is_some() && (must_be_finite || !failures.is_empty())) {
            diagnose::non_finite(lab, &case, self.finite, &mut findings)?;
            let inner = || {
                findings
                    .non_finite
                    .first()
                    .map(|first| format!("value {:?} has {}", first.value, first.elements))
            };
            failures.extend(spoilt.or_else(inner).filter(|_| must_be_finite));
        }
        if !failures.is_empty() && is_first {
            if let Some(folder) = &self.minimal {
                findings.minimal = minimal::write(lab, &findings, folder)?;
            }
            verdict.findings = findings;
        }
        verdict.against = expected.describe(self.against.as_deref());
        verdict
            .outputs
            .extend(comparisons.into_iter().map(|comparison| Checked::new(sample.clone(), comparison)));
        let located = |failure| sample.iter().fold(failure, |failure, sample| format!("{sample}: {failure}"));
        verdict.failures.extend(failures.into_iter().map(located));
        Ok(())
    }

    fn expected(
        &self,
        Setup { lab, session, module, other, given }: &Setup<'_>,
        inputs: &Named,
        path: Option<&Path>,
    ) -> Result<Expected> {
        if let Some((other, path)) = other.as_ref().zip(self.against.as_ref()) {
            let other = lab::prepared(other, inputs)?;
            let outputs = lab
                .run(&other, inputs, Place::Reference)
                .with_context(|| format!("cannot run {}", path.display()))?;
            return Ok(Expected::Model(Box::new(other), outputs));
        }
        let beside = path.filter(|path| given.is_none() && test_data::holds(path, Side::Output));
        let beside = beside.map(|path| Source::All(path.to_owned()));
        Ok(match self.read_expected(beside.as_slice(), session, module)?.or_else(|| given.clone()) {
            Some(values) => Expected::Values(values),
            None => Expected::Own(lab.run(module, inputs, Place::Reference)?),
        })
    }

    /// The values of these sources, if there are any.
    fn read_expected(
        &self,
        sources: &[Source<'_>],
        session: &Session,
        module: &Module,
    ) -> Result<Option<Named>> {
        let (ports, reader) =
            (session.outputs(), Reader::new(&self.workload.inputs.formats, Side::Output, true));
        let values =
            sources.iter().map(|source| source.read(&reader, ports)).collect::<Result<Vec<_>>>()?.concat();
        let graph = &module.model().graph;
        for (name, _) in values.iter().filter(|(name, _)| graphs::find(graph, name).is_none()) {
            names::check_port("output", name, ports)?;
        }
        Ok((!sources.is_empty()).then_some(values))
    }
}
