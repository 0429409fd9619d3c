//! What several commands do with a graph.

use anyhow::Result;
use sardonyx::ir::{Graph, Origin, ValueId};

use crate::files::Named;

/// Makes constants of the inputs that have a default and are not `given`, as a session does.
pub(crate) fn freeze_defaults(graph: &mut Graph, given: &Named) -> Result<()> {
    let declared = graph.inputs().len();
    graph.freeze_inputs(|input| {
        input.default.clone().filter(|_| given.iter().all(|(name, _)| *name != input.name))
    });
    if graph.inputs().len() < declared {
        graph.infer_all()?;
    }
    Ok(())
}

/// A value's name in the model, or else its number.
pub(crate) fn value_name(graph: &Graph, value: ValueId) -> String {
    let name = graph.value_name(value).filter(|name| !name.is_empty());
    name.map_or_else(|| format!("%{}", value.index()), String::from)
}

/// A node of the model as a user would look for it, as in `Conv "stem"`.
pub(crate) fn node_name(Origin { operator, name }: &Origin) -> String {
    if name.is_empty() { format!("an unnamed {operator}") } else { format!("{operator} {name:?}") }
}

/// The names by which a user can know values: those of the outputs, then those of the values themselves.
pub(crate) fn value_names(graph: &Graph) -> impl Iterator<Item = (&str, ValueId)> {
    let outputs = graph.outputs().iter().map(|output| (&*output.name, output.value));
    outputs.chain(graph.values().filter_map(|value| Some((graph.value_name(value)?, value))))
}

pub(crate) fn find(graph: &Graph, name: &str) -> Option<ValueId> {
    value_names(graph).find(|&(known, _)| known == name).map(|(_, value)| value)
}
