//! Tensors that are written to the caller's memory.

use ndarray::{ArrayViewMut, Dimension};

use super::storage::{Buffer, Storage};
use super::{DType, Element, Lengths, Tensor, element_count};
use crate::{Result, ensure, error};

/// A caller's buffer that a model can write an output to.
#[derive(Debug)]
pub struct TensorViewMut<'a> {
    dtype: DType,
    shape: Lengths,
    bytes: &'a mut [u8],
}

impl<'a> TensorViewMut<'a> {
    /// A view of `elements`, which are in row-major order.
    pub fn new<T: Element + bytemuck::Pod>(shape: &[usize], elements: &'a mut [T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice_mut(elements))
    }

    /// A view of an array in standard layout.
    pub fn from_array<T: Element + bytemuck::Pod, D: Dimension>(
        array: ArrayViewMut<'a, T, D>,
    ) -> Result<Self> {
        let shape = Lengths::from_slice(array.shape());
        Self::new(
            &shape,
            array
                .into_slice()
                .ok_or_else(|| error!(Input, "an output's array must be in standard layout"))?,
        )
    }

    /// A view of elements of any fixed size, laid out as [`Tensor::as_bytes`] says.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &'a mut [u8]) -> Result<Self> {
        ensure!(dtype != DType::String, Input, "strings cannot be written to a caller's buffer");
        let (needed, given) = (element_count(dtype, shape)? * dtype.size(), bytes.len());
        ensure!(needed == given, Input, "{dtype}{shape:?} needs {needed} bytes, but there are {given}");
        Ok(Self { dtype, shape: shape.into(), bytes })
    }

    /// Overwrites the elements with those of a tensor of the same type and shape.
    pub fn copy_from(&mut self, tensor: &Tensor) -> Result<()> {
        let Self { dtype, shape, bytes } = self;
        ensure!(
            (tensor.dtype, &tensor.shape) == (*dtype, shape),
            Input,
            "cannot copy {tensor} to {dtype}{shape:?}"
        );
        bytes.copy_from_slice(tensor.as_bytes()?);
        Ok(())
    }

    /// Calls `body` with the views as tensors that write to the borrowed memory, under the rule of
    /// [`TensorView::lend`](super::TensorView::lend).
    #[doc(hidden)]
    pub fn lend<R>(views: &mut [Self], body: impl FnOnce(Vec<Tensor>) -> R) -> R {
        let (kinds, slices): (Vec<_>, Vec<_>) =
            views.iter_mut().map(|view| ((view.dtype, &view.shape), &mut *view.bytes)).unzip();
        Buffer::lend(slices, |buffers| {
            let tensor = |((dtype, shape), buffer): ((_, &Lengths), _)| {
                Tensor::with_storage(dtype, shape, Storage::Owned(buffer))
            };
            body(kinds.into_iter().zip(buffers).map(tensor).collect())
        })
    }
}
