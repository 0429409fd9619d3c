//! Whether two graphs are the same.

use rustc_hash::FxHashMap;

use super::{Definition, Graph, ValueId};

/// Graphs are equal when they compute outputs of the same names from the same inputs by the same nodes. The order and
/// names of nodes, nodes that no output needs, and the names of a region's inputs and outputs make no difference.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        let same_name = |a: &str, b: &str| a == b || self.is_region && other.is_region;
        // As text, all unnamed dimensions look alike.
        let same_input = |(a, b): (&super::Input, &super::Input)| {
            same_name(&a.name, &b.name)
                && a.default == b.default
                && self.fact(a.value).to_string() == other.fact(b.value).to_string()
        };
        (self.inputs.len(), self.outputs.len()) == (other.inputs.len(), other.outputs.len())
            && self.inputs.iter().zip(&other.inputs).all(same_input)
            && self.outputs.iter().zip(&other.outputs).all(|(a, b)| same_name(&a.name, &b.name))
            && same_outputs(self, other)
    }
}

fn same_outputs(ours: &Graph, theirs: &Graph) -> bool {
    let mut paired: FxHashMap<ValueId, ValueId> =
        ours.inputs.iter().zip(&theirs.inputs).map(|(a, b)| (a.value, b.value)).collect();
    let mut partners: FxHashMap<_, _> = paired.iter().map(|(&a, &b)| (b, a)).collect();
    let mut pending: Vec<_> =
        ours.outputs.iter().zip(&theirs.outputs).map(|(a, b)| (a.value, b.value)).collect();
    while let Some((a, b)) = pending.pop() {
        let is_same = match (ours.definition(a), theirs.definition(b)) {
            (Definition::Constant, Definition::Constant) => {
                ours.fact(a).constant() == theirs.fact(b).constant()
            }
            _ if paired.contains_key(&a) || partners.contains_key(&b) => paired.get(&a) == Some(&b),
            (Definition::Node(x, position), Definition::Node(y, same_position))
                if position == same_position =>
            {
                let (x, y) = (ours.node(x), theirs.node(y));
                for (&a, &b) in x.outputs.iter().zip(&y.outputs) {
                    paired.insert(a, b);
                    partners.insert(b, a);
                }
                pending.extend(x.inputs.iter().zip(&y.inputs).filter_map(|(a, b)| a.zip(*b)));
                x.inputs.iter().map(Option::is_some).eq(y.inputs.iter().map(Option::is_some))
                    && (&x.op, x.outputs.len(), x.captures, &x.regions)
                        == (&y.op, y.outputs.len(), y.captures, &y.regions)
            }
            _ => false,
        };
        if !is_same {
            return false;
        }
    }
    true
}
