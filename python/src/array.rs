//! The memory of NumPy arrays.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::null_mut;

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NPY_ORDER, NpyTypes, get_type_object};
use numpy::{PY_ARRAY_API, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use sardonyx::{DType, TensorView, TensorViewMut};

use crate::error::{OrRaise, failure};
use crate::types::descr_of;

/// Where an array's elements are.
pub(crate) struct Layout<'a> {
    pub(crate) address: usize,
    pub(crate) shape: &'a [usize],
    /// In bytes; `None` for row-major order.
    pub(crate) strides: Option<&'a [isize]>,
    pub(crate) is_writable: bool,
}

/// A NumPy array whose elements are of `dtype`, whatever NumPy takes them for, and of its size.
pub(crate) struct Array<'py> {
    dtype: DType,
    array: Bound<'py, PyUntypedArray>,
}

impl<'py> Array<'py> {
    /// An array over another object's memory.
    ///
    /// # Safety
    /// The layout must describe elements of the type's size that stay valid as long as `owner` lives.
    pub(crate) unsafe fn wrap(dtype: DType, layout: &Layout<'_>, owner: Bound<'py, PyAny>) -> PyResult<Self> {
        let py = owner.py();
        // SAFETY: the caller vouches for the memory. NumPy copies the lengths and strides, and takes over the references
        // to the type and to the owner.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                descr_of(py, stand_in(dtype))?.into_dtype_ptr(),
                layout.shape.len() as _,
                layout.shape.as_ptr().cast_mut().cast(),
                layout.strides.map_or(null_mut(), |strides| strides.as_ptr().cast_mut().cast()),
                std::ptr::with_exposed_provenance_mut(layout.address),
                if layout.is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
                null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked::<PyUntypedArray>();
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr()) {
                0 => Ok(Self { dtype, array }),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    /// An array of numbers, and the type that its `dtype` stands for.
    pub(crate) fn new(dtype: DType, array: Bound<'py, PyUntypedArray>) -> Self {
        Self { dtype, array }
    }

    /// The array as a user expects it, which for the types that NumPy lacks needs the package `ml_dtypes`.
    pub(crate) fn into_numpy(self) -> PyResult<Bound<'py, PyAny>> {
        if stand_in(self.dtype) == self.dtype {
            return Ok(self.array.into_any());
        }
        // We extend the sign of a narrow integer through its byte, and `ml_dtypes` does not.
        let method = if matches!(self.dtype, DType::I4 | DType::I2) { "astype" } else { "view" };
        self.array.call_method1(method, (descr_of(self.array.py(), self.dtype)?,))
    }

    /// This array if it is in row-major order, and otherwise a copy that is.
    pub(crate) fn dense(self) -> PyResult<Self> {
        if self.array.is_c_contiguous() { Ok(self) } else { self.copied() }
    }

    pub(crate) fn copied(&self) -> PyResult<Self> {
        let py = self.array.py();
        // SAFETY: the argument is a live array, and the result a new reference to one, or null.
        let array = unsafe {
            let copy = PY_ARRAY_API.PyArray_NewCopy(py, self.array.as_array_ptr(), NPY_ORDER::NPY_CORDER);
            Bound::from_owned_ptr_or_err(py, copy)?.cast_into_unchecked()
        };
        Ok(Self { dtype: self.dtype, array })
    }

    /// The addresses of the elements, which must be in row-major order.
    pub(crate) fn span(&self) -> PyResult<Range<usize>> {
        if !self.array.is_c_contiguous() {
            return Err(failure!(
                Input,
                "the array has strides {:?}, and is not contiguous",
                self.array.strides()
            ));
        }
        let start = self.fields().data.expose_provenance();
        Ok(start..start + self.array.len() * self.array.dtype().itemsize())
    }

    fn fields(&self) -> &numpy::npyffi::PyArrayObject_fields {
        // SAFETY: the object is an array, and lives as long as `self`.
        unsafe { &*numpy::npyffi::_PyArray_GET_ITEM_DATA(self.array.as_array_ptr()) }
    }

    pub(crate) fn view(&self) -> PyResult<TensorView<'_>> {
        let span = self.span()?;
        // SAFETY: NumPy neither frees nor moves the elements of an array that is referred to, and its pointer is never
        // null. As with NumPy's own functions, it is for the user not to write them from another thread meanwhile.
        let bytes =
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(span.start), span.len()) };
        TensorView::from_bytes(self.dtype, self.array.shape(), bytes).or_raise()
    }

    pub(crate) fn writable_span(&self) -> PyResult<Range<usize>> {
        if self.fields().flags & NPY_ARRAY_WRITEABLE == 0 {
            return Err(failure!(Input, "the array is read-only"));
        }
        self.span()
    }

    /// # Safety
    /// No other view may overlap this one.
    pub(crate) unsafe fn view_mut(&self) -> PyResult<TensorViewMut<'_>> {
        let span = self.writable_span()?;
        // SAFETY: as in `view`; the array may be written, and the caller has ruled out aliases.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(span.start), span.len())
        };
        TensorViewMut::from_bytes(self.dtype, self.array.shape(), bytes).or_raise()
    }
}

/// A type of the same size that NumPy has by itself.
fn stand_in(dtype: DType) -> DType {
    match dtype {
        DType::BF16 => DType::U16,
        DType::I8 | DType::Bool => dtype,
        DType::I4 | DType::I2 => DType::I8,
        _ if dtype.size() == 1 => DType::U8,
        _ => dtype,
    }
}
