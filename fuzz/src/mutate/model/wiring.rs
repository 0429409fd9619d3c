//! Changing which nodes a graph has, and what they read.

use sardonyx::ir::onnx::proto::{GraphProto, ModelProto, ValueInfoProto};

use crate::Dice;

/// The values that are defined before a node.
fn values_before(graph: &GraphProto, node: usize) -> Vec<String> {
    let results = graph.node[..node].iter().flat_map(|node| &node.output);
    let constants = graph.initializer.iter().map(|tensor| &tensor.name);
    graph.input.iter().map(|input| &input.name).chain(constants).chain(results).cloned().collect()
}

fn named(name: &str) -> ValueInfoProto {
    ValueInfoProto { name: name.into(), ..Default::default() }
}

pub(super) fn rewire(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    let at = dice.pick(0..graph.node.len())?;
    let (values, node) = (values_before(graph, at), &mut graph.node[at]);
    match dice.below(10) {
        0 => {
            node.output.push(format!("extra{}", dice.below(1000)));
            graph.output.push(named(node.output.last()?));
        }
        1 => {
            let dropped = std::mem::take(dice.pick(&mut node.output)?);
            node.output.pop_if(|last| last.is_empty());
            graph.output.retain(|output| output.name != dropped);
        }
        2 => graph.output.push(named(&dice.pick(values)?)),
        3 => drop(graph.output.remove(dice.pick(0..graph.output.len())?)),
        4 => dice.pick(&mut node.input)?.clear(),
        5 => {
            let (outputs, source) = (node.output.clone(), node.input.first()?.clone());
            graph.node.remove(at);
            let readers = graph.node.iter_mut().flat_map(|node| &mut node.input);
            let readers = readers.chain(graph.output.iter_mut().map(|output| &mut output.name));
            readers.filter(|name| outputs.contains(name)).for_each(|name| name.clone_from(&source));
        }
        _ => dice.vary(&mut node.input, |dice, _| dice.pick(&values).cloned().unwrap_or_default()),
    }
    Some(())
}

/// Appends another model, which reads a value of this one in place of one of its own operands.
pub(super) fn graft(model: &mut ModelProto, donor: ModelProto, dice: &mut Dice) -> Option<()> {
    let (graph, mut scion) = (model.graph.as_mut()?, donor.graph?);
    let joint = dice.pick(&graph.node.last()?.output)?.clone();
    let operands = &scion.node.first()?.input;
    let replaced = operands.get(dice.below(operands.len()).min(dice.below(2)))?.clone();
    scion.input.retain(|input| input.name != replaced);
    scion.initializer.retain(|tensor| tensor.name != replaced);

    let prefix = format!("g{}", graph.node.len());
    let infos = scion.input.iter_mut().chain(&mut scion.output).map(|info| &mut info.name);
    let links = scion.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
    for name in infos.chain(links).chain(scion.initializer.iter_mut().map(|tensor| &mut tensor.name)) {
        if !name.is_empty() {
            *name = if *name == replaced { joint.clone() } else { format!("{prefix}{name}") };
        }
    }
    graph.output.retain(|output| output.name != joint);
    graph.node.extend(scion.node);
    graph.input.extend(scion.input);
    graph.initializer.extend(scion.initializer);
    graph.output.extend(scion.output);
    for theirs in donor.opset_import {
        match model.opset_import.iter_mut().find(|ours| ours.domain == theirs.domain) {
            Some(ours) => ours.version = ours.version.max(theirs.version),
            None => model.opset_import.push(theirs),
        }
    }
    Some(())
}
