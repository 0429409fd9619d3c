//! Python objects as the engine's values.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyTuple};
use sardonyx::{DType, Feed, Map, Port, Type, Value};
use smallvec::SmallVec;

use crate::array::Array;
use crate::dlpack;
use crate::error::{OrRaise, failure};
use crate::tensor::Tensor;
use crate::types::{dtype_of, helper};

/// A value that was converted, or numbers that stay where Python has them.
pub(crate) enum Input<'py> {
    Array(Array<'py>),
    Value(Value),
}

impl<'py> Input<'py> {
    /// `expected` gives lists and Python's numbers their type. An array keeps its own.
    pub(crate) fn new(object: &Bound<'py, PyAny>, expected: Option<&Type>) -> PyResult<Self> {
        Self::in_place(object, expected, None)?.dense()
    }

    fn dense(self) -> PyResult<Self> {
        match self {
            Self::Array(array) => array.dense().map(Self::Array),
            value => Ok(value),
        }
    }

    /// As [`new`](Self::new), with an array's strides as they are. An array on a GPU is made ready for work on
    /// `stream`, or else for any.
    pub(crate) fn in_place(
        object: &Bound<'py, PyAny>,
        expected: Option<&Type>,
        stream: Option<usize>,
    ) -> PyResult<Self> {
        let (py, expected) = (object.py(), expected.map(Type::unwrapped));
        let is_sequence = matches!(expected, Some(Type::Sequence(_)));
        if let (Ok(array), false) = (object.cast::<PyUntypedArray>(), is_sequence) {
            return Self::of_array(array);
        } else if let Ok(tensor) = object.cast::<Tensor>() {
            return Tensor::as_input(tensor);
        } else if object.is_none() {
            return Ok(Self::Value(Value::None));
        } else if let Some(wrapped) = object.getattr_opt(intern!(py, "__sardonyx_value__"))? {
            return Self::in_place(&wrapped, expected, stream);
        }
        match (expected, object.cast::<PyDict>()) {
            (Some(Type::Sequence(item)), _) => {
                let items = object.try_iter()?.map(|object| Self::new(&object?, Some(item))?.into_value());
                Ok(Self::Value(items.collect::<PyResult<Vec<_>>>()?.into()))
            }
            (Some(&Type::Map(key, item)), Ok(map)) => {
                let vector = |items: Bound<'py, PyList>, dtype: DType| {
                    Self::new(&items, Some(&dtype.into()))?.into_tensor()
                };
                Ok(Self::Value(
                    Map::new(vector(map.keys(), key)?, vector(map.values(), item)?).or_raise()?.into(),
                ))
            }
            _ if object.hasattr(intern!(py, "__dlpack__"))? => dlpack::borrow(object, stream),
            _ => {
                let dtype = expected.and_then(|ty| ty.dtype().ok()).map(DType::name);
                Self::of_array(helper(py, "as_array")?.call1((object, dtype))?.cast()?)
            }
        }
    }

    fn of_array(array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
        let descr = array.dtype();
        match dtype_of(&descr)? {
            DType::String => {
                let items = array.call_method0("ravel")?.call_method0("tolist")?;
                let strings = items.try_iter()?.map(|item| text(&item?)).collect::<PyResult<_>>()?;
                Ok(Self::Value(sardonyx::Tensor::new::<String>(array.shape(), strings).or_raise()?.into()))
            }
            dtype if descr.is_native_byteorder() == Some(false) => {
                let swapped = array.call_method1("astype", (descr.call_method1("newbyteorder", ("=",))?,))?;
                Ok(Self::Array(Array::new(dtype, swapped.cast_into()?)))
            }
            dtype => Ok(Self::Array(Array::new(dtype, array.clone()))),
        }
    }

    pub(crate) fn feed(&self) -> PyResult<Feed<'_>> {
        match self {
            Self::Array(array) => array.view().map(Feed::from),
            Self::Value(value) => Ok(value.into()),
        }
    }

    /// A value on the host that Python can no longer change.
    pub(crate) fn into_value(self) -> PyResult<Value> {
        match self {
            Self::Array(array) => Ok(array.view()?.to_tensor().or_raise()?.into()),
            Self::Value(Value::Tensor(tensor)) => Ok(tensor.to_host().or_raise()?.into()),
            Self::Value(value) => Ok(value),
        }
    }

    pub(crate) fn into_tensor(self) -> PyResult<sardonyx::Tensor> {
        match self.into_value()? {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(failure!(Input, "expected an array, but got {other}")),
        }
    }
}

fn text(item: &Bound<'_, PyAny>) -> PyResult<String> {
    let decoded = match item.cast::<PyBytes>() {
        Ok(bytes) => String::from_utf8(bytes.as_bytes().to_vec()).ok(),
        Err(_) => item.extract().ok(),
    };
    decoded.ok_or_else(|| failure!(Input, "an array of objects or bytes must hold UTF-8 text, not {item:?}"))
}

/// The inputs of one run, by name.
pub(crate) struct Inputs<'p, 'py>(pub(crate) SmallVec<[(&'p str, Input<'py>); 4]>);

impl<'p, 'py> Inputs<'p, 'py> {
    /// Reads a mapping from names, or a list in the order of the ports that have no default. `None` leaves an input out.
    pub(crate) fn new(given: &Bound<'py, PyAny>, ports: &'p [Port], stream: Option<usize>) -> PyResult<Self> {
        let mut inputs = Self(SmallVec::new());
        if let Ok(dict) = given.cast::<PyDict>() {
            for (index, (name, object)) in dict.iter().enumerate() {
                inputs.push(named(ports, name.extract()?, index)?, &object, stream)?;
            }
        } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
            let mut open = ports.iter().filter(|port| port.default_value().is_none());
            for object in given.try_iter()? {
                let Some(port) = open.next() else {
                    let (count, names) = (given.len()?, names(ports));
                    return Err(failure!(Input, "{count} inputs are given, but the model takes {names:?}"));
                };
                inputs.push(port, &object?, stream)?;
            }
        } else if let Ok(mapping) = given.cast::<PyMapping>() {
            let dict = PyDict::new(given.py());
            return dict.update(mapping).and_then(|()| Self::new(&dict, ports, stream));
        } else {
            let kind = given.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "the inputs must be a list or a dict of arrays, not {kind}"
            )));
        }
        Ok(inputs)
    }

    fn push(&mut self, port: &'p Port, object: &Bound<'py, PyAny>, stream: Option<usize>) -> PyResult<()> {
        if !object.is_none() {
            let input = Input::in_place(object, Some(&port.fact().ty), stream).and_then(Input::dense);
            self.0
                .push((port.name(), input.map_err(|error| blame(object.py(), error, "input", port.name()))?));
        }
        Ok(())
    }

    pub(crate) fn feeds(&self) -> PyResult<SmallVec<[(&'p str, Feed<'_>); 4]>> {
        self.0.iter().map(|(name, input)| Ok((*name, input.feed()?))).collect()
    }
}

/// Notes which input or output an exception is about.
pub(crate) fn blame(py: Python<'_>, exception: PyErr, what: &str, name: &str) -> PyErr {
    exception.add_note(py, format!("for {what} {name:?}")).err().unwrap_or(exception)
}

/// Inputs in the model's order need no search.
fn named<'p>(ports: &'p [Port], name: &str, likely: usize) -> PyResult<&'p Port> {
    let found = ports.get(likely).into_iter().chain(ports).find(|port| port.name() == name);
    found.ok_or_else(|| failure!(Input, "the model has no input {name:?}; its inputs are {:?}", names(ports)))
}

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().filter(|port| port.default_value().is_none()).map(Port::name).collect()
}
