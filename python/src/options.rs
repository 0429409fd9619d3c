//! The keywords that say how a model is read and compiled.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sardonyx::ir::onnx::proto::Bytes;
use sardonyx::{Limits, Options, ParseOptions};

use crate::custom::Operator;
use crate::error::OrRaise;
use crate::keywords::Keywords;
use crate::logging;
use crate::types::Dimension;

/// A model's file, or its bytes.
#[derive(FromPyObject)]
pub(crate) enum Source {
    Bytes(#[pyo3(from_py_with = shared_bytes)] Bytes),
    Path(PathBuf),
}

/// The contents of a `bytes` object, which they keep alive.
pub(crate) fn shared_bytes(object: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    Ok(Bytes::from_owner(object.extract::<PyBackedBytes>()?))
}

pub(crate) fn limits(keywords: &mut Keywords<'_, '_>) -> PyResult<Option<Limits>> {
    let Some(given) = keywords.get::<BTreeMap<String, u64>>("limits")? else { return Ok(None) };
    let settings: Vec<_> = given.iter().map(|(name, value)| format!("{name}={value}")).collect();
    settings.join(",").parse::<Limits>().map(Some).or_raise()
}

pub(crate) fn parse_options(keywords: &mut Keywords<'_, '_>) -> PyResult<ParseOptions> {
    let mut options = ParseOptions::new();
    for (input, dimensions) in keywords.get::<BTreeMap<String, Vec<Dimension>>>("shapes")?.unwrap_or_default()
    {
        options = options.input_shape(&input, dimensions.into_iter().map(|dimension| dimension.0));
    }
    for (name, dimension) in keywords.get::<BTreeMap<String, Dimension>>("dimensions")?.unwrap_or_default() {
        options = options.dimension(&name, dimension.0);
    }
    for operator in keywords.get::<Vec<Operator>>("operators")?.unwrap_or_default() {
        options = options.operator(operator.shared());
    }
    options = keywords.word("image_layout")?.into_iter().fold(options, ParseOptions::image_layout);
    options =
        keywords.apply(options, "output_names", |options, names: Vec<String>| options.output_names(names))?;
    let default = |options: ParseOptions, dimension: Dimension| options.default_dimension(dimension.0);
    options = keywords.apply(options, "default_dimension", default)?;
    options = keywords.apply(options, "default_loop_limit", ParseOptions::default_loop_limit)?;
    options = keywords.apply(options, "loop_limit", ParseOptions::loop_limit)?;
    options =
        keywords.apply(options, "external_data", |options, folder: PathBuf| options.external_data(folder))?;
    options = keywords.apply(options, "memory_map", ParseOptions::memory_map)?;
    options = limits(keywords)?.into_iter().fold(options, ParseOptions::limits);
    keywords.apply(options, "tag", |options, tag: String| options.tag(&tag))
}

pub(crate) fn compile_options(keywords: &mut Keywords<'_, '_>) -> PyResult<Options> {
    logging::forward_events();
    let mut options = keywords.word("device")?.into_iter().fold(Options::new(), Options::target);
    options = keywords.word("level")?.into_iter().fold(options, Options::level);
    options = keywords.word("precision")?.into_iter().fold(options, Options::precision);
    options = keywords.apply(options, "fast_math", Options::fast_math)?;
    options = keywords.apply(options, "exhaustive_tuning", Options::exhaustive_tuning)?;
    options = keywords.apply(options, "strict", Options::strict)?;
    options = keywords.apply(options, "threads", Options::threads)?;
    options = keywords.apply(options, "parallel", Options::parallel)?;
    options = keywords.apply(options, "inter_op_threads", Options::inter_op_threads)?;
    options = keywords.apply(options, "arena", Options::arena)?;
    options = keywords.apply(options, "memory_pattern", Options::memory_pattern)?;
    options = keywords.apply(options, "instrumentation", Options::instrumentation)?;
    options = limits(keywords)?.into_iter().fold(options, Options::limits);
    keywords.apply(options, "log_level", |options, level| options.log_level(logging::filter(level)))
}
