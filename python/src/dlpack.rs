//! DLPack, by which array libraries share memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};
use sardonyx::{DType, DeviceId, Tensor, Vendor};

use crate::array::{Array, Layout};
use crate::device;
use crate::error::failure;
use crate::input::Input;

/// A kind of device and its number.
pub(crate) type Device = (i32, i32);
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_PINNED: i32 = 3;
const ROCM: i32 = 10;
const ROCM_PINNED: i32 = 11;
const CUDA_MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;

pub(crate) fn device_of(tensor: &Tensor) -> Device {
    let kind = |vendor| if vendor == Vendor::Nvidia { CUDA } else { ROCM };
    tensor.device().map_or((CPU, 0), |id| (kind(id.vendor), id.index as i32))
}

fn gpu((kind, index): Device) -> PyResult<Option<DeviceId>> {
    let vendor = match kind {
        CPU | CUDA_PINNED | ROCM_PINNED => return Ok(None),
        CUDA | CUDA_MANAGED => Vendor::Nvidia,
        ROCM => Vendor::Amd,
        _ => {
            return Err(failure!(
                Unsupported,
                "the array is on a device of DLPack's kind {kind}; move it to the CPU"
            ));
        }
    };
    Ok(Some(DeviceId { vendor, index: index as usize }))
}

/// DLPack's number for a stream. That of CUDA's default stream is 1, not its handle.
pub(crate) fn stream_number(id: DeviceId, stream: usize) -> usize {
    stream.max((id.vendor == Vendor::Nvidia).into())
}

/// `DLTensor`.
#[repr(C)]
struct Description {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements; null for row-major order.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Unversioned {
    description: Description,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    description: Description,
}

/// What a capsule points to.
trait Managed: Sized {
    const CAPSULE: &'static CStr;
    fn new(description: Description) -> Self;
}

impl Managed for Unversioned {
    const CAPSULE: &'static CStr = c"dltensor";

    fn new(description: Description) -> Self {
        Self { description, context: null_mut(), deleter: Some(delete::<Self>) }
    }
}

impl Managed for Versioned {
    const CAPSULE: &'static CStr = c"dltensor_versioned";

    fn new(description: Description) -> Self {
        Self { version: [1, 1], context: null_mut(), deleter: Some(delete::<Self>), flags: 0, description }
    }
}

/// `DLDataTypeCode`, for the types whose elements are whole bytes.
fn code(dtype: DType) -> Option<u8> {
    use DType::*;
    Some(match dtype {
        I8 | I16 | I32 | I64 => 0,
        U8 | U16 | U32 | U64 => 1,
        F16 | F32 | F64 => 2,
        BF16 => 4,
        Complex64 | Complex128 => 5,
        Bool => 6,
        F8E4M3FN => 10,
        F8E4M3FNUZ => 11,
        F8E5M2 => 12,
        F8E5M2FNUZ => 13,
        F8E8M0 => 14,
        _ => return None,
    })
}

/// Has the producer make its array ready for a GPU's `stream`, or else for the default one.
fn request<'py>(
    object: &Bound<'py, PyAny>,
    gpu: Option<DeviceId>,
    stream: Option<usize>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let (py, keywords) = (object.py(), PyDict::new(object.py()));
    if let Some(id) = gpu {
        keywords.set_item("stream", stream_number(id, stream.unwrap_or(0)))?;
    }
    let (method, versioned) = (object.getattr(intern!(py, "__dlpack__"))?, keywords.copy()?);
    versioned.set_item(intern!(py, "max_version"), (1, 1))?;
    let capsule = match method.call((), Some(&versioned)) {
        Err(refusal) if refusal.is_instance_of::<PyTypeError>(py) => method.call((), Some(&keywords)),
        outcome => outcome,
    };
    Ok(capsule?.cast_into()?)
}

/// The elements of an object that has `__dlpack__`. Its capsule is kept, not consumed, and so frees them in the end.
pub(crate) fn borrow<'py>(object: &Bound<'py, PyAny>, stream: Option<usize>) -> PyResult<Input<'py>> {
    let py = object.py();
    let on = gpu(object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?)?;
    let capsule = request(object, on, stream)?;
    // SAFETY: by the protocol, a capsule of either name holds that structure until it is consumed or dropped.
    let (description, flags) = unsafe {
        if capsule.is_valid_checked(Some(Versioned::CAPSULE)) {
            let managed = capsule.pointer_checked(Some(Versioned::CAPSULE))?.cast::<Versioned>().as_ref();
            if managed.version[0] != 1 {
                return Err(failure!(
                    Unsupported,
                    "the array uses DLPack {:?}, not version 1",
                    managed.version
                ));
            }
            (&managed.description, managed.flags)
        } else {
            (
                &capsule
                    .pointer_checked(Some(Unversioned::CAPSULE))?
                    .cast::<Unversioned>()
                    .as_ref()
                    .description,
                0,
            )
        }
    };
    let dtype = description.dtype()?;
    let shape: Vec<_> =
        description.per_axis(description.shape).iter().map(|&length| length as usize).collect();
    let in_bytes = |&stride: &i64| stride as isize * dtype.size() as isize;
    let strides: Vec<_> = description.per_axis(description.strides).iter().map(in_bytes).collect();
    let layout = Layout {
        address: description.data.expose_provenance() + description.byte_offset as usize,
        shape: &shape,
        strides: (!strides.is_empty()).then_some(&strides[..]),
        is_writable: flags & READ_ONLY == 0,
    };
    let Some(id) = gpu(description.device.into())? else {
        // SAFETY: the producer described these elements, and keeps them for as long as the capsule lives.
        return unsafe { Array::wrap(dtype, &layout, capsule.into_any()) }.map(Input::Array);
    };
    if stream.is_none() {
        device::wait_for_default_stream(py, id.into())?;
    }
    // SAFETY: likewise, and what writes them has ended or comes earlier on the run's stream.
    Ok(Input::Value(unsafe { device::wrap(id.into(), dtype, &layout, capsule.into_any()) }?.into()))
}

impl Description {
    fn dtype(&self) -> PyResult<DType> {
        let wanted = (Some(self.code), usize::from(self.bits), self.lanes);
        let found = DType::ALL.iter().copied().find(|&dtype| (code(dtype), dtype.bits(), 1) == wanted);
        found.ok_or_else(|| {
            failure!(Input, "ONNX has no type for DLPack's code {} of {} bits", self.code, self.bits)
        })
    }

    /// The shape or the strides; empty if they are left out.
    fn per_axis(&self, values: *const i64) -> &[i64] {
        if values.is_null() {
            return &[];
        }
        // SAFETY: both fields point to a number for each axis, unless they are null.
        unsafe { std::slice::from_raw_parts(values, self.rank as usize) }
    }
}

/// The managed tensor comes first, so a pointer to it is one to the whole.
#[repr(C)]
struct Export<M> {
    managed: M,
    shape_and_strides: Vec<i64>,
    tensor: Tensor,
}

/// A capsule that keeps a tensor's elements alive until its consumer is done.
pub(crate) fn export(py: Python<'_>, tensor: Tensor, is_versioned: bool) -> PyResult<Bound<'_, PyCapsule>> {
    if is_versioned { capsule::<Versioned>(py, tensor) } else { capsule::<Unversioned>(py, tensor) }
}

fn capsule<M: Managed>(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyCapsule>> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    let code = code(dtype).ok_or_else(|| PyBufferError::new_err(format!("DLPack cannot carry {dtype}")))?;
    let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product());
    let shape_and_strides: Vec<_> = shape.iter().copied().chain(strides).map(|count| count as i64).collect();
    let managed = M::new(Description {
        data: std::ptr::with_exposed_provenance_mut(device::address(&tensor)?),
        device: device_of(&tensor).into(),
        rank: shape.len() as i32,
        code,
        bits: dtype.bits() as u8,
        lanes: 1,
        shape: shape_and_strides.as_ptr(),
        strides: shape_and_strides[shape.len()..].as_ptr(),
        byte_offset: 0,
    });
    let export = NonNull::from(Box::leak(Box::new(Export { managed, shape_and_strides, tensor })));
    // SAFETY: the pointer stays valid until `delete`, which either the consumer or `drop_unconsumed` calls.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, export.cast(), M::CAPSULE, Some(drop_unconsumed::<M>))
    }
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: this is the box that `capsule` leaked, and the protocol calls a deleter once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

unsafe extern "C" fn drop_unconsumed<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, with the GIL held. A consumer would have renamed it.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::CAPSULE.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::CAPSULE.as_ptr()).cast());
        }
    }
}
