//! What `sardonyx.ort` needs of an ONNX file that the IR does not keep.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sardonyx::ir::onnx::proto::tensor_shape_proto::dimension;
use sardonyx::ir::onnx::proto::{Bytes, Message, ModelProto, TensorProto, type_proto};

use crate::error::{OrRaise, failure};
use crate::input::Input;
use crate::options::shared_bytes;

/// The graph's name and description, and the denotation of each named dimension of its inputs.
#[pyfunction]
pub(crate) fn describe(
    #[pyo3(from_py_with = shared_bytes)] model: Bytes,
) -> PyResult<(String, String, BTreeMap<String, String>)> {
    let graph = ModelProto::from_bytes(model).or_raise()?.graph.unwrap_or_default();
    let shapes = graph.input.into_iter().filter_map(|input| match input.r#type?.value? {
        type_proto::Value::TensorType(tensor) => tensor.shape,
        _ => None,
    });
    let denotations = shapes.flat_map(|shape| shape.dim).filter_map(|dim| match dim.value? {
        dimension::Value::DimParam(name) if !name.is_empty() => Some((name, dim.denotation)),
        _ => None,
    });
    Ok((graph.name, graph.doc_string, denotations.collect()))
}

/// The model with other elements for some of its main graph's initializers.
#[pyfunction]
pub(crate) fn replace_initializers<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = shared_bytes)] model: Bytes,
    arrays: BTreeMap<String, Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut model = ModelProto::from_bytes(model).or_raise()?;
    for (name, array) in arrays {
        let tensor = Input::new(&array, None)?.into_tensor()?;
        let found =
            model.graph.iter_mut().flat_map(|graph| &mut graph.initializer).find(|found| found.name == name);
        let old = found.ok_or_else(|| failure!(Input, "the model has no initializer {name:?}"))?;
        let (dims, data_type) =
            (tensor.shape().iter().map(|&length| length as i64).collect(), tensor.dtype().to_onnx());
        if (&dims, data_type) != (&old.dims, old.data_type) {
            let (dims, code) = (&old.dims, old.data_type);
            return Err(failure!(
                Input,
                "initializer {name:?} has shape {dims:?} and type {code}, so it cannot be {tensor}"
            ));
        }
        *old = TensorProto {
            name,
            dims,
            data_type,
            raw_data: tensor.to_raw_data().or_raise()?,
            ..Default::default()
        };
    }
    Ok(PyBytes::new(py, &model.encode_to_vec()))
}
