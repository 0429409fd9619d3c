//! What a module promises or demands beyond its graph.

use std::collections::BTreeMap;

use sardonyx_ir::{Symbol, ensure};

use crate::{Dim, Dimension, Fact, Result, Shape};

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Bounds {
    /// The symbols that have a range or preferred lengths.
    pub(crate) dimensions: BTreeMap<String, Dimension>,
    /// The most trips of a loop that has no trip count.
    pub(crate) default_loop_trips: Option<u64>,
    /// The most trips of any loop.
    pub(crate) most_loop_trips: Option<u64>,
}

impl Bounds {
    /// The graph's form of a dimension of an input, whose range is recorded here.
    pub(crate) fn declare(&mut self, dimension: &Dimension, input: &str, axis: usize) -> Result<Dim> {
        dimension.check()?;
        if let Some(length) = dimension.fixed() {
            ensure!(i64::try_from(length).is_ok(), Options, "the length {length} is too large");
            return Ok(length.into());
        }
        if !dimension.is_constrained() {
            return Ok(dimension.name().map_or(Dim::UNKNOWN, Dim::named));
        }
        let name = dimension.name().map_or_else(|| format!("{input}_{axis}"), str::to_owned);
        let dimension = dimension.clone().named(&name);
        let known = self.dimensions.entry(name.clone()).or_insert_with(|| dimension.clone());
        ensure!(*known == dimension, Options, "one dimension is given both as {known} and as {dimension}");
        Ok(Dim::named(&name))
    }

    /// The shape of a tensor of known rank.
    pub(crate) fn shape_of(&self, fact: &Fact) -> Option<Shape> {
        let dimension = |dim: &Dim| match (dim.as_usize(), dim.as_symbol()) {
            (Some(length), _) => length.into(),
            (_, Some(Symbol::Named(name))) => {
                self.dimensions.get(&**name).cloned().unwrap_or_else(|| Dimension::any().named(name))
            }
            _ => Dimension::any(),
        };
        Some(Shape::new(fact.dtype()?, fact.dims()?.iter().map(dimension)))
    }
}
