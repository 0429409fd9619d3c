//! Lengths for the dimensions that a model leaves open.

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{Dim, Port, Tensor, Type};

use crate::files::{Named, admits};
use crate::names;

#[derive(clap::Args, Default)]
pub(crate) struct Sizes {
    /// The length of a named dimension, as in batch=4 [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = dimension)]
    pub(super) dim: Vec<(String, usize)>,
    /// The shape of an input, as in image=1x3x224x224
    #[arg(long, value_name = "NAME=SHAPE", value_parser = shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// The length of the open dimensions that no flag names, unless it is 1.
    #[arg(skip)]
    open_length: Option<usize>,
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

/// Fails unless some port has a dimension of this name.
pub(crate) fn check_dimension(name: &str, ports: &[Port]) -> Result<()> {
    let mut names: Vec<_> =
        ports.iter().filter_map(|port| port.fact().dims()).flatten().filter_map(Dim::name).collect();
    names.sort_unstable();
    names.dedup();
    names::check("named dimension", name, names)
}

impl Sizes {
    pub(super) fn open_at(length: usize) -> Self {
        Self { open_length: Some(length), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.dim.is_empty() && self.shape.is_empty()
    }

    pub(crate) fn check(&self, ports: &[Port]) -> Result<()> {
        self.dim.iter().try_for_each(|(name, _)| check_dimension(name, ports))?;
        self.shape.iter().try_for_each(|(name, _)| names::check_port("input", name, ports))?;
        for (port, shape) in ports.iter().filter_map(|port| Some((port, self.given(port.name())?))) {
            let (name, fact) = (port.name(), port.fact());
            let fits = fact.dims().is_none_or(|dims| admits(dims, shape));
            ensure!(fits, "--shape gives input {name:?} the shape {shape:?}, but the model takes {fact}");
        }
        Ok(())
    }

    /// The shape that `--shape` gives an input.
    pub(super) fn given(&self, name: &str) -> Option<&Vec<usize>> {
        lookup(&self.shape, name)
    }

    /// An input's shape, unless its rank is unknown.
    pub(crate) fn of(&self, port: &Port) -> Option<Vec<usize>> {
        let length = |dim: &Dim| {
            let named = || lookup(&self.dim, dim.name()?).copied();
            dim.as_usize().or_else(named).or(self.open_length).unwrap_or(1)
        };
        self.given(port.name()).cloned().or_else(|| Some(port.fact().dims()?.iter().map(length).collect()))
    }

    /// Values for the inputs that need one or have a `--shape`.
    pub(crate) fn generate(&self, ports: &[Port], seed: u64) -> Result<Named> {
        let tensor = |port: &Port, seed| {
            let &Type::Tensor(dtype) = port.fact().ty.unwrapped() else {
                bail!("it is {}, not a tensor; give it with --inputs", port.fact());
            };
            let shape = self.of(port).context("the model does not give its rank; use --shape")?;
            Ok(Tensor::generate(dtype, &shape, seed)?)
        };
        let generate = |(index, port): (usize, &Port)| {
            let tensor = tensor(port, seed.wrapping_add(index as u64));
            let tensor = tensor.with_context(|| format!("cannot generate input {:?}", port.name()))?;
            Ok((port.name().to_owned(), tensor.into()))
        };
        let wanted = ports.iter().filter(|port| port.is_required() || self.given(port.name()).is_some());
        wanted.enumerate().map(generate).collect()
    }
}

fn lookup<'a, T>(pairs: &'a [(String, T)], name: &str) -> Option<&'a T> {
    pairs.iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
}
