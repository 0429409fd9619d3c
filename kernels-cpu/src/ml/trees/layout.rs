//! Compiles trees to a form with one kind of step: `next = first + (column >= threshold)`.
//!
//! A column is a feature or its negation. NaN fails the comparison with either, so the choice between the two sends
//! missing values the right way. Equality and membership become binary searches. A leaf steps to itself.

use rustc_hash::FxHashMap;

use super::source::{Branch, Mode, Node, Trees};
use crate::prelude::*;
use crate::real::Real;

/// How many walks are interleaved, to hide the latency of each one's loads.
pub(super) const LANES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    pub(super) threshold: T,
    /// The column's number, times [`LANES`].
    pub(super) column: u32,
    pub(super) first: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Root {
    pub(super) step: u32,
    /// The most steps to a leaf.
    pub(super) depth: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Column {
    pub(super) feature: usize,
    pub(super) negated: bool,
}

pub(super) struct Forest<T> {
    pub(super) steps: Vec<Step<T>>,
    /// For each step that is a leaf, where its votes begin and end.
    pub(super) leaves: Vec<[u32; 2]>,
    /// Weights for targets. None is negative zero.
    pub(super) votes: Vec<(u32, T)>,
    pub(super) roots: Vec<Root>,
    pub(super) columns: Vec<Column>,
    pub(super) targets: usize,
}

/// A subtree whose top has no place yet. Placing it twice shares all that is below.
#[derive(Clone, Copy)]
enum Subtree<T> {
    Leaf([u32; 2]),
    Split { step: Step<T>, depth: u32 },
}

impl<T> Subtree<T> {
    fn depth(&self) -> u32 {
        if let Self::Split { depth, .. } = self { *depth } else { 0 }
    }
}

#[derive(Clone, Copy)]
enum Progress<T> {
    Unseen,
    Open,
    Built(Subtree<T>),
}

/// The threshold that just the values above `value` reach.
fn above<T: Real>(value: T) -> T {
    match value.wide() {
        f64::INFINITY => T::nan(),
        value if T::DTYPE == DType::F32 => T::of((value as f32).next_up().into()),
        value => T::of(value.next_up()),
    }
}

struct Builder<T> {
    forest: Forest<T>,
    columns: FxHashMap<Column, u32>,
}

impl<T: Real> Forest<T> {
    pub(super) fn new(trees: &Trees) -> Result<Self> {
        let (steps, leaves, votes, roots, columns) = Default::default();
        let forest = Self { steps, leaves, votes, roots, columns, targets: trees.targets };
        let mut builder = Builder { forest, columns: FxHashMap::default() };
        let mut progress = vec![Progress::Unseen; trees.nodes.len()];
        for &root in &trees.roots {
            let top = builder.tree(&trees.nodes, root, &mut progress)?;
            let step = builder.place(top);
            builder.forest.roots.push(Root { step, depth: top.depth() });
        }
        let forest = builder.forest;
        let size =
            forest.steps.len().max(forest.votes.len()).max(forest.columns.len() * LANES).max(forest.targets);
        ensure!(
            u32::try_from(size).is_ok(),
            Unsupported,
            "an ensemble of {size} nodes or targets is too large"
        );
        Ok(forest)
    }
}

impl<T: Real> Builder<T> {
    /// Builds children before their parents, without recursion, since a tree may be as deep as it is large.
    fn tree(&mut self, nodes: &[Node], root: usize, progress: &mut [Progress<T>]) -> Result<Subtree<T>> {
        let mut path = vec![root];
        loop {
            let index = path[path.len() - 1];
            let built = match (progress[index], &nodes[index]) {
                (Progress::Built(built), _) => built,
                (_, Node::Leaf(votes)) => self.leaf(votes),
                (_, Node::Branch(branch)) => {
                    progress[index] = Progress::Open;
                    match branch.children.map(|child| progress[child]) {
                        [Progress::Built(fail), Progress::Built(pass)] => self.branch(branch, fail, pass),
                        [Progress::Open, _] | [_, Progress::Open] => {
                            bail!(Model, "a tree has a cycle through the node at position {index}")
                        }
                        [fail, _] => {
                            path.push(branch.children[usize::from(matches!(fail, Progress::Built(_)))]);
                            continue;
                        }
                    }
                }
            };
            progress[index] = Progress::Built(built);
            path.pop();
            if path.is_empty() {
                return Ok(built);
            }
        }
    }

    fn leaf(&mut self, own: &[(usize, f64)]) -> Subtree<T> {
        let votes = &mut self.forest.votes;
        let start = votes.len() as u32;
        votes.extend(own.iter().map(|&(target, weight)| (target as u32, T::of(weight) + T::zero())));
        Subtree::Leaf([start, votes.len() as u32])
    }

    fn branch(&mut self, branch: &Branch, fail: Subtree<T>, pass: Subtree<T>) -> Subtree<T> {
        let (plain, value) = (Column { feature: branch.feature, negated: false }, T::of(branch.value));
        let members: &[f64] = match branch.mode {
            Mode::Unequal => return self.search(plain, &[value][..usize::from(!value.is_nan())], pass, fail),
            Mode::Member => &branch.members,
            Mode::Equal => &[branch.value],
            _ if value.is_nan() => &[],
            mode => {
                // Where missing values pass, the opposite test is made, for them to fail it.
                let is_lower = matches!(mode, Mode::AtMost | Mode::Below) != branch.missing_passes;
                let is_strict = matches!(mode, Mode::Below | Mode::Above) != branch.missing_passes;
                let bound = if is_lower { -value } else { value };
                let sides = if branch.missing_passes { [pass, fail] } else { [fail, pass] };
                return self.split(
                    Column { negated: is_lower, ..plain },
                    if is_strict { above(bound) } else { bound },
                    sides,
                );
            }
        };
        let mut members: Vec<T> = members.iter().filter(|x| !x.is_nan()).map(|&x| T::of(x)).collect();
        members.sort_by(|a, b| a.wide().total_cmp(&b.wide()));
        let search = self.search(plain, &members, fail, pass);
        if branch.missing_passes { self.split(plain, T::neg_infinity(), [pass, search]) } else { search }
    }

    /// Leads the members of a sorted set to `inside`, and all else, NaN included, to `outside`.
    fn search(&mut self, column: Column, set: &[T], outside: Subtree<T>, inside: Subtree<T>) -> Subtree<T> {
        let (lower, [middle, upper @ ..]) = set.split_at(set.len() / 2) else { return outside };
        let (lower, upper) =
            (self.search(column, lower, outside, inside), self.search(column, upper, outside, inside));
        let from_middle = self.split(column, above(*middle), [inside, upper]);
        self.split(column, *middle, [lower, from_middle])
    }

    fn split(&mut self, column: Column, threshold: T, [low, high]: [Subtree<T>; 2]) -> Subtree<T> {
        let column = *self.columns.entry(column).or_insert_with(|| {
            self.forest.columns.push(column);
            ((self.forest.columns.len() - 1) * LANES) as u32
        });
        let first = self.place(low);
        self.place(high);
        Subtree::Split { step: Step { threshold, column, first }, depth: 1 + low.depth().max(high.depth()) }
    }

    fn place(&mut self, subtree: Subtree<T>) -> u32 {
        let position = self.forest.steps.len() as u32;
        let (step, votes) = match subtree {
            Subtree::Leaf(votes) => (Step { threshold: T::nan(), column: 0, first: position }, votes),
            Subtree::Split { step, .. } => (step, [0, 0]),
        };
        self.forest.steps.push(step);
        self.forest.leaves.push(votes);
        position
    }
}
