//! Control flow: branches that are known, and what regions capture.

use rustc_hash::FxHashMap;

use crate::context::bytes_of;
use crate::prelude::*;

/// In an exported graph, a larger constant stays outside its regions unless that saves no copy.
const COPY_LIMIT: usize = 128;

pub(super) fn rules() -> Vec<Rule> {
    let owner = || node_of([OpKind::If, OpKind::Loop, OpKind::Scan, OpKind::SequenceMap]);
    vec![
        Rule::new("constant-branch", op(OpKind::If, [constant()]), constant_branch),
        Rule::new("unused-branch-results", op(OpKind::If, []), unused_branch_results),
        Rule::new("captures", owner(), captures),
    ]
}

fn constant_branch(found: &mut Match<'_, '_>) -> Option<Patch> {
    let node = found.root();
    let branch = node.regions[usize::from(found.number(node.input(0))? == 0.0)].clone();
    let arguments: Vec<_> = captured(node).collect();
    let results = found.build(|graph| graph.inline(&branch, &arguments))?;
    found.replace_all(results)
}

fn captured(node: NodeRef<'_>) -> impl Iterator<Item = ValueId> {
    node.get().inputs[node.operands().len()..].iter().flatten().copied()
}

/// Adds a node like the root, with other regions, captures and number of results.
fn rebuild(
    found: &mut Match<'_, '_>,
    regions: Vec<Graph>,
    captures: &[ValueId],
    outputs: usize,
) -> Option<Vec<ValueId>> {
    let (op, operands) = (found.root().op.clone(), found.root().operands().to_vec());
    let id = found.build(|graph| graph.add_with_regions(op, &operands, outputs, regions, captures))?;
    Some(found.graph().node(id).outputs.to_vec())
}

fn unused_branch_results(found: &mut Match<'_, '_>) -> Option<Patch> {
    let node = found.root();
    let used: Vec<_> =
        (0..node.outputs.len()).filter(|&k| node.is_used(k)).map(|k| node.outputs[k]).collect();
    if used.len() == node.outputs.len() {
        return None;
    }
    let (mut regions, captures) = (node.regions.clone(), captured(node).collect::<Vec<_>>());
    regions.iter_mut().for_each(|region| region.retain_outputs(|k| node.is_used(k)));
    let results = rebuild(found, regions, &captures, used.len())?;
    Some(used.into_iter().zip(results).collect())
}

/// What becomes of a capture.
enum Fate {
    Kept,
    Unread,
    /// It becomes a constant of each region, where it can be folded and packed.
    Sunk(Tensor),
    /// It is the same value as the capture at this position.
    Repeated(usize),
}

fn captures(found: &mut Match<'_, '_>) -> Option<Patch> {
    let node = found.root();
    let values: Vec<_> = captured(node).collect();
    let position = |region: &Graph, k: usize| region.inputs().len() - values.len() + k;
    let parameter = |region: &Graph, k: usize| region.inputs()[position(region, k)].value;
    let mut first_of = FxHashMap::default();
    let mut fate = |(k, &value): (usize, &ValueId)| {
        let readers =
            node.regions.iter().filter(|region| !region.uses(parameter(region, k)).is_empty()).count();
        let only_moves = readers == 1 && found.graph().uses(value).len() == 1;
        let may_sink =
            |tensor: &&Tensor| !found.context.is_export() || only_moves || bytes_of(tensor) <= COPY_LIMIT;
        match found.tensor(value).filter(may_sink) {
            _ if readers == 0 => Fate::Unread,
            Some(tensor) => Fate::Sunk(tensor.clone()),
            None => first_of.insert(value, k).map_or(Fate::Kept, |first| {
                first_of.insert(value, first);
                Fate::Repeated(first)
            }),
        }
    };
    let fates: Vec<_> = values.iter().enumerate().map(&mut fate).collect();
    let kept: Vec<_> =
        values.iter().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Kept)).map(|(&v, _)| v).collect();
    if kept.len() == values.len() {
        return None;
    }
    let mut regions = node.regions.clone();
    for region in &mut regions {
        let first = position(region, 0);
        for (k, fate) in fates.iter().enumerate().rev() {
            let old = region.inputs()[first + k].value;
            let new = match fate {
                Fate::Kept => continue,
                _ if region.uses(old).is_empty() => old,
                Fate::Unread => old,
                Fate::Sunk(tensor) => region.constant(tensor.clone()),
                Fate::Repeated(earlier) => region.inputs()[first + earlier].value,
            };
            region.replace_uses(old, new);
            region.remove_input(first + k);
        }
    }
    let outputs = node.outputs.len();
    let results = rebuild(found, regions, &kept, outputs)?;
    found.replace_all(results)
}
