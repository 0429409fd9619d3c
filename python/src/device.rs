//! Tensors on a GPU, apart from any of the user's sessions.
#![allow(unsafe_code)]

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use sardonyx::{DType, Module, Options, Session, Shape, Target, Tensor};

use crate::array::Layout;
use crate::error::{OrRaise, failure};

/// A session that computes nothing, through which to reach a device's memory. Call it without the GIL.
pub(crate) fn gateway(target: Target) -> sardonyx::Result<Session> {
    static OPEN: Mutex<Vec<(Target, Session)>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, session)) = open.iter().find(|(other, _)| *other == target) {
        return Ok(session.clone());
    }
    let mut module = Module::new();
    let parameter = module.add_parameter("x", &Shape::scalar(DType::F32))?;
    module.add_return("y", parameter)?;
    let session = Session::new(module, &Options::new().target(target).threads(1))?;
    open.push((target, session.clone()));
    Ok(session)
}

/// A device's name, as an argument.
pub(crate) fn target(name: &Bound<'_, PyAny>) -> PyResult<Target> {
    name.extract::<&str>()?.parse::<Target>().or_raise()
}

pub(crate) fn wait_for_default_stream(py: Python<'_>, target: Target) -> PyResult<()> {
    py.detach(|| gateway(target)?.finish_default_stream()).or_raise()
}

#[pyfunction]
pub(crate) fn finish_default_stream(device: &Bound<'_, PyAny>) -> PyResult<()> {
    wait_for_default_stream(device.py(), target(device)?)
}

/// A tensor over another object's memory on a GPU.
///
/// # Safety
/// As for [`Session::device_tensor`], apart from the order of the elements, which is checked.
pub(crate) unsafe fn wrap(
    target: Target,
    dtype: DType,
    layout: &Layout<'_>,
    owner: Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    let (shape, strides) = (layout.shape, layout.strides.unwrap_or_default());
    let is_dense = |(axis, &stride): (usize, &isize)| {
        shape[axis] == 1 || stride as usize == shape[axis + 1..].iter().product::<usize>() * dtype.size()
    };
    if !shape.contains(&0) && !strides.iter().enumerate().all(is_dense) {
        return Err(failure!(
            Input,
            "an array on {target} must be contiguous, but {shape:?} has strides {strides:?}"
        ));
    }
    let session = owner.py().detach(|| gateway(target)).or_raise()?;
    // SAFETY: the caller vouches for the memory.
    unsafe { session.device_tensor(dtype, shape, layout.address as u64, owner.unbind()) }.or_raise()
}

/// The same tensor without its copy on the host, which a write by Python or another library may have outdated.
pub(crate) fn afresh(tensor: &Tensor) -> sardonyx::Result<Tensor> {
    let (Some(memory), Some(address)) = (tensor.device_memory(), tensor.device_address()) else {
        return Ok(tensor.clone());
    };
    let start = (address - memory.address()) as usize / tensor.dtype().size();
    Tensor::on_device(tensor.dtype(), &[start + tensor.len()], memory.clone())?.part(start, tensor.shape())
}

/// Waits for the run that writes a tensor, if that went on after it returned.
pub(crate) fn wait_for(py: Python<'_>, tensor: &Tensor) -> PyResult<()> {
    py.detach(|| tensor.device_memory().map_or(Ok(()), |memory| memory.download(&mut []))).or_raise()
}

/// That of the first element, wherever it is.
pub(crate) fn address(tensor: &Tensor) -> PyResult<usize> {
    let on_host = || Ok(tensor.as_bytes().or_raise()?.as_ptr().expose_provenance());
    tensor.device_address().map_or_else(on_host, |address| Ok(address as usize))
}
