//! Keeping one of each set of equal constants, and of equal computations.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use sardonyx_ir::Definition;
use smallvec::SmallVec;

use crate::context::bytes_of;
use crate::prelude::*;

/// A constant up to this size is hashed whole at once.
const SMALL: usize = 256;

/// Merges equal constants. Weights may lie in a file, so one is read only as far as another resembles it.
pub(super) fn constants(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    let all = graph.values().filter(|&value| graph.definition(value) == Definition::Constant);
    let all: Vec<_> =
        all.filter_map(|value| Some((value, graph.fact(value).constant()?.detached()))).collect();
    let mut groups = vec![all];
    for key in [shape_key, sample_key, contents_key] {
        groups = groups.into_iter().flat_map(|group| look_alikes(group, key)).collect();
    }
    for group in groups {
        let (kept, tensor) = &group[0];
        for (duplicate, _) in group[1..].iter().filter(|(_, other)| other == tensor) {
            if !context.may_step() {
                return Ok(());
            }
            graph.replace_uses(*duplicate, *kept);
            graph.remove_if_unused_constant(*duplicate);
            context.step("duplicate-weights", None);
            context.report.initializers_removed += 1;
        }
    }
    Ok(())
}

type Group = Vec<(ValueId, Tensor)>;

/// The subgroups of two or more that share a key.
fn look_alikes(group: Group, key: fn(&Tensor) -> u64) -> impl Iterator<Item = Group> {
    let mut by_key = FxHashMap::<_, Group>::default();
    group.into_iter().for_each(|member| by_key.entry(key(&member.1)).or_default().push(member));
    by_key.into_values().filter(|group| group.len() > 1)
}

fn hash(item: impl Hash) -> u64 {
    FxBuildHasher.hash_one(item)
}

fn shape_key(tensor: &Tensor) -> u64 {
    hash((tensor.dtype(), tensor.shape()))
}

/// A few elements from the middle: the edges of a table are often padding.
fn sample_key(tensor: &Tensor) -> u64 {
    match bytes_of(tensor) > SMALL && tensor.dtype().bits() >= 8 {
        true => tensor
            .part(tensor.len() / 2, &[(tensor.len() / 2).min(16)])
            .map_or(0, |sample| contents_key(&sample)),
        false => 0,
    }
}

fn contents_key(tensor: &Tensor) -> u64 {
    match tensor.dtype() {
        DType::String => hash(tensor.as_slice::<String>().ok()),
        _ => hash(tensor.to_raw_data().ok()),
    }
}

/// Merges nodes that apply one operator to the same operands, and values that have the same symbolic contents.
pub(super) fn nodes(graph: &mut Graph, context: &mut Context<'_>) -> Result<()> {
    let mut by_operands = FxHashMap::<u64, SmallVec<[NodeId; 1]>>::default();
    let mut by_contents = FxHashMap::default();
    let mut is_stale = vec![false; graph.node_table_len()];
    let mut merged = Vec::new();
    for id in graph.order() {
        // Sizes that had a symbol each may now have the same one.
        let is_refined = is_stale[id.index()] && graph.refine(id).unwrap_or(false);
        let node = graph.node(id);
        let earlier = same_contents(node, &mut by_contents).or_else(|| same_node(node, &mut by_operands));
        if is_refined || earlier.is_some() {
            let readers = node.outputs.iter().flat_map(|&value| graph.consumers(value));
            readers.for_each(|reader| is_stale[reader.id().index()] = true);
        }
        if let Some(earlier) = earlier.filter(|_| !node.is_dead() && context.may_step()) {
            context.step("common-subexpressions", Some(node.origin.clone()));
            for (old, new) in node.outputs.clone().into_iter().zip(graph.node(earlier).outputs.clone()) {
                graph.replace_uses(old, new);
            }
            merged.push(id);
        }
    }
    merged.into_iter().for_each(|id| remove_if_dead(graph, id));
    Ok(())
}

type ContentsKey = (DType, sardonyx_ir::Lengths, Vec<Dim>);

fn same_contents(node: NodeRef<'_>, seen: &mut FxHashMap<ContentsKey, NodeId>) -> Option<NodeId> {
    let fact = Some(node.graph().fact(node.output())).filter(|_| node.outputs.len() == 1)?;
    let contents = fact.contents().filter(|contents| !contents.iter().any(Dim::is_unknown))?;
    match seen.entry((fact.dtype()?, fact.fixed_shape()?, contents.into_owned())) {
        Entry::Occupied(earlier) => Some(*earlier.get()),
        Entry::Vacant(place) => {
            place.insert(node.id());
            None
        }
    }
}

fn same_node(node: NodeRef<'_>, seen: &mut FxHashMap<u64, SmallVec<[NodeId; 1]>>) -> Option<NodeId> {
    /// Bounds the search among nodes that differ only in their attributes.
    const CANDIDATES: usize = 32;
    if !node.regions.is_empty() || node.is_random() {
        return None;
    }
    let operands = |node: NodeRef<'_>| {
        let mut operands = node.inputs.clone();
        if matches!(node.op.kind(), OpKind::Add | OpKind::Mul | OpKind::And | OpKind::Or | OpKind::Equal) {
            operands.sort_unstable();
        }
        operands
    };
    let candidates = seen.entry(hash((node.op.kind(), operands(node)))).or_default();
    let is_same = |&id: &NodeId| {
        let other = node.graph().node(id);
        other.op == node.op && operands(other) == operands(node) && other.outputs.len() == node.outputs.len()
    };
    let earlier = candidates.iter().copied().take(CANDIDATES).find(is_same);
    if earlier.is_none() {
        candidates.push(node.id());
    }
    earlier
}
