//! Ensembles of decision trees.

mod layout;
mod source;
mod walk;

use sardonyx_ir::ops::{Aggregate, PostTransform, TreeNodes};
use smallvec::SmallVec;

use self::layout::Forest;
use self::source::{Trees, Votes, reals};
use self::walk::has_no_votes;
use super::Samples;
use super::scores::{SCORE_COST, best, classify, pair, transform};
use crate::prelude::*;
use crate::real::Real;

pub(super) fn classifier(
    op: &ops::TreeEnsembleClassifier,
    node: NodeRef<'_>,
    _: &Cpu,
) -> Result<Box<dyn Compute>> {
    let (labels, weights) =
        (op.labels()?, reals("class_weights", &op.class_weights, &op.class_weights_as_tensor)?);
    let votes = Votes {
        prefix: "class",
        trees: &op.class_treeids,
        nodes: &op.class_nodeids,
        targets: &op.class_ids,
        weights: &weights,
    };
    let trees = Trees::by_ids(&op.nodes, &votes, labels.len())?;
    let mut bases = base_values(&op.nodes, labels.len(), labels.len() == 2)?;
    let binary = match op.class_ids[..] {
        [class, ref others @ ..] if labels.len() == 2 && others.iter().all(|&other| other == class) => {
            Some(Binary {
                class: class as usize,
                is_probability: weights.iter().all(|&weight| weight >= 0.0),
                is_shared: class == 0 && bases.len() < 2,
            })
        }
        _ => None,
    };
    if let Some(unused) = binary.and_then(|binary| bases.get_mut(1 - binary.class)) {
        *unused = 0.0;
    }
    let classes = Some(Classes { labels, binary });
    let finish = Finish { aggregate: Aggregate::Sum, bases, transform: op.nodes.post_transform, classes };
    compile(node, &trees, op.nodes.nodes_values_as_tensor.as_ref(), finish)
}

pub(super) fn regressor(
    op: &ops::TreeEnsembleRegressor,
    node: NodeRef<'_>,
    _: &Cpu,
) -> Result<Box<dyn Compute>> {
    let weights = reals("target_weights", &op.target_weights, &op.target_weights_as_tensor)?;
    let votes = Votes {
        prefix: "target",
        trees: &op.target_treeids,
        nodes: &op.target_nodeids,
        targets: &op.target_ids,
        weights: &weights,
    };
    let trees = Trees::by_ids(&op.nodes, &votes, op.n_targets.unwrap_or(1))?;
    let bases = base_values(&op.nodes, trees.targets, false)?;
    let finish =
        Finish { aggregate: op.aggregate_function, bases, transform: op.nodes.post_transform, classes: None };
    compile(node, &trees, op.nodes.nodes_values_as_tensor.as_ref(), finish)
}

pub(super) fn ensemble(op: &ops::TreeEnsemble, node: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let (aggregate, transform) = op.functions()?;
    let finish = Finish { aggregate, bases: Vec::new(), transform, classes: None };
    compile(node, &Trees::by_positions(op)?, Some(&op.nodes_splits), finish)
}

fn base_values(op: &TreeNodes, targets: usize, allows_one: bool) -> Result<Vec<f64>> {
    let bases = reals("base_values", &op.base_values, &op.base_values_as_tensor)?;
    let fits = bases.is_empty() || bases.len() == targets || allows_one && bases.len() == 1;
    ensure!(fits, Model, "`base_values` has {} values, but must have {targets}", bases.len());
    Ok(bases)
}

/// Votes are summed in `f32` unless the model has `f64`: a tie between classes may rest on that rounding.
fn compile(
    node: NodeRef<'_>,
    trees: &Trees,
    thresholds: Option<&Tensor>,
    finish: Finish,
) -> Result<Box<dyn Compute>> {
    if [node.dtype(0), thresholds.map(Tensor::dtype)].contains(&Some(DType::F64)) {
        return Ok(Box::new(Ensemble { forest: Forest::<f64>::new(trees)?, finish }));
    }
    Ok(Box::new(Ensemble { forest: Forest::<f32>::new(trees)?, finish }))
}

/// Two classes of which only one gets votes, which then are the evidence for the second.
#[derive(Clone, Copy)]
struct Binary {
    class: usize,
    /// Whether the total is a probability, or else a margin. No attribute says, so the weights' signs do.
    is_probability: bool,
    /// Whether both scores are derived from the total.
    is_shared: bool,
}

struct Classes {
    labels: Tensor,
    binary: Option<Binary>,
}

/// What becomes of the totals of the votes.
struct Finish {
    aggregate: Aggregate,
    bases: Vec<f64>,
    transform: PostTransform,
    classes: Option<Classes>,
}

struct Ensemble<T> {
    forest: Forest<T>,
    finish: Finish,
}

impl<T: Real> Ensemble<T> {
    /// Turns a sample's totals into raw scores.
    fn add_bases(&self, row: &mut [T]) {
        let Finish { aggregate, ref bases, .. } = self.finish;
        for (target, score) in row.iter_mut().enumerate() {
            if has_no_votes(aggregate, *score) {
                *score = T::zero();
            } else if aggregate == Aggregate::Average {
                *score /= T::of(self.forest.roots.len() as f64);
            }
            *score += T::of(bases.get(target).copied().unwrap_or(0.0));
        }
    }

    /// Writes a sample's scores and returns its class.
    fn decide(&self, binary: Option<Binary>, totals: &[T], scores: &mut [f32]) -> usize {
        let mut row = SmallVec::<[T; 16]>::from_slice(totals);
        self.add_bases(&mut row);
        let competes =
            |class: usize| !self.finish.bases.is_empty() || !has_no_votes(Aggregate::Sum, totals[class]);
        let class = match binary {
            Some(binary) => {
                usize::from(row[binary.class].wide() > if binary.is_probability { 0.5 } else { 0.0 })
            }
            None => best(row.iter().copied().enumerate().filter(|&(class, _)| competes(class))),
        };
        match binary.filter(|binary| binary.is_shared) {
            Some(binary) => {
                row = SmallVec::from_slice(&pair(self.finish.transform, row[0], binary.is_probability))
            }
            None => transform(self.finish.transform, &mut row),
        }
        scores.iter_mut().zip(row).for_each(|(score, value)| *score = value.wide() as f32);
        class
    }
}

impl<T: Real> Compute for Ensemble<T> {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let width = self.forest.targets;
        let mut totals = self.forest.totals(cpu, &Samples::of(inputs.tensor(0)?)?, self.finish.aggregate)?;
        if let Some(Classes { labels, binary }) = &self.finish.classes {
            let totals = totals.as_slice::<T>()?;
            let decide = |index: usize, scores: &mut [f32]| {
                self.decide(*binary, &totals[index * width..][..width], scores)
            };
            return classify(cpu, labels, 0, outputs, &decide);
        }
        cpu.pool.for_each_rows(totals.as_mut_slice::<T>()?, width, width * SCORE_COST, |_, rows| {
            for row in rows.chunks_exact_mut(width) {
                self.add_bases(row);
                transform(self.finish.transform, row);
            }
        });
        let (scores, y) = (totals.as_slice::<T>()?, outputs.tensor(0)?);
        dispatch!(y.dtype(), U in floats => {
            y.as_mut_slice::<U>()?.iter_mut().zip(scores).for_each(|(y, score)| *y = U::of(score.wide()));
            Ok(())
        })
    }

    fn weight_bytes(&self) -> usize {
        let Forest { steps, leaves, votes, .. } = &self.forest;
        size_of_val(&steps[..]) + size_of_val(&leaves[..]) + size_of_val(&votes[..])
    }
}
