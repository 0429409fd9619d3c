//! Finding the shapes that stay the same from one trip of a loop to the next.

use crate::ops::prelude::*;

/// Each attempt infers nested loops again, so deeply nested bodies make none and keep unknown shapes.
const TALLEST_SPECIALIZED_BODY: usize = 2;
const ATTEMPTS: usize = 3;

/// Infers a body whose inputs from `first_input` on start as `initial` and are then its outputs from `first_output` on.
///
/// It assumes the initial shapes, and gives up each dimension that the body does not keep.
pub(super) fn infer_carried(
    body: &mut Graph,
    first_input: usize,
    first_output: usize,
    initial: &[&Fact],
) -> Result<()> {
    let types: Vec<Type> =
        (0..initial.len()).map(|k| body.fact(body.inputs()[first_input + k].value).ty.clone()).collect();
    let mut shapes: Vec<Option<Shape>> = initial.iter().map(|fact| fact.shape.clone()).collect();
    let mut attempts = if body.height() > TALLEST_SPECIALIZED_BODY { 0 } else { ATTEMPTS };
    loop {
        let assumed = |(ty, shape): (&Type, &Option<Shape>)| match shape {
            Some(dims) if attempts > 0 => Fact::new(ty.clone(), dims),
            _ => Fact::of_type(ty.clone()),
        };
        let assumed: Vec<Fact> = types.iter().zip(&shapes).map(assumed).collect();
        assumed.iter().enumerate().for_each(|(k, fact)| body.set_input_fact(first_input + k, fact));
        body.infer_all()?;
        let next = body.outputs()[first_output..].iter().map(|output| body.fact(output.value));
        shapes = assumed.iter().zip(next).map(|(before, after)| before.common_shape(after)).collect();
        if assumed.iter().zip(&shapes).all(|(fact, shape)| fact.shape == *shape) {
            return Ok(());
        }
        attempts -= 1;
    }
}

/// The shape of a region's value as seen from outside: dimensions that may differ from trip to trip are unknown.
pub(super) fn outer_shape(operands: &Operands<'_>, fact: &Fact) -> Option<Shape> {
    let outer =
        (0..operands.count()).filter_map(|index| operands.fact(index).ok()).chain(operands.captures());
    let known: Vec<_> = outer.filter_map(Fact::dims).flatten().flat_map(Dim::symbols).collect();
    let seen = |dim: &Dim| {
        if dim.symbols().iter().all(|symbol| known.contains(symbol)) { dim.clone() } else { Dim::UNKNOWN }
    };
    Some(fact.dims()?.iter().map(seen).collect())
}

/// The shape of a row that a body gives in each trip. After no trips, a dimension that nothing fixes is zero, whatever
/// symbol it has.
pub(super) fn row_shape(fact: &Fact) -> Option<Shape> {
    Some(fact.dims()?.iter().map(|dim| dim.as_i64().map_or(Dim::UNKNOWN, Dim::from)).collect())
}
