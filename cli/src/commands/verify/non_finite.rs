//! Where NaNs and infinities come from.

use sardonyx::ir::{Definition, NodeRef, ValueId};
use sardonyx::{Tensor, Value};

use super::findings::NonFinite;
use super::trace::Trace;
use crate::files::json::coordinates;
use crate::graphs::{node_name, value_name};

type Test = fn(f64) -> bool;

const KINDS: [(&str, Test); 2] = [("infinity", f64::is_infinite), ("NaN", f64::is_nan)];
/// The most operands whose ranges are given.
const DESCRIBED: usize = 4;

/// The elements of a value that pass a test, in words, unless there are none.
fn census(value: &Value, kind: &str, test: Test) -> Option<String> {
    let of_tensor = |tensor: &Tensor| {
        let elements = tensor.dtype().is_float().then(|| tensor.to_f64s().ok())??;
        let first = coordinates(tensor.shape(), elements.iter().position(|&element| test(element))?);
        let count = elements.iter().filter(|&&element| test(element)).count();
        Some(format!("{kind} in {count} of {} elements, first at {first:?}", elements.len()))
    };
    match value {
        Value::Tensor(tensor) => of_tensor(tensor),
        Value::Map(map) => of_tensor(map.values()),
        Value::Sequence(items) => items.iter().find_map(|item| census(item, kind, test)),
        _ => None,
    }
}

/// What is not finite in a value, if anything is.
pub(super) fn describe(value: &Value) -> Option<String> {
    KINDS.iter().rev().find_map(|&(kind, test)| census(value, kind, test))
}

/// The first infinity, unless a NaN precedes it, and the first NaN, each with the result that shows it.
///
/// Unless they may be `anywhere`, only those count that lead to an output: the infinities of a mask are harmless.
pub(super) fn origins(trace: &Trace, anywhere: bool) -> Vec<(ValueId, NonFinite)> {
    let graph = trace.graph();
    let mut pending: Vec<_> = match anywhere {
        true => graph.values().collect(),
        false => graph.outputs().iter().map(|output| output.value).collect(),
    };
    let (mut is_seen, mut is_spoilt) =
        (vec![false; graph.value_table_len()], vec![false; graph.value_table_len()]);
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_seen[value.index()], true)
            && trace.get(value).and_then(describe).is_some()
        {
            is_spoilt[value.index()] = true;
            pending.extend(graph.producer(value).iter().flat_map(|node| node.inputs.iter().flatten()));
        }
    }
    let at_nodes = trace.nodes().flat_map(|node| {
        node.get().inputs.iter().flatten().chain(&node.get().outputs).map(move |&value| (value, Some(node)))
    });
    let all = at_nodes.chain(graph.outputs().iter().map(|output| (output.value, None)));
    let spoilt: Vec<_> = all.filter(|(value, _)| is_spoilt[value.index()]).collect();
    let first = |(kind, test)| {
        spoilt.iter().enumerate().find_map(|(position, &(value, node))| {
            let origin = origin(trace, value, node, kind, census(trace.get(value)?, kind, test)?);
            let is_result = graph.producer(value).is_some();
            Some((position, (node.filter(|_| !is_result).map_or(value, |node| node.output()), origin)))
        })
    };
    let [infinity, nan] = KINDS.map(first);
    let infinity = infinity.filter(|(position, _)| nan.as_ref().is_none_or(|(later, _)| position < later));
    infinity.into_iter().chain(nan).map(|(_, found)| found).collect()
}

fn origin(
    trace: &Trace,
    value: ValueId,
    node: Option<NodeRef<'_>>,
    kind: &'static str,
    elements: String,
) -> NonFinite {
    let graph = trace.graph();
    let source = match graph.definition(value) {
        Definition::Input => "input",
        Definition::Node(..) => "node",
        _ => "weight",
    };
    let range = |&operand: &ValueId| {
        let elements = trace.get(operand)?.as_tensor().ok()?.to_f64s().ok()?.into_iter();
        let (least, most) = (elements.clone().reduce(f64::min)? as f32, elements.reduce(f64::max)? as f32);
        Some(format!("its operand {:?} is from {least:?} to {most:?}", value_name(graph, operand)))
    };
    let operands = graph.producer(value).map_or(&[][..], |node| node.get().operands());
    NonFinite {
        kind,
        source,
        node: node.map(|node| node_name(&node.origin)),
        value: value_name(graph, value),
        elements,
        operands: operands.iter().flatten().filter_map(range).take(DESCRIBED).collect(),
    }
}
