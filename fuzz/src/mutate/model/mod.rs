//! Mutations of an ONNX model that leave it well formed, so that they reach shape rules, passes and kernels.

mod attributes;
mod tensors;
mod wiring;

use sardonyx::ir::onnx::proto::{GraphProto, Message, ModelProto};

use crate::Dice;

/// Finds another model, if possible one about the named operator.
pub(crate) type Donor = fn(&str, &mut Dice) -> Option<ModelProto>;

pub(crate) fn mutate(bytes: &[u8], donor: Donor, dice: &mut Dice) -> Option<Vec<u8>> {
    let mut model = ModelProto::decode(bytes).ok()?;
    let wanted = 1 + dice.below(2);
    (0..12).filter_map(|_| mutate_once(&mut model, donor, dice)).take(wanted).count();
    tensors::declare_defaults(model.graph.as_mut()?);
    Some(model.encode_to_vec())
}

/// Gives `None` if the chosen mutation does not apply.
fn mutate_once(model: &mut ModelProto, donor: Donor, dice: &mut Dice) -> Option<()> {
    if dice.one_in(40) {
        dice.pick(&mut model.opset_import)?.version = 1 + dice.below(27) as i64;
        return Some(());
    }
    let graph = some_graph(model.graph.as_mut()?, dice)?;
    match dice.below(24) {
        0..=4 => attributes::change(dice.pick(&mut graph.node)?, dice),
        5..=7 => attributes::borrow(dice.pick(&mut graph.node)?, donor, dice),
        8..=10 => tensors::change_elements(graph, dice),
        11..=13 => tensors::change_one_shape(graph, dice),
        14..=16 => tensors::change_all_shapes(graph, dice),
        17 | 18 => tensors::change_type(graph, dice),
        19 | 20 => tensors::change_what_is_known(graph, dice),
        21 | 22 => wiring::rewire(graph, dice),
        _ => wiring::graft(model, donor("", dice)?, dice),
    }
}

/// The graph, or one of those within it.
fn some_graph<'a>(graph: &'a mut GraphProto, dice: &mut Dice) -> Option<&'a mut GraphProto> {
    let has_regions =
        graph.node.iter().flat_map(|node| &node.attribute).any(|attribute| attribute.g.is_some());
    if !has_regions || !dice.one_in(3) {
        return Some(graph);
    }
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    some_graph(dice.pick(attributes.filter_map(|attribute| attribute.g.as_mut()))?, dice)
}
