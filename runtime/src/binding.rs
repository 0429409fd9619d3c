//! Checking a caller's inputs against what the model declares.

use sardonyx_ir::{Symbol, bail, ensure, error};

use crate::{Dim, Error, Fact, Port, Result, Tensor, Value};

fn check(port: &Port, value: &Value) -> Result<()> {
    let (name, fact) = (port.name(), port.fact());
    ensure!(fact.ty.admits(value), Input, "input {name:?} is {value}, but the model takes {fact}");
    let Some(dims) = fact.dims() else { return Ok(()) };
    for_each_tensor(value, &mut |tensor| {
        let mismatch = |detail| {
            Err(error!(Input, "input {name:?} is {tensor}, but the model takes {fact}").note(detail))
        };
        if tensor.rank() != dims.len() {
            return mismatch(format!("it has {} axes instead of {}", tensor.rank(), dims.len()));
        }
        for (axis, (dim, length)) in dims.iter().zip(tensor.shape()).enumerate() {
            if dim.as_usize().is_some_and(|fixed| fixed != *length) {
                return mismatch(format!("axis {axis} has length {length} instead of {dim}"));
            }
            let range = port.shape().map(|shape| shape.dimensions()[axis].range());
            if let Some(range) = range.filter(|range| !range.contains(length)) {
                return mismatch(format!("axis {axis} has length {length}, outside {range:?}"));
            }
        }
        Ok(())
    })
}

fn for_each_tensor(value: &Value, visit: &mut dyn FnMut(&Tensor) -> Result<()>) -> Result<()> {
    match value {
        Value::Tensor(tensor) => visit(tensor),
        Value::Sequence(items) => items.iter().try_for_each(|item| for_each_tensor(item, visit)),
        _ => Ok(()),
    }
}

/// The position of the port with this name. `what` says whether the ports are inputs or outputs.
pub(crate) fn position(what: &str, ports: &[Port], name: &str) -> Result<usize> {
    let find = |name: &str| ports.iter().position(|port| port.name() == name);
    // TensorFlow calls a node's first result `node:0`.
    find(name).or_else(|| find(name.strip_suffix(":0")?)).ok_or_else(|| {
        let names: Vec<_> =
            ports.iter().filter(|port| port.default_value().is_none()).map(Port::name).collect();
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
            .map(|(port, _)| format!("{:?} ({})", port.name(), port.fact()))
            .collect();
        match &missing[..] {
            [] => {}
            [one] => bail!(Input, "input {one} is missing"),
            several => bail!(Input, "inputs {} are missing", several.join(", ")),
        }
        for (port, value) in ports.iter().zip(values) {
            let Some(value) = value else { continue };
            check(port, value)?;
            for_each_tensor(value, &mut |tensor| {
                bindings.bind(port, tensor.shape());
                Ok(())
            })?;
        }
        Ok(bindings)
    }

    fn bind(&mut self, port: &'a Port, shape: &[usize]) {
        for (dim, &length) in port.fact().dims().unwrap_or_default().iter().zip(shape) {
            let Some(symbol @ Symbol::Named(_)) = dim.as_symbol() else { continue };
            match self.lengths.iter().find(|(known, ..)| *known == symbol) {
                Some(&(_, first, _)) => self.are_consistent &= first == length,
                None => self.lengths.push((symbol, length, port.name())),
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
