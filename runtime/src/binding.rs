//! Checking a caller's inputs against what the model declares.

use sardonyx_ir::{Graph, Symbol, bail, ensure, error};

use crate::{Dim, Error, Fact, Result, Tensor, Type, Value};

/// An input or output of a model.
#[derive(Clone, Debug)]
pub struct Port {
    name: String,
    fact: Fact,
    default: Option<Tensor>,
}

impl Port {
    /// The inputs of a graph.
    pub fn inputs_of(graph: &Graph) -> Vec<Self> {
        let port = |input: &sardonyx_ir::Input| Self {
            name: input.name.clone(),
            fact: graph.fact(input.value).without_contents(),
            default: input.default.as_ref().map(Tensor::detached),
        };
        graph.inputs().iter().map(port).collect()
    }

    /// The outputs of a graph. A declared dimension serves only where inference found no number or name.
    pub fn outputs_of(graph: &Graph) -> Vec<Self> {
        let port = |output: &sardonyx_ir::Output| {
            let mut fact = graph.fact(output.value).without_contents();
            match (&mut fact.shape, output.declared.as_ref().and_then(Fact::dims)) {
                (None, declared) => fact.shape = declared.map(Into::into),
                (Some(dims), Some(declared)) if dims.len() == declared.len() => {
                    let is_plain = |dim: &Dim| dim.as_i64().is_some() || name_of(dim).is_some();
                    let vague = dims.iter_mut().zip(declared).filter(|(dim, _)| !is_plain(dim));
                    vague.for_each(|(dim, declared)| *dim = declared.clone());
                }
                _ => {}
            }
            Self { name: output.name.clone(), fact, default: None }
        };
        graph.outputs().iter().map(port).collect()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type and shape. An input must have them; an output's shape is a hint.
    pub fn fact(&self) -> &Fact {
        &self.fact
    }

    /// What an input is when the caller leaves it out.
    pub fn default_value(&self) -> Option<&Tensor> {
        self.default.as_ref()
    }

    /// Whether a caller must give this input.
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !matches!(self.fact.ty, Type::Optional(_))
    }

    fn check(&self, value: &Value) -> Result<()> {
        let Self { name, fact, .. } = self;
        ensure!(fact.ty.admits(value), Input, "input {name:?} is {value}, but the model takes {fact}");
        let Some(dims) = fact.dims() else { return Ok(()) };
        for_each_tensor(value, &mut |tensor| {
            let mismatch =
                |detail| error!(Input, "input {name:?} is {tensor}, but the model takes {fact}").note(detail);
            if tensor.rank() != dims.len() {
                return Err(mismatch(format!("it has {} axes instead of {}", tensor.rank(), dims.len())));
            }
            let differs =
                |&axis: &usize| dims[axis].as_usize().is_some_and(|fixed| fixed != tensor.shape()[axis]);
            (0..dims.len()).find(differs).map_or(Ok(()), |axis| {
                Err(mismatch(format!(
                    "axis {axis} has length {} instead of {}",
                    tensor.shape()[axis],
                    dims[axis]
                )))
            })
        })
    }
}

fn for_each_tensor(value: &Value, visit: &mut dyn FnMut(&Tensor) -> Result<()>) -> Result<()> {
    match value {
        Value::Tensor(tensor) => visit(tensor),
        Value::Sequence(items) => items.iter().try_for_each(|item| for_each_tensor(item, visit)),
        _ => Ok(()),
    }
}

pub(crate) fn name_of(dim: &Dim) -> Option<&str> {
    if let Some(Symbol::Named(name)) = dim.as_symbol() { Some(name) } else { None }
}

/// The position of the port with this name. `what` says whether the ports are inputs or outputs.
pub(crate) fn position(what: &str, ports: &[Port], name: &str) -> Result<usize> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| {
        let names: Vec<_> = ports.iter().filter(|port| port.default.is_none()).map(Port::name).collect();
        error!(Input, "the model has no {what} {name:?}").note(format!("its {what}s are {names:?}"))
    })
}

/// The lengths that one run's inputs give to the model's symbols.
pub(crate) struct Bindings<'a> {
    /// Each symbol with its length and the input that first had it.
    lengths: Vec<(&'a Symbol, usize, &'a str)>,
    /// Whether no symbol has two lengths. Some exporters give unrelated dimensions one name.
    pub(crate) are_consistent: bool,
}

impl<'a> Bindings<'a> {
    /// Checks the value of each port, which is `None` if the caller left it out.
    pub(crate) fn new(ports: &'a [Port], values: &[Option<Value>]) -> Result<Self> {
        let mut bindings = Self { lengths: Vec::new(), are_consistent: true };
        let is_missing = |(port, value): &(&Port, &Option<Value>)| value.is_none() && port.is_required();
        let missing: Vec<_> = (ports.iter().zip(values).filter(is_missing))
            .map(|(port, _)| format!("{:?} ({})", port.name, port.fact))
            .collect();
        match &missing[..] {
            [] => {}
            [one] => bail!(Input, "input {one} is missing"),
            several => bail!(Input, "inputs {} are missing", several.join(", ")),
        }
        for (port, value) in ports.iter().zip(values) {
            let Some(value) = value else { continue };
            port.check(value)?;
            for_each_tensor(value, &mut |tensor| {
                bindings.bind(port, tensor.shape());
                Ok(())
            })?;
        }
        Ok(bindings)
    }

    fn bind(&mut self, port: &'a Port, shape: &[usize]) {
        for (dim, &length) in port.fact.dims().unwrap_or_default().iter().zip(shape) {
            let Some(symbol @ Symbol::Named(_)) = dim.as_symbol() else { continue };
            match self.lengths.iter().find(|(known, ..)| *known == symbol) {
                Some(&(_, first, _)) => self.are_consistent &= first == length,
                None => self.lengths.push((symbol, length, &port.name)),
            }
        }
    }

    /// Adds to an error where the symbolic dimensions of the operands came from.
    pub(crate) fn explain<'f>(&self, operands: impl Iterator<Item = &'f Fact>, error: Error) -> Error {
        let symbols: Vec<_> = operands.filter_map(Fact::dims).flatten().flat_map(Dim::symbols).collect();
        let involved = self.lengths.iter().filter(|(symbol, ..)| symbols.contains(symbol));
        involved.fold(error, |error, (symbol, length, input)| {
            error.note(format!("{length} is `{symbol}` of input {input:?}"))
        })
    }
}
