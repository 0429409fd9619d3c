//! Conversion between element types.

use super::map::{Expression, Input, can_map, map_node};
use super::types::{stored, widened};
use super::view::View;
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(cast).only_if(|node, _| can_map(node));
    // The other types have bytes that are not values.
    table.add::<ops::BitCast>(|_, _| Ok(Box::new(View))).only_if(|node, _| {
        node.graph().fact(node.output()).dtype().is_some_and(|to| to.bits() >= 8 && to != DType::Bool)
    });
}

fn cast(op: &ops::Cast, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let from = setup.input_type(0)?;
    if from == op.to {
        return Ok(Box::new(View));
    }
    map_node(setup, &Expression::new(Input::numbered(setup.node), op.to, conversion("x0", from, op)?))
}

/// A variable, which holds a widened value of the type `from`, as another type.
pub(super) fn conversion(x: &str, from: DType, op: &ops::Cast) -> Result<String> {
    use DType::*;
    let whole = |integer| format!("maths::whole<{integer}>({x})");
    let float = match widened(from) == F32 || from.size() <= 2 {
        true => format!("float({x})"),
        false => format!("maths::round_to_odd({x})"),
    };
    let arguments = match op.to {
        F32 | F64 => x.to_owned(),
        F16 | BF16 => float,
        Bool => format!("{x} != 0"),
        U64 => format!("{x} < 0 ? u64({}) : {}", whole("i64"), whole("u64")),
        I64 | U32 => whole("i64"),
        to => match to.integer_range() {
            None => format!("{float}, {}", op.saturate),
            Some(_) if to.bits() >= 8 => whole("i32"),
            // The specification leaves a float beyond the range open. ONNX's reference makes it 0.
            Some((low, high)) if from.is_float() => {
                format!("{0} >= {low} && {0} <= {high} ? {0} : 0", whole("i32"))
            }
            Some((low, high)) => format!("int((u32({x}) + {}) & {}) - {0}", -low, high - low),
        },
    };
    Ok(format!("{}({arguments})", stored(op.to)?))
}
