//! Changing what a graph takes and gives. After an error the graph is as it was.

use sardonyx_ir::{Symbol, bail, ensure, error};

use crate::prelude::*;

/// Gives the named dimension of the inputs a fixed length.
pub fn fix_dimension(graph: &mut Graph, name: &str, length: usize) -> Result<()> {
    check_length(length)?;
    let dims = graph.inputs().iter().flat_map(|input| graph.fact(input.value).dims().unwrap_or_default());
    let mut names: Vec<_> = dims.flat_map(Dim::symbols).filter_map(name_of).collect();
    names.sort_unstable();
    names.dedup();
    ensure!(
        names.contains(&name),
        Options,
        "no input has a dimension {name:?}; the dimensions are {names:?}"
    );
    *graph = substituted(graph.clone(), &|symbol| (name_of(symbol) == Some(name)).then(|| length.into()))?;
    Ok(())
}

/// Gives an input a fixed shape. Its named dimensions become fixed in the other inputs too.
pub fn fix_input_shape(graph: &mut Graph, name: &str, shape: &[usize]) -> Result<()> {
    shape.iter().copied().try_for_each(check_length)?;
    let names: Vec<_> = graph.inputs().iter().map(|input| input.name.as_str()).collect();
    let Some(index) = names.iter().position(|&known| known == name) else {
        bail!(Options, "there is no input {name:?}; the inputs are {names:?}");
    };
    let fact = graph.fact(graph.inputs()[index].value);
    let wanted = Fact::new(fact.ty.clone(), shape.iter().copied());
    let dims = fact.dims().or(wanted.dims()).unwrap_or_default();
    let length_of = |symbol: &Symbol| {
        dims.iter()
            .zip(shape)
            .find(|(dim, _)| dim.as_symbol() == Some(symbol))
            .map(|(_, &length)| Dim::from(length))
    };
    let agrees = |(dim, &length): (&Dim, &usize)| !dim.substitute(&length_of).differs_from(&length.into());
    let fits = dims.len() == shape.len() && dims.iter().zip(shape).all(agrees);
    ensure!(fits, Options, "input {name:?} is {fact}, which cannot have the shape {shape:?}");
    let mut fixed = graph.clone();
    fixed.set_input_fact(index, &wanted);
    *graph = substituted(fixed, &length_of)?;
    Ok(())
}

fn check_length(length: usize) -> Result<()> {
    ensure!(i64::try_from(length).is_ok(), Options, "the length {length} is too large");
    Ok(())
}

fn name_of(symbol: &Symbol) -> Option<&str> {
    if let Symbol::Named(name) = symbol { Some(name) } else { None }
}

fn substituted(mut graph: Graph, lookup: &dyn Fn(&Symbol) -> Option<Dim>) -> Result<Graph> {
    let substitute = |mut fact: Fact| {
        fact.shape.iter_mut().flatten().for_each(|dim| *dim = dim.substitute(lookup));
        fact
    };
    for index in 0..graph.inputs().len() {
        let fact = substitute(graph.fact(graph.inputs()[index].value).clone());
        graph.set_input_fact(index, &fact);
    }
    let outputs = graph.outputs().to_vec();
    graph.retain_outputs(|_| false);
    outputs
        .into_iter()
        .for_each(|output| graph.add_output(&output.name, output.value, output.declared.map(substitute)));
    graph.infer_all()?;
    Ok(graph)
}

/// Keeps only what computes the values named `outputs`, taking those named `inputs` as given.
///
/// With no `outputs`, the graph keeps its own. It keeps those of its own inputs that it still needs.
pub fn cut(graph: &mut Graph, inputs: &[&str], outputs: &[&str]) -> Result<()> {
    let mut part = graph.clone();
    for (kind, names) in [("input", inputs), ("output", outputs)] {
        if let Some(k) = (0..names.len()).find(|&k| names[..k].contains(&names[k])) {
            bail!(Options, "{kind} {:?} is named twice", names[k]);
        }
    }
    if !outputs.is_empty() {
        part.retain_outputs(|_| false);
    }
    for &name in outputs {
        let declared = graph
            .outputs()
            .iter()
            .find(|output| output.name == name)
            .and_then(|output| output.declared.clone());
        part.add_output(name, find(graph, name)?, declared);
    }
    for &name in inputs.iter().filter(|&&name| graph.inputs().iter().all(|input| input.name != name)) {
        let value = find(graph, name)?;
        let input = part.add_input(name, graph.fact(value));
        part.replace_uses(value, input);
    }
    part.remove_dead();
    for (index, input) in part.inputs().to_vec().iter().enumerate().rev() {
        if part.uses(input.value).is_empty() {
            ensure!(!inputs.contains(&input.name.as_str()), Options, "no output depends on {:?}", input.name);
            part.remove_input(index);
        }
    }
    part.infer_all()?;
    *graph = part;
    Ok(())
}

fn find(graph: &Graph, name: &str) -> Result<ValueId> {
    let output = graph.outputs().iter().find(|output| output.name == name).map(|output| output.value);
    let value = output.or_else(|| graph.values().find(|&value| graph.value_name(value) == Some(name)));
    value.ok_or_else(|| error!(Options, "the main graph has no value named {name:?}"))
}
