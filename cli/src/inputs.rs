//! A model's inputs, from files or generated.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use sardonyx::ir::Symbol;
use sardonyx::{DType, Dim, Port, Tensor, Type, Value};

use crate::files::{self, Named};

#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// An .npz file keyed by input name, or a folder of input_K.pb [default: generated values]
    #[arg(long, value_name = "PATH")]
    inputs: Option<PathBuf>,
    /// The length of a named dimension of generated inputs, as in batch=4 [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = dimension, conflicts_with = "inputs")]
    dim: Vec<(String, usize)>,
    /// The shape of a generated input, as in image=1x3x224x224
    #[arg(long, value_name = "NAME=SHAPE", value_parser = shape, conflicts_with = "inputs")]
    shape: Vec<(String, Vec<usize>)>,
    /// The seed of generated inputs
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,
    /// The length of the open dimensions that no flag names.
    #[arg(skip = 1usize)]
    open_length: usize,
}

/// A name may hold `=` too, so the last one separates.
pub(crate) fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, length)| Some((name.to_owned(), length.parse().ok()?)));
    parsed.ok_or("expected a name and a length, as in batch=4")
}

pub(crate) fn shape(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let lengths = |shape: &str| {
        shape.split_terminator(['x', ',']).map(|length| length.trim().parse().ok()).collect::<Option<_>>()
    };
    let parsed = text.rsplit_once('=').and_then(|(name, shape)| Some((name.to_owned(), lengths(shape)?)));
    parsed.ok_or("expected a name and a shape, as in image=1x3x224x224")
}

impl Inputs {
    /// Those in a file, or else generated ones whose open dimensions have this length.
    pub(crate) fn new(file: Option<PathBuf>, open_length: usize) -> Self {
        Self { inputs: file, dim: Vec::new(), shape: Vec::new(), seed: 0, open_length }
    }

    pub(crate) fn load(&self, ports: &[Port]) -> Result<Named> {
        let Some(path) = &self.inputs else { return self.generate(ports) };
        let mut values = files::read_inputs(path, ports)?;
        for (name, value) in &mut values {
            let declared =
                ports.iter().find(|port| port.name() == name).map(|port| port.fact().ty.unwrapped());
            if let (Value::Tensor(tensor), Some(&Type::Tensor(dtype))) = (value, declared) {
                *tensor = convert(tensor, dtype).with_context(|| format!("input {name:?}"))?;
            }
        }
        Ok(values)
    }

    fn generate(&self, ports: &[Port]) -> Result<Named> {
        let dims = ports.iter().filter_map(|port| port.fact().dims()).flatten();
        let mut names: Vec<_> = dims.filter_map(name_of).collect();
        names.sort_unstable();
        names.dedup();
        for (name, _) in &self.dim {
            ensure!(
                names.contains(&&**name),
                "no input has a dimension {name:?}; the named ones are {names:?}"
            );
        }
        let names: Vec<_> = ports.iter().map(Port::name).collect();
        for (name, _) in &self.shape {
            ensure!(names.contains(&&**name), "the model has no input {name:?}; its inputs are {names:?}");
        }

        let wanted =
            ports.iter().filter(|port| port.is_required() || lookup(&self.shape, port.name()).is_some());
        let generate = |(index, port): (usize, &Port)| {
            let tensor = self.tensor(port, self.seed.wrapping_add(index as u64));
            Ok((
                port.name().to_owned(),
                tensor.with_context(|| format!("cannot generate input {:?}", port.name()))?.into(),
            ))
        };
        let values: Named = wanted.enumerate().map(generate).collect::<Result<_>>()?;
        if !values.is_empty() {
            let described: Vec<_> = values.iter().map(|(name, value)| format!("{name:?} {value}")).collect();
            eprintln!(
                "note: no --inputs, so using generated ones (seed {}): {}",
                self.seed,
                described.join(", ")
            );
        }
        Ok(values)
    }

    fn tensor(&self, port: &Port, seed: u64) -> Result<Tensor> {
        let &Type::Tensor(dtype) = port.fact().ty.unwrapped() else {
            bail!("it is {}, not a tensor; give it with --inputs", port.fact());
        };
        let length = |dim: &Dim| {
            dim.as_usize().or_else(|| lookup(&self.dim, name_of(dim)?).copied()).unwrap_or(self.open_length)
        };
        let declared = || Some(port.fact().dims()?.iter().map(length).collect());
        let shape = lookup(&self.shape, port.name()).cloned().or_else(declared);
        Ok(Tensor::generate(dtype, &shape.context("the model does not give its rank; use --shape")?, seed)?)
    }
}

fn name_of(dim: &Dim) -> Option<&str> {
    if let Some(Symbol::Named(name)) = dim.as_symbol() { Some(name) } else { None }
}

fn lookup<'a, T>(pairs: &'a [(String, T)], name: &str) -> Option<&'a T> {
    pairs.iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
}

/// Numbers as another type. Floats may round, but no integer may change.
fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let is_real = |dtype: DType| dtype.is_float() || dtype.is_integer() || dtype == DType::Bool;
    if tensor.dtype() == dtype || !is_real(tensor.dtype()) || !is_real(dtype) {
        return Ok(tensor.clone());
    }
    let context = || format!("it is {tensor}, but the model takes {dtype}");
    let converted = if tensor.dtype().is_float() {
        Tensor::from_f64s(dtype, tensor.shape(), &tensor.to_f64s()?)
    } else {
        tensor.to_i64s().and_then(|integers| Tensor::from_i64s(dtype, tensor.shape(), &integers))
    };
    let converted = converted.with_context(context)?;
    let may_round = tensor.dtype().is_float() && dtype.is_float();
    for (before, after) in tensor.to_f64s()?.into_iter().zip(converted.to_f64s()?) {
        let kept = if may_round { after.is_finite() == before.is_finite() } else { after == before };
        ensure!(kept, "{}, which cannot hold {before}", context());
    }
    Ok(converted)
}
