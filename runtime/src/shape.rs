//! The type, dimensions and layout of a tensor, as callers state and query them.

use std::fmt;
use std::ops::RangeInclusive;

use ndarray::{ArrayView, IxDyn, ShapeBuilder};
use sardonyx_ir::{ensure, error};

use crate::{DType, Element, Result, Tensor, TensorView};

/// The length of an axis: a number, or a range that is checked when a model runs.
///
/// Make one from `3`, `1..=8` or `"batch"`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[must_use]
pub struct Dimension {
    name: Option<String>,
    min: usize,
    max: usize,
    preferred: Vec<usize>,
}

impl Dimension {
    /// Any length.
    pub fn any() -> Self {
        (0..=usize::MAX).into()
    }

    /// Gives it a name. Dimensions of one name have one range, and are expected to be equal.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Sets the lengths for which a session prepares ahead of its first run.
    pub fn preferring(self, lengths: impl Into<Vec<usize>>) -> Self {
        Self { preferred: lengths.into(), ..self }
    }

    /// The name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The length, if only one is allowed.
    pub fn fixed(&self) -> Option<usize> {
        (self.min == self.max).then_some(self.min)
    }

    /// The lengths that are allowed.
    pub fn range(&self) -> RangeInclusive<usize> {
        self.min..=self.max
    }

    /// The lengths for which a session prepares.
    pub fn preferred(&self) -> &[usize] {
        &self.preferred
    }

    /// Whether it says more than a symbol does.
    pub(crate) fn is_constrained(&self) -> bool {
        self.range() != Self::any().range() || !self.preferred.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.min <= self.max, Options, "dimension {self} has its minimum above its maximum");
        let outside = self.preferred.iter().find(|length| !self.range().contains(length));
        outside
            .map_or(Ok(()), |length| Err(error!(Options, "the preferred length {length} is outside {self}")))
    }
}

impl From<usize> for Dimension {
    fn from(length: usize) -> Self {
        (length..=length).into()
    }
}

impl From<RangeInclusive<usize>> for Dimension {
    fn from(range: RangeInclusive<usize>) -> Self {
        Self { name: None, min: *range.start(), max: *range.end(), preferred: Vec::new() }
    }
}

impl From<&str> for Dimension {
    fn from(name: &str) -> Self {
        Self::any().named(name)
    }
}

/// As in `3`, `batch`, `batch in 1..=8` or `?`.
impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.fixed(), self.name(), self.range()) {
            (Some(length), ..) => write!(f, "{length}"),
            (_, name, range) if range == Self::any().range() => f.write_str(name.unwrap_or("?")),
            (_, Some(name), range) => write!(f, "{name} in {range:?}"),
            (_, None, range) => write!(f, "{range:?}"),
        }
    }
}

/// An element type with dimensions and, where they are all fixed, strides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    dtype: DType,
    dimensions: Vec<Dimension>,
    /// In elements; absent when they are the standard ones.
    strides: Option<Vec<usize>>,
}

impl Shape {
    /// A shape in standard layout: row-major, without gaps.
    pub fn new(dtype: DType, dimensions: impl IntoIterator<Item = impl Into<Dimension>>) -> Self {
        Self { dtype, dimensions: dimensions.into_iter().map(Into::into).collect(), strides: None }
    }

    /// The shape of one element, of rank 0.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, [0; 0])
    }

    /// A fixed shape in which a step along each axis is so many elements.
    pub fn strided(dtype: DType, lengths: &[usize], strides: &[usize]) -> Result<Self> {
        ensure!(
            lengths.len() == strides.len(),
            Options,
            "lengths {lengths:?} do not pair with strides {strides:?}"
        );
        let standard = Self::new(dtype, lengths.iter().copied());
        let strides = (standard.strides()? != strides).then(|| strides.to_vec());
        Ok(Self { strides, ..standard })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// Whether some dimension is not fixed. Such a shape has no lengths, strides or size.
    pub fn is_dynamic(&self) -> bool {
        self.dimensions.iter().any(|dimension| dimension.fixed().is_none())
    }

    /// Whether the layout is row-major, without gaps.
    pub fn is_standard(&self) -> bool {
        self.strides.is_none()
    }

    /// The length of each axis.
    pub fn lengths(&self) -> Result<Vec<usize>> {
        let lengths = self.dimensions.iter().map(Dimension::fixed).collect::<Option<_>>();
        lengths.ok_or_else(|| error!(Options, "{self} is dynamic, so it has no lengths"))
    }

    /// How many elements a step along each axis is.
    pub fn strides(&self) -> Result<Vec<usize>> {
        let lengths = self.lengths()?;
        let standard = || (1..=lengths.len()).map(|axis| self.product(&lengths[axis..])).collect();
        self.strides.clone().map_or_else(standard, Ok)
    }

    /// The number of elements.
    pub fn element_count(&self) -> Result<usize> {
        self.product(&self.lengths()?)
    }

    /// The size of the memory from the first element to the end of the last. Narrow types take a byte each.
    pub fn byte_count(&self) -> Result<usize> {
        ensure!(self.dtype != DType::String, Options, "strings have no fixed size");
        let Some(last) =
            self.lengths()?.iter().map(|length| length.checked_sub(1)).collect::<Option<Vec<_>>>()
        else {
            return Ok(0);
        };
        self.product(&[self.offset(&last)?.saturating_add(1), self.dtype.size()])
    }

    /// The position in memory, in elements, of an index.
    pub fn offset(&self, index: &[usize]) -> Result<usize> {
        let lengths = self.lengths()?;
        let is_inside =
            index.len() == lengths.len() && index.iter().zip(&lengths).all(|(at, length)| at < length);
        ensure!(is_inside, Options, "index {index:?} is outside {self}");
        let step = |sum: usize, (at, stride): (&usize, usize)| sum.checked_add(at.checked_mul(stride)?);
        index.iter().zip(self.strides()?).try_fold(0, step).ok_or_else(|| self.too_large())
    }

    /// The caller's elements as a tensor of this shape. They are borrowed in standard layout, and otherwise gathered.
    pub fn view<'a, T: Element>(&self, elements: &'a [T]) -> Result<TensorView<'a>> {
        ensure!(T::DTYPE == self.dtype, Input, "the elements are {}, but the shape is {self}", T::DTYPE);
        let too_few = |_| error!(Input, "{} elements are too few for {self}", elements.len());
        let layout = IxDyn(&self.lengths()?).strides(IxDyn(&self.strides()?));
        Ok(ArrayView::from_shape(layout, elements).map_err(too_few)?.into())
    }

    /// A tensor of zeros with this type and these lengths.
    pub fn zeros(&self) -> Result<Tensor> {
        Tensor::zeros(self.dtype, &self.lengths()?)
    }

    /// A tensor with this type and these lengths, whose elements [follow from a seed](Tensor::generate).
    pub fn generate(&self, seed: u64) -> Result<Tensor> {
        Tensor::generate(self.dtype, &self.lengths()?, seed)
    }

    fn product(&self, factors: &[usize]) -> Result<usize> {
        factors
            .iter()
            .try_fold(1usize, |product, &factor| product.checked_mul(factor))
            .ok_or_else(|| self.too_large())
    }

    fn too_large(&self) -> crate::Error {
        error!(OutOfMemory, "{self} is too large: its size overflows")
    }
}

impl From<&Tensor> for Shape {
    fn from(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape().iter().copied())
    }
}

/// As in `f32[batch in 1..=8, 3]`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dimensions: Vec<_> = self.dimensions.iter().map(Dimension::to_string).collect();
        write!(f, "{}[{}]", self.dtype, dimensions.join(", "))?;
        self.strides.as_ref().map_or(Ok(()), |strides| write!(f, " with strides {strides:?}"))
    }
}
