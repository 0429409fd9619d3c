//! Faults in the optimizer and in a device, which only a test can plant.

use anyhow::Result;
use sardonyx::ir::{Graph, OpKind, ops};
use sardonyx::{
    DType, Level, Model, Module, Options, Precision, RunOptions, Session, Target, Tensor, Tolerance,
};

use super::diagnose::{self, Case, Expected};
use super::findings::{Cause, Findings};
use super::lab::{self, Lab, Place};
use super::minimal;

/// Rewrites apply before and after the one that fuses `%gated`.
const GRAPH: &str = "graph(%x: f32[n, 4]) {
    %same = Identity(%x)  %minus = Neg(%same)  %plus = Neg(%minus)  %wave = Sin(%plus)  %scaled = Mul(%wave, f32[]{3.0})
    %soft = Softplus(%scaled)  %gate = Tanh(%soft)  %gated = Mul(%scaled, %gate)
    %grown = Exp(%gated)  %y = Cos(%grown)  return %y }";

/// Makes each node of this kind compute a Relu.
fn break_all(module: &mut Module, kind: OpKind) -> Result<()> {
    let graph = &mut module.model_mut().graph;
    let victims = graph.nodes().filter(|node| node.op.kind() == kind).map(|node| node.get().clone());
    for node in victims.collect::<Vec<_>>() {
        graph.set_origin(Some(node.origin.clone()));
        let wrong = graph.apply(ops::Relu, [node.input(0)])?;
        graph.replace_uses(node.output(), wrong);
    }
    graph.set_origin(None);
    graph.remove_dead();
    Ok(())
}

fn session(module: Module) -> Result<Session> {
    Ok(Session::new(module, &Options::new().level(Level::None).threads(1))?)
}

/// The findings, and the operators of the minimal model.
fn diagnose(lab: &Lab<'_>) -> (Findings, Vec<OpKind>) {
    let module = Model::new(Graph::parse(GRAPH).unwrap()).into();
    let inputs = vec![("x".to_owned(), Tensor::generate(DType::F32, &[3, 4], 0).unwrap().into())];
    let expected = Expected::Own(lab.run(&module, &inputs, Place::Reference).unwrap());
    let findings =
        diagnose::mismatch(lab, &Case { module: &module, inputs: &inputs, expected: &expected }).unwrap();
    let part = minimal::reduce(lab, findings.symptom.as_ref().unwrap()).unwrap();
    let operators = part.module.model().graph.nodes().map(|node| node.op.kind()).collect();
    (findings, operators)
}

#[test]
fn a_planted_bad_rewrite_is_blamed() {
    // The real optimizer, except that what its rule for Mish makes is wrong.
    let optimize = |module: &mut Module, step_limit: Option<usize>| {
        let options = Options::new().threads(1);
        let steps = module.clone().optimize(&options, step_limit)?.steps;
        let Some(planted) = steps.iter().position(|step| step.rule == "mish") else {
            return Ok(module.optimize(&options, step_limit)?);
        };
        let mut report = module.optimize(&options, Some(planted + 1))?;
        break_all(module, OpKind::Mish)?;
        let left = step_limit.map(|limit| limit - report.steps.len());
        report.steps.extend(module.optimize(&options, left)?.steps);
        Ok(report)
    };
    let compile = |module, _| session(module);
    let lab = Lab {
        optimize: &optimize,
        compile: &compile,
        options: RunOptions::new(),
        tolerance: Tolerance::default(),
    };
    let (findings, operators) = diagnose(&lab);
    let rewrite = findings.rewrite.unwrap();
    assert_eq!((findings.cause, rewrite.rule), (Some(Cause::Optimizer), "mish"));
    assert!(1 < rewrite.step && rewrite.step < rewrite.steps, "step {} of {}", rewrite.step, rewrite.steps);
    assert!(rewrite.error_before < 1e-5 && rewrite.error_after > 1e-2);
    assert_eq!(findings.divergence.unwrap().value, "gated");
    assert_eq!(operators, [OpKind::Softplus, OpKind::Tanh, OpKind::Mul]);
}

#[test]
fn a_planted_bad_kernel_is_located() {
    let optimize =
        |module: &mut Module, step_limit| Ok(module.optimize(&Options::new().threads(1), step_limit)?);
    let compile = |mut module, place| {
        if let Place::Target = place {
            break_all(&mut module, OpKind::Sin)?;
        }
        session(module)
    };
    let lab = Lab {
        optimize: &optimize,
        compile: &compile,
        options: RunOptions::new(),
        tolerance: Tolerance::default(),
    };
    let (findings, operators) = diagnose(&lab);
    assert_eq!((findings.cause, &*findings.divergence.unwrap().value), (Some(Cause::Kernels), "wave"));
    assert_eq!(operators, [OpKind::Sin]);
}

#[test]
fn a_graph_that_was_narrowed_for_a_gpu_is_not_narrowed_again() {
    let options = Options::new().precision(Precision::Bf16);
    for (target, precision) in [(Target::Cpu, Precision::Bf16), ("cuda".parse().unwrap(), Precision::F32)] {
        let expected = Options::new().level(Level::None).precision(precision);
        assert_eq!(format!("{:?}", lab::without_rewrites(&options, target)), format!("{expected:?}"));
    }
}
