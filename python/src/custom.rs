//! Custom operators written in Python.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use sardonyx::ir::{Graph, Op};
use sardonyx::{Attributes, CustomOperator, Fact, Tensor, Vendor};

use crate::error::caused_by;
use crate::input::Input;
use crate::output::read_only;
use crate::types::{attributes_to_python, fact, fact_to_python};

/// An instance of `sardonyx.Operator`.
pub(crate) struct Operator {
    object: Py<PyAny>,
    name: String,
    is_pure: bool,
    /// The families of GPUs that its `enqueue` serves.
    gpus: Vec<String>,
}

/// The definitions that the engine holds, each with the address of its object.
static LIVE: Mutex<Vec<(usize, Weak<Operator>)>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<(usize, Weak<Operator>)>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FromPyObject<'_, '_> for Operator {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, is_pure) = (object.getattr("name")?.extract()?, object.getattr("pure")?.is_truthy()?);
        Ok(Self {
            object: object.to_owned().unbind(),
            name,
            is_pure,
            gpus: object.getattr("gpus")?.extract()?,
        })
    }
}

impl Operator {
    /// The engine tells definitions apart by their address, so one Python object must always give the same.
    pub(crate) fn shared(self) -> Arc<Self> {
        let (id, mut live) = (self.object.as_ptr().addr(), live());
        live.retain(|(_, operator)| operator.strong_count() > 0);
        let mut known =
            live.iter().filter(|(other, _)| *other == id).filter_map(|(_, operator)| operator.upgrade());
        let known =
            known.next_back().filter(|known| (&known.name, known.is_pure) == (&self.name, self.is_pure));
        known.unwrap_or_else(|| {
            let operator = Arc::new(self);
            live.push((id, Arc::downgrade(&operator)));
            operator
        })
    }

    /// Calls a method that gives an item for each output.
    fn call<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        inputs: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
        attributes: &Attributes,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let arguments = (inputs.collect::<PyResult<Vec<_>>>()?, attributes_to_python(py, attributes)?);
        let result = self.object.bind(py).call_method1(method, arguments)?;
        // A `Type` is a tuple too, though not a plain one.
        let is_list = result.is_instance_of::<PyList>() || result.is_exact_instance_of::<PyTuple>();
        if is_list { result.extract() } else { Ok(vec![result]) }
    }
}

impl CustomOperator for Operator {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_pure(&self) -> bool {
        self.is_pure
    }

    fn infer(&self, inputs: &[Fact], attributes: &Attributes) -> sardonyx::Result<Vec<Fact>> {
        Python::attach(|py| {
            let types =
                self.call(py, "infer", inputs.iter().map(|fact| fact_to_python(py, fact)), attributes);
            types.and_then(|types| types.iter().map(fact).collect()).map_err(caused_by)
        })
    }

    fn compute(
        &self,
        inputs: &[&Tensor],
        attributes: &Attributes,
        outputs: &mut [Tensor],
    ) -> sardonyx::Result<()> {
        let compute = |py: Python<'_>| {
            let results =
                self.call(py, "compute", inputs.iter().map(|tensor| read_only(py, tensor)), attributes)?;
            if results.len() != outputs.len() {
                let (given, inferred) = (results.len(), outputs.len());
                return Err(PyValueError::new_err(format!(
                    "compute gave {given} outputs, but infer gave {inferred}"
                )));
            }
            outputs.iter_mut().zip(results).try_for_each(|(output, result)| {
                *output = Input::new(&result, Some(&output.dtype().into()))?.into_tensor()?;
                Ok(())
            })
        };
        Python::attach(compute).map_err(caused_by)
    }

    fn runs_on(&self, vendor: Vendor) -> bool {
        self.gpus.iter().any(|family| family == if vendor == Vendor::Nvidia { "cuda" } else { "rocm" })
    }

    fn enqueue(
        &self,
        stream: usize,
        inputs: &[Tensor],
        attributes: &Attributes,
        outputs: &[Tensor],
    ) -> sardonyx::Result<()> {
        let on_stream = |tensor: &Tensor| crate::tensor::Tensor::on_stream(tensor.clone(), Some(stream));
        let [inputs, outputs] =
            [inputs, outputs].map(|tensors| tensors.iter().map(on_stream).collect::<Vec<_>>());
        let enqueue = |py: Python<'_>| {
            self.object
                .call_method1(py, "enqueue", (stream, inputs, attributes_to_python(py, attributes)?, outputs))
                .map(drop)
        };
        Python::attach(enqueue).map_err(caused_by)
    }
}

/// Adds the Python objects of a graph's custom operators to those found so far.
pub(crate) fn find_operators(py: Python<'_>, graph: &Graph, found: &mut Vec<Py<PyAny>>) {
    for node in graph.nodes() {
        node.regions.iter().for_each(|region| find_operators(py, region, found));
        let Op::Custom(call) = &node.op else { continue };
        let is_called =
            |operator: &&Weak<_>| std::ptr::addr_eq(operator.as_ptr(), Arc::as_ptr(&call.definition));
        let operator = live().iter().map(|(_, operator)| operator).find(is_called).and_then(Weak::upgrade);
        let is_new = |operator: &Arc<Operator>| !found.iter().any(|other| other.is(&operator.object));
        found.extend(operator.filter(is_new).map(|operator| operator.object.clone_ref(py)));
    }
}
