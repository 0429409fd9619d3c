//! A program, which `sardonyx.Program` wraps.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict};
use sardonyx::ir::onnx::proto::Message;
use sardonyx::{Model, SaveOptions};

use crate::custom::find_operators;
use crate::error::{OrRaise, failure};
use crate::keywords::Keywords;
use crate::module::Module;
use crate::options::{Source, compile_options, parse_options};
use crate::signals::interruptible;
use crate::types::helper;

#[pyclass(module = "sardonyx._native")]
pub(crate) struct Program(pub(crate) sardonyx::Program);

#[pymethods]
impl Program {
    #[new]
    fn new() -> Self {
        Self(sardonyx::Program::new())
    }

    #[staticmethod]
    fn load(py: Python<'_>, source: Source, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let options = Keywords::read(options, parse_options)?;
        let load = || match source {
            Source::Bytes(bytes) => options.parse(bytes),
            Source::Path(path) => options.open(path),
        };
        interruptible(py, load).map(Self)
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    fn equals(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn tag(&self) -> Option<&str> {
        self.0.tag()
    }

    fn set_tag(&mut self, tag: &str) {
        self.0.set_tag(tag);
    }

    fn entry_points(&self) -> Vec<&str> {
        self.0.entry_points()
    }

    fn module_names(&self) -> Vec<&str> {
        self.0.modules().iter().map(sardonyx::Module::name).collect()
    }

    fn module(this: &Bound<'_, Self>, name: &str) -> PyResult<Module> {
        let program = this.try_borrow()?;
        program.0.module(name).or_raise()?;
        let index = program.module_names().iter().take_while(|other| **other != name).count();
        Ok(Module::new(this.clone().unbind(), index))
    }

    fn add_module(this: &Bound<'_, Self>, name: &str, module: &Module, is_entry_point: bool) -> PyResult<()> {
        let (module, program) = (module.cloned(this.py())?, &mut this.try_borrow_mut()?.0);
        let added = if is_entry_point {
            program.add_entry_point(name, module)
        } else {
            program.add_module(name, module)
        };
        added.map(drop).or_raise()
    }

    fn rename(&mut self, name: &str, new_name: &str) -> PyResult<()> {
        self.0.rename(name, new_name).or_raise()
    }

    fn operators(&self, py: Python<'_>) -> Vec<Py<PyAny>> {
        let mut found = Vec::new();
        self.0.modules().iter().for_each(|module| find_operators(py, &module.model().graph, &mut found));
        found
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        metadata(py, self.0.main().model())
    }

    fn save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        json: bool,
        cache: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let options = save_options(json, cache)?;
        interruptible(py, || self.0.save(path, &options))
    }

    fn to_bytes<'py>(
        &self,
        py: Python<'py>,
        json: bool,
        cache: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let options = save_options(json, cache)?;
        Ok(PyBytes::new(py, &interruptible(py, || self.0.to_bytes(&options))?))
    }

    fn save_onnx(
        &self,
        py: Python<'_>,
        path: PathBuf,
        opset: Option<i64>,
        external_data: bool,
    ) -> PyResult<()> {
        let (model, mut options) = (self.only_model()?, sardonyx::ir::SaveOptions::default());
        (options.opset, options.external_data) = (opset, external_data);
        interruptible(py, || model.save(path, options))
    }

    fn to_onnx<'py>(&self, py: Python<'py>, opset: Option<i64>) -> PyResult<Bound<'py, PyBytes>> {
        let model = self.only_model()?;
        Ok(PyBytes::new(py, &interruptible(py, || Ok(model.to_proto(opset)?.encode_to_vec()))?))
    }
}

impl Program {
    /// The model of a program that has one entry point.
    pub(crate) fn only_model(&self) -> PyResult<&Model> {
        match &self.0.entry_points()[..] {
            [_] => Ok(self.0.main().model()),
            names => Err(failure!(Options, "this needs a program of one entry point, not {names:?}")),
        }
    }
}

fn save_options(json: bool, cache: Option<&Bound<'_, PyDict>>) -> PyResult<SaveOptions> {
    let cache = cache.map(|options| Keywords::read(options, compile_options)).transpose()?;
    Ok(cache.iter().fold(SaveOptions::new().json(json), SaveOptions::compiled_for))
}

pub(crate) fn metadata<'py>(py: Python<'py>, model: &Model) -> PyResult<Bound<'py, PyAny>> {
    helper(py, "Metadata")?.call1((
        &model.producer_name,
        &model.producer_version,
        &model.domain,
        model.model_version,
        &model.doc_string,
        &model.opsets,
        model.metadata.iter().cloned().into_py_dict(py)?,
    ))
}

#[pyfunction]
pub(crate) fn unsupported_operators(
    py: Python<'_>,
    path: PathBuf,
    options: &Bound<'_, PyDict>,
) -> PyResult<BTreeMap<String, usize>> {
    let options = Keywords::read(options, parse_options)?;
    interruptible(py, || options.unsupported_operators(path))
}
