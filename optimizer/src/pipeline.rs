//! The order in which passes run.

use sardonyx_ir::backend::{Backend, Evaluator};
use sardonyx_ir::ensure;

use crate::decompose::decompose;
use crate::passes::{Body, PASSES, Pass, Stage};
use crate::prelude::*;
use crate::{Options, Report};

/// A sweep reaches nearly everything, so more rounds than this find nothing worth their time.
const ROUND_LIMIT: usize = 8;

/// Optimizes a graph for export: the result has no operator that is not standard or in the source.
///
/// Without an evaluator, the only constants that are folded are those that follow from shapes.
pub fn optimize(graph: &mut Graph, options: &Options, evaluator: Option<&dyn Evaluator>) -> Result<Report> {
    check_skips(options)?;
    let mut context = Context::new(graph, options, evaluator, None);
    simplify(graph, &mut context)?;
    run_stages(graph, &[Stage::Fuse, Stage::Weights, Stage::Layout, Stage::Finish], &mut context)?;
    Ok(context.report.end(graph))
}

/// Optimizes a graph for a back end.
///
/// At every level, composite nodes that the back end does not support are decomposed. At the level `All` the result
/// also has the lowered forms that the back end wants, and so cannot be exported.
#[doc(hidden)]
pub fn compile(
    graph: &mut Graph,
    options: &Options,
    backend: &dyn Backend,
    evaluator: &dyn Evaluator,
) -> Result<Report> {
    check_skips(options)?;
    if let Some(opset) = options.opset {
        sardonyx_ir::bail!(Options, "opset {opset} is asked for, but only an exported graph has an opset");
    }
    let mut context = Context::new(graph, options, Some(evaluator), Some(backend));
    simplify(graph, &mut context)?;
    fuse_for_backend(graph, &mut context)?;
    let before = context.changes;
    decompose(graph, backend, &mut context)?;
    if context.changes != before {
        simplify(graph, &mut context)?;
        fuse_for_backend(graph, &mut context)?;
    }
    run_stages(graph, &[Stage::Lower, Stage::Layout], &mut context)?;
    // A normalization over the channels is now over the last axis.
    run_stages(graph, &[Stage::Fuse, Stage::Epilogues, Stage::Finish], &mut context)?;
    Ok(context.report.end(graph))
}

fn fuse_for_backend(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    run_stages(graph, &[Stage::Fuse], context)?;
    // Formulas that had casts in them may now be recognized.
    if run_stage(graph, Stage::Types, context)? {
        simplify(graph, context)?;
        run_stages(graph, &[Stage::Fuse], context)?;
    }
    run_stages(graph, &[Stage::Weights], context)
}

/// The names of the passes, in the order in which they first run.
pub fn pass_names() -> impl Iterator<Item = &'static str> {
    PASSES.iter().map(|pass| pass.name)
}

fn check_skips(options: &Options) -> Result<()> {
    for name in &options.skip {
        let has_name = |pass: &Pass| pass.name == name || pass.rules().iter().any(|rule| rule.name == name);
        ensure!(
            PASSES.iter().any(has_name),
            Options,
            "there is no pass or rule {name:?} to skip; the passes are {}",
            pass_names().collect::<Vec<_>>().join(", ")
        );
    }
    Ok(())
}

/// Runs each stage once, and cleans up after those that changed something.
fn run_stages(graph: &mut Graph, stages: &[Stage], context: &mut Context<'_>) -> Result<()> {
    for &stage in stages {
        if run_stage(graph, stage, context)? {
            simplify(graph, context)?;
        }
    }
    Ok(())
}

fn simplify(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    for _ in 0..ROUND_LIMIT {
        if !run_stage(graph, Stage::Simplify, context)? {
            break;
        }
    }
    Ok(())
}

/// Runs a stage's passes in order; neighbours that consist of rules share a sweep. Returns whether any applied.
fn run_stage(graph: &mut Graph, stage: Stage, context: &mut Context<'_>) -> Result<bool> {
    let (options, before) = (context.options, context.changes);
    let is_enabled =
        |pass: &&Pass| pass.stage == stage && pass.level <= options.level && !options.skips(pass.name);
    let passes: Vec<_> = PASSES.iter().filter(is_enabled).collect();
    for group in passes.chunk_by(|a, b| !a.rules().is_empty() && !b.rules().is_empty()) {
        if let Body::Graph(run) = group[0].body {
            for_each_graph(graph, &mut |graph| run(graph, context))?;
        } else {
            let rules = group.iter().flat_map(|pass| pass.rules()).filter(|rule| !options.skips(rule.name));
            apply_rules(graph, &rules.collect::<Vec<_>>(), context)?;
        }
    }
    Ok(context.changes != before)
}
