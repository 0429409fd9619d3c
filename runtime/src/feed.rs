//! What a caller can pass as an input.

use ndarray::{Array, ArrayView, Dimension};

use crate::{Element, Tensor, TensorView, Value};

/// The value of one input: an `ndarray` array or view, a [`Tensor`], a [`TensorView`] or a [`Value`].
///
/// A borrowed array in standard layout is not copied.
#[derive(Clone, Debug)]
pub struct Feed<'a>(pub(crate) Content<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Content<'a> {
    Borrowed(TensorView<'a>),
    Owned(Value),
}

impl<'a> From<TensorView<'a>> for Feed<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self(Content::Borrowed(view))
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Feed<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        TensorView::from(array).into()
    }
}

impl<'a, T: Element, D: Dimension> From<&'a Array<T, D>> for Feed<'a> {
    fn from(array: &'a Array<T, D>) -> Self {
        array.view().into()
    }
}

impl<T: Element, D: Dimension> From<Array<T, D>> for Feed<'_> {
    fn from(array: Array<T, D>) -> Self {
        Tensor::from(array).into()
    }
}

impl From<Value> for Feed<'_> {
    fn from(value: Value) -> Self {
        Self(Content::Owned(value))
    }
}

impl From<&Value> for Feed<'_> {
    fn from(value: &Value) -> Self {
        value.clone().into()
    }
}

impl From<Tensor> for Feed<'_> {
    fn from(tensor: Tensor) -> Self {
        Value::from(tensor).into()
    }
}

impl From<&Tensor> for Feed<'_> {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}
