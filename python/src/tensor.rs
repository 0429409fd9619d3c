//! `sardonyx.Tensor`, which also owns the memory of the arrays that the engine gives out.
#![allow(unsafe_code)]

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use sardonyx::{DType, Target};

use crate::array::{Array, Layout};
use crate::error::{OrRaise, failure};
use crate::input::Input;
use crate::output::Delivery;
use crate::{device, dlpack, types};

/// A dense array of numbers on the CPU or a GPU, which other libraries take through DLPack.
///
/// `Tensor(data, device="cpu")` copies an array. A run gives tensors if it is asked to:
///
/// >>> (probabilities,) = session.run([image], tensors=True)
/// >>> np.from_dlpack(probabilities).shape
/// (1, 10)
#[pyclass(frozen, module = "sardonyx")]
pub(crate) struct Tensor {
    tensor: sardonyx::Tensor,
    /// Only if the engine no longer reads the elements.
    is_writable: bool,
    /// The caller's stream that writes it, if any.
    stream: Option<usize>,
}

impl Tensor {
    /// Takes a tensor whose elements nothing else reads.
    pub(crate) fn unshared(tensor: sardonyx::Tensor) -> Self {
        Self::on_stream(tensor, None)
    }

    pub(crate) fn on_stream(tensor: sardonyx::Tensor, stream: Option<usize>) -> Self {
        Self { tensor, is_writable: true, stream }
    }

    /// Takes a tensor, or a copy on the host if it is shared or elsewhere.
    pub(crate) fn owning(mut tensor: sardonyx::Tensor) -> PyResult<Self> {
        tensor.as_bytes_mut().or_raise()?;
        Ok(Self::unshared(tensor))
    }

    /// Shares a tensor for reading. One that borrows from a run's caller is copied, as Python may keep it.
    pub(crate) fn shared(tensor: &sardonyx::Tensor) -> PyResult<Self> {
        let tensor = if tensor.is_lent() { tensor.copied() } else { tensor.to_host() };
        Ok(Self { tensor: tensor.or_raise()?, is_writable: false, stream: None })
    }

    /// On the host an input is lent, like any array, so that no output or state keeps elements that Python can write.
    pub(crate) fn as_input<'py>(this: &Bound<'py, Self>) -> PyResult<Input<'py>> {
        match &this.get().tensor {
            tensor if tensor.device().is_some() => {
                Ok(Input::Value(device::afresh(tensor).or_raise()?.into()))
            }
            _ => Self::array(this).map(Input::Array),
        }
    }

    /// The elements, or a copy of them if they are on a GPU.
    fn array<'py>(this: &Bound<'py, Self>) -> PyResult<Array<'py>> {
        let (py, Self { tensor, is_writable, .. }) = (this.py(), this.get());
        if tensor.device().is_some() {
            return Self::array(&Bound::new(py, Self::unshared(this.get().copy_on(py, Target::Cpu)?))?);
        }
        let (address, shape) = (device::address(tensor)?, tensor.shape());
        let layout = Layout { address, shape, strides: None, is_writable: *is_writable };
        // SAFETY: the object is frozen, so its tensor keeps these elements in place.
        unsafe { Array::wrap(tensor.dtype(), &layout, this.clone().into_any()) }
    }

    fn target(&self) -> Target {
        self.tensor.device().map_or(Target::Cpu, Target::from)
    }

    fn copy_on(&self, py: Python<'_>, target: Target) -> PyResult<sardonyx::Tensor> {
        if self.tensor.device().is_some() {
            // Another library may have written it through DLPack.
            device::wait_for_default_stream(py, self.target())?;
        }
        py.detach(|| moved(device::afresh(&self.tensor)?.copied()?, target)).or_raise()
    }
}

fn moved(on_host: sardonyx::Tensor, target: Target) -> sardonyx::Result<sardonyx::Tensor> {
    let gateway = (target != Target::Cpu).then(|| device::gateway(target)).transpose()?;
    match gateway.filter(|session| session.target() != Target::Cpu) {
        Some(session) => session.upload(&on_host),
        None => Ok(on_host),
    }
}

fn numbers(data: &Bound<'_, PyAny>, expected: Option<DType>) -> PyResult<sardonyx::Tensor> {
    let tensor = Input::new(data, expected.map(Into::into).as_ref())?.into_tensor()?;
    if tensor.dtype() == DType::String {
        return Err(failure!(Input, "a Tensor holds numbers; strings stay in NumPy arrays"));
    }
    Ok(tensor)
}

#[pymethods]
impl Tensor {
    #[new]
    #[pyo3(signature = (data, device = "cpu"))]
    fn new(data: &Bound<'_, PyAny>, device: &str) -> PyResult<Self> {
        let (tensor, target) = (numbers(data, None)?, device.parse::<Target>().or_raise()?);
        data.py().detach(|| moved(tensor, target)).or_raise().map(Self::unshared)
    }

    /// A tensor whose elements follow from a seed: floats between -1 and 1, or integers that are 0 or 1.
    #[staticmethod]
    #[pyo3(signature = (dtype, shape, seed = 0))]
    fn generate(
        #[pyo3(from_py_with = types::dtype)] dtype: DType,
        shape: Vec<usize>,
        seed: u64,
    ) -> PyResult<Self> {
        Self::owning(sardonyx::Tensor::generate(dtype, &shape, seed).or_raise()?)
    }

    /// The element type, such as `f32`.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.tensor.dtype().name()
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.tensor.shape())
    }

    /// Where it is, such as `cpu` or `cuda:0`.
    #[getter]
    fn device(&self) -> String {
        self.target().to_string()
    }

    /// The address of the first element on its device.
    fn data_ptr(&self) -> PyResult<usize> {
        device::address(&self.tensor)
    }

    /// A NumPy array over the same memory or, from a GPU, a copy.
    pub(crate) fn numpy<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Self::array(this)?.into_numpy()
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) && this.get().tensor.device().is_some() {
            return Err(failure!(
                Input,
                "a tensor on {} cannot be an array without a copy",
                this.get().target()
            ));
        }
        // NumPy itself converts the result to the type that it asked for.
        drop(dtype);
        if copy == Some(true) { Self::array(this)?.copied()?.into_numpy() } else { Self::numpy(this) }
    }

    /// Overwrites the elements with those of an array of the same type and shape.
    fn copy_from(this: &Bound<'_, Self>, data: &Bound<'_, PyAny>) -> PyResult<()> {
        let (to, target) = (&this.get().tensor, this.get().target());
        let from = numbers(data, Some(to.dtype()))?;
        if target != Target::Cpu {
            return this.py().detach(|| device::gateway(target)?.overwrite(to, &from).map(drop)).or_raise();
        }
        // SAFETY: this is the only view, and `from` is a copy.
        unsafe { Self::array(this)?.view_mut()?.copy_from(&from).or_raise() }
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<dlpack::Device>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        /// The consumer's way to say that it orders its work itself.
        const UNORDERED: isize = -1;
        if dl_device.is_some_and(|device| device != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err(format!(
                "the tensor is on {}, not on {dl_device:?}",
                self.target()
            )));
        }
        if let Some((id, writer)) = self.tensor.device().zip(self.stream)
            && ![Some(UNORDERED), Some(dlpack::stream_number(id, writer) as isize)].contains(&stream)
        {
            device::wait_for(py, &self.tensor)?;
        }
        let is_copied = copy == Some(true) || !self.is_writable;
        let tensor = if is_copied { self.copy_on(py, self.target())? } else { self.tensor.clone() };
        dlpack::export(py, tensor, max_version.is_some_and(|(major, _)| major >= 1))
    }

    fn __dlpack_device__(&self) -> dlpack::Device {
        dlpack::device_of(&self.tensor)
    }

    fn __repr__(&self) -> String {
        format!("<sardonyx.Tensor {} on {}>", self.tensor, self.target())
    }
}

/// An array or a tensor over raw memory, as onnxruntime's I/O binding takes it.
#[pyfunction]
pub(crate) fn borrow<'py>(
    py: Python<'py>,
    address: usize,
    #[pyo3(from_py_with = types::dtype)] dtype: DType,
    shape: Vec<usize>,
    #[pyo3(from_py_with = device::target)] device: Target,
) -> PyResult<Bound<'py, PyAny>> {
    if dtype == DType::String || (address == 0 && !shape.contains(&0)) {
        return Err(failure!(Input, "{dtype}{shape:?} cannot be at the address {address:#x}"));
    }
    let (layout, nobody) =
        (Layout { address, shape: &shape, strides: None, is_writable: true }, py.None().into_bound(py));
    // SAFETY: by that API's contract, the application keeps such memory there for as long as it is bound.
    unsafe {
        if device == Target::Cpu {
            Array::wrap(dtype, &layout, nobody)?.into_numpy()
        } else {
            Ok(Bound::new(py, Tensor::unshared(device::wrap(device, dtype, &layout, nobody)?))?.into_any())
        }
    }
}

/// An array or a tensor that shares another library's memory.
#[pyfunction]
pub(crate) fn view<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    match Input::new(data, None)? {
        Input::Array(array) => array.into_numpy(),
        Input::Value(value) => Delivery { as_tensors: true, ..Delivery::default() }.convert(data.py(), value),
    }
}
