//! Reads both of ONNX's ways of listing trees into one, checking every length and reference.

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_ir::ops::TreeNodes;

use crate::prelude::*;

/// How a branch tests its feature.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    Member,
}

/// In the order of their numbers.
const MODES: [(&str, Mode); 7] = [
    ("BRANCH_LEQ", Mode::AtMost),
    ("BRANCH_LT", Mode::Below),
    ("BRANCH_GTE", Mode::AtLeast),
    ("BRANCH_GT", Mode::Above),
    ("BRANCH_EQ", Mode::Equal),
    ("BRANCH_NEQ", Mode::Unequal),
    ("BRANCH_MEMBER", Mode::Member),
];

pub(super) struct Branch {
    pub(super) feature: usize,
    pub(super) mode: Mode,
    pub(super) value: f64,
    /// The set of [`Mode::Member`].
    pub(super) members: Box<[f64]>,
    pub(super) missing_passes: bool,
    /// Where to go if the test fails, and if it passes.
    pub(super) children: [usize; 2],
}

pub(super) enum Node {
    Branch(Branch),
    /// Weights for targets.
    Leaf(Vec<(usize, f64)>),
}

/// Trees whose references are all valid. They may share nodes, and may yet have cycles.
pub(super) struct Trees {
    pub(super) nodes: Vec<Node>,
    pub(super) roots: Vec<usize>,
    pub(super) targets: usize,
}

/// The attributes that list the leaves' weights, whose names begin with `prefix`.
pub(super) struct Votes<'a> {
    pub(super) prefix: &'static str,
    pub(super) trees: &'a [i64],
    pub(super) nodes: &'a [i64],
    pub(super) targets: &'a [i64],
    pub(super) weights: &'a [f64],
}

/// An attribute that is given either as floats or as a tensor.
pub(super) fn reals(name: &str, floats: &[f32], tensor: &Option<Tensor>) -> Result<Vec<f64>> {
    let Some(tensor) = tensor else { return Ok(floats.iter().map(|&x| x.into()).collect()) };
    ensure!(floats.is_empty(), Model, "both `{name}` and `{name}_as_tensor` are given");
    tensor.to_f64s()
}

fn same_lengths(prefix: &str, lists: &[(&str, usize)]) -> Result<()> {
    let (first, expected) = lists[0];
    for &(name, length) in lists {
        let is_left_out = length == 0 && name == "missing_value_tracks_true";
        let agree = length == expected || is_left_out;
        ensure!(agree, Model, "`{prefix}_{name}` has {length} values, but `{prefix}_{first}` has {expected}");
    }
    Ok(())
}

fn position(what: &str, id: i64, count: usize) -> Result<usize> {
    let found = usize::try_from(id).ok().filter(|&id| id < count);
    found.ok_or_else(|| error!(Model, "there is no {what} {id}: there are {count}"))
}

fn feature(id: i64) -> Result<usize> {
    usize::try_from(id).map_err(|_| error!(Model, "a branch tests feature {id}"))
}

fn is_set(flags: &[i64], index: usize) -> bool {
    flags.get(index).is_some_and(|&flag| flag != 0)
}

impl Trees {
    pub(super) fn by_ids(op: &TreeNodes, votes: &Votes<'_>, targets: usize) -> Result<Self> {
        let values = reals("nodes_values", &op.nodes_values, &op.nodes_values_as_tensor)?;
        let lists = [
            ("nodeids", op.nodes_nodeids.len()),
            ("treeids", op.nodes_treeids.len()),
            ("modes", op.nodes_modes.len()),
            ("featureids", op.nodes_featureids.len()),
            ("values", values.len()),
            ("truenodeids", op.nodes_truenodeids.len()),
            ("falsenodeids", op.nodes_falsenodeids.len()),
            ("missing_value_tracks_true", op.nodes_missing_value_tracks_true.len()),
        ];
        same_lengths("nodes", &lists)?;
        let lists = [
            ("ids", votes.targets.len()),
            ("treeids", votes.trees.len()),
            ("nodeids", votes.nodes.len()),
            ("weights", votes.weights.len()),
        ];
        same_lengths(votes.prefix, &lists)?;

        let mut positions = FxHashMap::with_capacity_and_hasher(values.len(), Default::default());
        for (index, (&tree, &id)) in op.nodes_treeids.iter().zip(&op.nodes_nodeids).enumerate() {
            ensure!(positions.insert((tree, id), index).is_none(), Model, "tree {tree} has node {id} twice");
        }
        let find = |tree: i64, id: i64| {
            positions.get(&(tree, id)).copied().ok_or_else(|| error!(Model, "tree {tree} has no node {id}"))
        };
        let node = |(index, name): (usize, &String)| {
            if name == "LEAF" {
                return Ok(Node::Leaf(Vec::new()));
            }
            let mode = MODES.iter().find(|&&(word, mode)| word == name && mode != Mode::Member);
            let tree = op.nodes_treeids[index];
            Ok(Node::Branch(Branch {
                feature: feature(op.nodes_featureids[index])?,
                mode: mode.ok_or_else(|| error!(Model, "{name:?} is not a mode of a node"))?.1,
                value: values[index],
                members: Box::default(),
                missing_passes: is_set(&op.nodes_missing_value_tracks_true, index),
                children: [
                    find(tree, op.nodes_falsenodeids[index])?,
                    find(tree, op.nodes_truenodeids[index])?,
                ],
            }))
        };
        let mut nodes: Vec<Node> = op.nodes_modes.iter().enumerate().map(node).collect::<Result<_>>()?;
        for (index, &weight) in votes.weights.iter().enumerate() {
            let target = position(votes.prefix, votes.targets[index], targets)?;
            // Some exporters give branches weights too, which no sample ever collects.
            if let Node::Leaf(own) = &mut nodes[find(votes.trees[index], votes.nodes[index])?] {
                own.push((target, weight));
            }
        }
        let mut seen = FxHashSet::default();
        let roots = (0..nodes.len()).filter(|&index| seen.insert(op.nodes_treeids[index])).collect();
        Ok(Self { nodes, roots, targets })
    }

    pub(super) fn by_positions(op: &ops::TreeEnsemble) -> Result<Self> {
        let (modes, values, weights) =
            (op.nodes_modes.to_i64s()?, op.nodes_splits.to_f64s()?, op.leaf_weights.to_f64s()?);
        let lists = [
            ("modes", modes.len()),
            ("featureids", op.nodes_featureids.len()),
            ("splits", values.len()),
            ("truenodeids", op.nodes_truenodeids.len()),
            ("trueleafs", op.nodes_trueleafs.len()),
            ("falsenodeids", op.nodes_falsenodeids.len()),
            ("falseleafs", op.nodes_falseleafs.len()),
            ("missing_value_tracks_true", op.nodes_missing_value_tracks_true.len()),
        ];
        same_lengths("nodes", &lists)?;
        same_lengths("leaf", &[("targetids", op.leaf_targetids.len()), ("weights", weights.len())])?;

        let (branches, targets) = (modes.len(), op.n_targets.unwrap_or(1));
        let members = op.membership_values.as_ref().map(Tensor::to_f64s).transpose()?.unwrap_or_default();
        let mut sets = members.split_inclusive(|member| member.is_nan());
        let mut nodes = Vec::with_capacity(branches + weights.len());
        for (index, &mode) in modes.iter().enumerate() {
            let child = |ids: &[i64], are_leaves: &[i64]| match is_set(are_leaves, index) {
                true => position("leaf", ids[index], weights.len()).map(|leaf| branches + leaf),
                false => position("node", ids[index], branches),
            };
            let mode = MODES[position("mode", mode, MODES.len())?].1;
            let members = if mode == Mode::Member { sets.next() } else { Some(&[][..]) };
            nodes.push(Node::Branch(Branch {
                feature: feature(op.nodes_featureids[index])?,
                mode,
                value: values[index],
                members: members
                    .ok_or_else(|| error!(Model, "`membership_values` has no set for node {index}"))?
                    .into(),
                missing_passes: is_set(&op.nodes_missing_value_tracks_true, index),
                children: [
                    child(&op.nodes_falsenodeids, &op.nodes_falseleafs)?,
                    child(&op.nodes_truenodeids, &op.nodes_trueleafs)?,
                ],
            }));
        }
        for (&target, weight) in op.leaf_targetids.iter().zip(weights) {
            nodes.push(Node::Leaf(vec![(position("target", target, targets)?, weight)]));
        }
        let roots =
            op.tree_roots.iter().map(|&root| position("node", root, branches)).collect::<Result<_>>()?;
        Ok(Self { nodes, roots, targets })
    }
}
