//! Element types, shapes and attributes, to and from the classes of `sardonyx._types`.

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use sardonyx::ir::Symbol;
use sardonyx::{Attribute, Attributes, DType, Dim, Fact, Operation, Port};

use crate::error::failure;
use crate::input::Input;
use crate::output;

/// A class or function of `sardonyx._types`.
pub(crate) fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE.get_or_try_init(py, || py.import("sardonyx._types").map(Bound::unbind))?.bind(py).getattr(name)
}

/// The element type of a name such as `f32`, or of anything that NumPy takes for one.
pub(crate) fn dtype(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let name: String = helper(object.py(), "dtype_name")?.call1((object,))?.extract()?;
    DType::from_name(&name).ok_or_else(|| failure!(Options, "{name:?} is not an element type"))
}

pub(crate) fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    const FIRST_USER_TYPE: i32 = 256;
    Ok(match (descr.kind(), descr.itemsize()) {
        _ if descr.num() >= FIRST_USER_TYPE => dtype(descr)?,
        (b'f', 4) => DType::F32,
        (b'i', 8) => DType::I64,
        (b'f', 2) => DType::F16,
        (b'f', 8) => DType::F64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'b', 1) => DType::Bool,
        _ => dtype(descr)?,
    })
}

pub(crate) fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static BY_CODE: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len() + 1] = [const { PyOnceLock::new() }; _];
    let find = || -> PyResult<_> {
        Ok(helper(py, "numpy_dtype")?.call1((dtype.name(),))?.cast_into::<PyArrayDescr>()?.unbind())
    };
    Ok(BY_CODE[dtype as usize].get_or_try_init(py, find)?.bind(py).clone())
}

/// A length, a name, `None` or a `sardonyx.Dimension`.
pub(crate) struct Dimension(pub(crate) sardonyx::Dimension);

impl FromPyObject<'_, '_> for Dimension {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, min, max, preferred): (Option<String>, usize, Option<usize>, Vec<usize>) =
            helper(object.py(), "as_dimension")?.call1((object,))?.extract()?;
        let range = sardonyx::Dimension::from(min..=max.unwrap_or(usize::MAX)).preferring(preferred);
        Ok(Self(name.as_deref().into_iter().fold(range, sardonyx::Dimension::named)))
    }
}

fn dimension_to_python<'py>(py: Python<'py>, dimension: &sardonyx::Dimension) -> PyResult<Bound<'py, PyAny>> {
    let (min, max) = dimension.range().into_inner();
    let preferred = PyTuple::new(py, dimension.preferred())?;
    helper(py, "Dimension")?.call1((dimension.name(), min, (max < usize::MAX).then_some(max), preferred))
}

#[derive(FromPyObject, IntoPyObject)]
enum Length {
    Fixed(usize),
    Named(String),
}

fn shape_to_python<'py>(py: Python<'py>, fact: &Fact) -> PyResult<Option<Bound<'py, PyTuple>>> {
    let length = |dim: &Dim| match dim.as_symbol() {
        Some(Symbol::Named(name)) => Some(Length::Named(name.to_string())),
        _ => dim.as_usize().map(Length::Fixed),
    };
    fact.dims().map(|dims| PyTuple::new(py, dims.iter().map(length))).transpose()
}

pub(crate) fn fact_to_python<'py>(py: Python<'py>, fact: &Fact) -> PyResult<Bound<'py, PyAny>> {
    helper(py, "Type")?.call1((fact.ty.to_string(), shape_to_python(py, fact)?))
}

/// The fact of a `sardonyx.Type` that is a tensor's.
pub(crate) fn fact(object: &Bound<'_, PyAny>) -> PyResult<Fact> {
    let dtype = dtype(&object.getattr("dtype")?)?;
    let dim = |length| match length {
        Some(Length::Fixed(length)) => Dim::from(length),
        Some(Length::Named(name)) => Dim::named(&name),
        None => Dim::UNKNOWN,
    };
    let shape: Option<Vec<Option<Length>>> = object.getattr("shape")?.extract()?;
    Ok(shape.map_or_else(|| Fact::of_type(dtype), |shape| Fact::new(dtype, shape.into_iter().map(dim))))
}

pub(crate) fn ports_to_python<'py>(py: Python<'py>, ports: &[Port]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let convert = |port: &Port| {
        let dimensions = port.shape().into_iter().flat_map(|shape| shape.dimensions());
        let dimensions: Vec<_> =
            dimensions.map(|dimension| dimension_to_python(py, dimension)).collect::<PyResult<_>>()?;
        helper(py, "Port")?.call1((
            port.name(),
            port.fact().ty.to_string(),
            shape_to_python(py, port.fact())?,
            PyTuple::new(py, dimensions)?,
            port.default_value().is_some(),
            port.is_required(),
        ))
    };
    ports.iter().map(convert).collect()
}

pub(crate) fn attributes_to_python<'py>(
    py: Python<'py>,
    attributes: &Attributes,
) -> PyResult<Bound<'py, PyDict>> {
    let converted = PyDict::new(py);
    for (name, attribute) in attributes {
        let value = match attribute {
            Attribute::Int(value) => value.into_bound_py_any(py),
            Attribute::Float(value) => value.into_bound_py_any(py),
            Attribute::String(value) => value.into_bound_py_any(py),
            Attribute::Ints(values) => values.into_bound_py_any(py),
            Attribute::Floats(values) => values.into_bound_py_any(py),
            Attribute::Strings(values) => values.into_bound_py_any(py),
            Attribute::Tensor(tensor) => output::read_only(py, tensor),
            Attribute::Type(fact) => fact_to_python(py, fact),
            other => {
                Err(failure!(Unsupported, "attribute `{name}` is {other:?}, which Python has no form for"))
            }
        };
        converted.set_item(name, value?)?;
    }
    Ok(converted)
}

#[derive(FromPyObject)]
enum PlainAttribute {
    Int(i64),
    Float(f32),
    String(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(Vec<String>),
}

pub(crate) fn with_attribute(
    operation: Operation,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<Operation> {
    if value.is_instance_of::<PyUntypedArray>() {
        return Ok(operation.with(name, Input::new(value, None)?.into_tensor()?));
    } else if value.is_instance(&helper(value.py(), "Type")?)? {
        return Ok(operation.with(name, fact(value)?));
    }
    Ok(match value.extract() {
        Ok(PlainAttribute::Int(value)) => operation.with(name, value),
        Ok(PlainAttribute::Float(value)) => operation.with(name, value),
        Ok(PlainAttribute::String(value)) => operation.with(name, value),
        Ok(PlainAttribute::Ints(values)) => operation.with(name, values),
        Ok(PlainAttribute::Floats(values)) => operation.with(name, values),
        Ok(PlainAttribute::Strings(values)) => operation.with(name, values),
        Err(_) => {
            let kinds = "a number, a string, a list of one of them, an array or an element type";
            let refuse = |_| failure!(Options, "attribute `{name}` is {value:?}, not {kinds}");
            operation.with(name, dtype(value).map_err(refuse)?)
        }
    })
}
