//! Changing a node's attributes.

use sardonyx::ir::onnx::proto::NodeProto;
use sardonyx::ir::onnx::proto::attribute_proto::AttributeType;

use super::Donor;
use crate::Dice;

pub(super) fn change(node: &mut NodeProto, dice: &mut Dice) -> Option<()> {
    let at = dice.pick(0..node.attribute.len())?;
    let attribute = &mut node.attribute[at];
    match attribute.r#type() {
        _ if dice.one_in(8) => drop(node.attribute.remove(at)),
        AttributeType::Int => attribute.i = Some(dice.integer(attribute.i.unwrap_or(0))),
        AttributeType::Float => attribute.f = Some(dice.real() as f32),
        AttributeType::Ints => dice.vary(&mut attribute.ints, |dice, &old| dice.integer(old)),
        AttributeType::Floats => dice.vary(&mut attribute.floats, |dice, _| dice.real() as f32),
        AttributeType::Strings => dice.vary(&mut attribute.strings, |dice, old| text(old, dice).into()),
        AttributeType::String => attribute.s = Some(text(attribute.s.as_ref()?, dice).into()),
        _ => return None,
    }
    Some(())
}

/// For equations, patterns and separators.
pub(super) fn text(old: &[u8], dice: &mut Dice) -> String {
    const PARTS: [&str; 12] = ["i", "j", "a", "Z", "1", " ", ",", "->", "...", "é", "*", "("];
    let mut parts: Vec<_> = String::from_utf8_lossy(old).chars().map(String::from).collect();
    dice.vary(&mut parts, |dice, _| PARTS[dice.below(PARTS.len())].into());
    parts.concat()
}

/// Takes an attribute from another node of the same operator.
pub(super) fn borrow(node: &mut NodeProto, donor: Donor, dice: &mut Dice) -> Option<()> {
    let others =
        donor(&node.op_type, dice)?.graph?.node.into_iter().filter(|other| other.op_type == node.op_type);
    let attribute = dice.pick(others.flat_map(|other| other.attribute))?;
    node.attribute.retain(|old| old.name != attribute.name);
    node.attribute.push(attribute);
    Some(())
}
