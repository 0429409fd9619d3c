//! The engine's values as Python objects.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList};
use sardonyx::{DType, Value};

use crate::error::{OrRaise, failure};
use crate::tensor::Tensor;

/// How values are handed to Python, which may write to them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delivery {
    /// Whether nothing else reads the elements of a value that is a tensor, so that it needs no copy.
    pub(crate) is_unshared: bool,
    /// Whether to give a `Tensor` instead of a NumPy array.
    pub(crate) as_tensors: bool,
    /// The caller's stream, on which a GPU may still be writing the values.
    pub(crate) stream: Option<usize>,
}

impl Delivery {
    pub(crate) fn convert(self, py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
        match value {
            Value::Tensor(tensor) if tensor.dtype() == DType::String => strings(py, &tensor),
            Value::Tensor(tensor) if self.as_tensors && tensor.device().is_some() => {
                Ok(Bound::new(py, Tensor::on_stream(tensor, self.stream))?.into_any())
            }
            Value::Tensor(tensor) => {
                let tensor = if self.is_unshared && tensor.device().is_none() {
                    Tensor::unshared(tensor)
                } else {
                    Tensor::owning(tensor)?
                };
                let tensor = Bound::new(py, tensor)?;
                if self.as_tensors { Ok(tensor.into_any()) } else { Tensor::numpy(&tensor) }
            }
            Value::None => Ok(py.None().into_bound(py)),
            Value::Sequence(items) => {
                let inner = Self { is_unshared: false, ..self };
                let items = items.into_iter().map(|item| inner.convert(py, item));
                Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Value::Map(map) => {
                let (keys, values) = (list(py, map.keys())?, list(py, map.values())?);
                Ok(keys.iter().zip(values.iter()).into_py_dict(py)?.into_any())
            }
            other => Err(failure!(Unsupported, "Python has no form for {other}")),
        }
    }
}

/// An array over elements that the engine still uses.
pub(crate) fn read_only<'py>(py: Python<'py>, tensor: &sardonyx::Tensor) -> PyResult<Bound<'py, PyAny>> {
    if tensor.dtype() == DType::String {
        return strings(py, tensor);
    }
    Tensor::numpy(&Bound::new(py, Tensor::shared(tensor)?)?)
}

fn strings<'py>(py: Python<'py>, tensor: &sardonyx::Tensor) -> PyResult<Bound<'py, PyAny>> {
    let flat = py.import("numpy")?.call_method1("array", (list(py, tensor)?, "object"))?;
    flat.call_method1("reshape", (tensor.shape(),))
}

/// The elements of a vector, as Python's own strings and numbers.
fn list<'py>(py: Python<'py>, tensor: &sardonyx::Tensor) -> PyResult<Bound<'py, PyList>> {
    match tensor.dtype() {
        DType::String => PyList::new(py, tensor.as_slice::<String>().or_raise()?),
        DType::I64 => PyList::new(py, tensor.as_slice::<i64>().or_raise()?),
        DType::F32 => PyList::new(py, tensor.as_slice::<f32>().or_raise()?),
        _ => Ok(read_only(py, tensor)?.call_method0("tolist")?.cast_into()?),
    }
}
