//! Tensors that borrow the caller's memory.

use std::borrow::Cow;

use ndarray::{Array, ArrayView, Dimension};

use super::storage::{Loans, Storage};
use super::{DType, Element, Lengths, Tensor, element_count};
use crate::{Result, ensure};

/// Borrowed elements in row-major order.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    Bytes(&'a [u8]),
    Strings(&'a [String]),
}

/// A tensor that borrows its elements, for passing to a model without a copy.
#[derive(Clone, Debug)]
pub struct TensorView<'a>(Source<'a>);

#[derive(Clone, Debug)]
enum Source<'a> {
    Borrowed { dtype: DType, shape: Lengths, elements: Elements<'a> },
    Tensor(Cow<'a, Tensor>),
}

impl<'a> TensorView<'a> {
    /// A view of `elements`, which are in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<Self> {
        let count = element_count(T::DTYPE, shape)?;
        ensure!(
            count == elements.len(),
            "shape {shape:?} has {count} elements, but {} were given",
            elements.len()
        );
        Ok(Self(Source::Borrowed { dtype: T::DTYPE, shape: shape.into(), elements: T::borrow(elements) }))
    }

    /// A view of elements of any fixed size, laid out as [`Tensor::as_bytes`] says. They are copied only if they are
    /// misaligned, Booleans or narrower than a byte, which need checking.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        ensure!(dtype != DType::String, Input, "strings cannot be given as raw bytes");
        let (needed, given) = (element_count(dtype, shape)? * dtype.size(), bytes.len());
        ensure!(needed == given, Input, "{dtype}{shape:?} needs {needed} bytes, but there are {given}");
        let tensor = if dtype.is_packed() {
            Tensor::from_raw_data(dtype, shape, super::packing::pack(dtype, bytes)?)?
        } else if dtype == DType::Bool || given == 0 || !bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            Tensor::from_raw_data(dtype, shape, crate::limits::collected(bytes.iter().copied())?)?
        } else {
            return Ok(Self(Source::Borrowed {
                dtype,
                shape: shape.into(),
                elements: Elements::Bytes(bytes),
            }));
        };
        Ok(Self(Source::Tensor(Cow::Owned(tensor))))
    }

    /// A tensor that owns the same elements.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Self::lend(std::slice::from_ref(self), |tensors| tensors[0].copied())
    }

    /// Calls `body` with the views as tensors, which share the borrowed memory.
    ///
    /// Every tensor that [`is_lent`](Tensor::is_lent) must be dropped by the time `body` returns. If one is not,
    /// the process is aborted, since the alternative is a dangling reference.
    #[doc(hidden)]
    pub fn lend<R>(views: &[Self], body: impl FnOnce(Vec<Tensor>) -> R) -> R {
        let slices: Vec<&[u8]> = views.iter().filter_map(Self::borrowed_bytes).collect();
        Loans::scope(&slices, |storages| {
            let mut lent = 0;
            let tensor = |view: &Self| match &view.0 {
                Source::Tensor(tensor) => tensor.clone().into_owned(),
                Source::Borrowed { dtype, shape, elements: Elements::Strings(strings) } => {
                    Tensor::with_storage(
                        *dtype,
                        shape,
                        Storage::Strings(strings.to_vec(), Default::default()),
                    )
                }
                Source::Borrowed { dtype, shape, elements: Elements::Bytes(_) } => {
                    lent += 1;
                    Tensor {
                        dtype: *dtype,
                        shape: shape.clone(),
                        offset: 0,
                        storage: storages[lent - 1].clone(),
                    }
                }
            };
            body(views.iter().map(tensor).collect())
        })
    }

    fn borrowed_bytes(&self) -> Option<&'a [u8]> {
        match self.0 {
            Source::Borrowed { elements: Elements::Bytes(bytes), .. } => Some(bytes),
            _ => None,
        }
    }
}

/// Views are equal as [tensors](Tensor#impl-PartialEq-for-Tensor) are.
impl PartialEq for TensorView<'_> {
    fn eq(&self, other: &Self) -> bool {
        Self::lend(&[self.clone(), other.clone()], |tensors| tensors[0] == tensors[1])
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Source::Tensor(Cow::Borrowed(tensor)))
    }
}

/// Borrows an array in standard layout, and gathers any other.
impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for TensorView<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        Self(match array.to_slice() {
            Some(slice) => {
                Source::Borrowed { dtype: T::DTYPE, shape: array.shape().into(), elements: T::borrow(slice) }
            }
            None => Source::Tensor(Cow::Owned(array.as_standard_layout().into_owned().into())),
        })
    }
}

impl<T: Element, D: Dimension> From<Array<T, D>> for Tensor {
    fn from(array: Array<T, D>) -> Self {
        let array = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
        let shape = Lengths::from_slice(array.shape());
        let (elements, offset) = array.into_raw_vec_and_offset();
        Self { offset: offset.unwrap_or(0), ..Self::with_storage(T::DTYPE, &shape, T::store(elements)) }
    }
}
