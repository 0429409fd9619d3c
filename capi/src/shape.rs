//! Element types, dimensions and shapes.

use std::ffi::{CString, c_char};

use sardonyx::ir::{ensure, error};
use sardonyx::{DType, Dimension, Fact, Result};

use crate::boundary::{Argument, Buffer, Output, c_string, item};

/// A length, a bound or a rank that is not known.
const DYNAMIC: usize = usize::MAX;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct RawType(i32);

impl Argument for DType {
    type Raw = RawType;

    unsafe fn from_raw(RawType(code): RawType, _: usize) -> Result<Self> {
        Self::from_onnx(code.into()).map_err(|_| error!(Options, "{code} is not an element type"))
    }
}

impl Output for DType {
    type Raw = RawType;

    fn into_raw(self) -> Result<RawType> {
        Ok(RawType(self.to_onnx()))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawDimension {
    name: *const c_char,
    min: usize,
    max: usize,
    preferred: *const usize,
    preferred_count: usize,
}

impl Argument for Dimension {
    type Raw = RawDimension;

    unsafe fn from_raw(raw: RawDimension, _: usize) -> Result<Self> {
        let RawDimension { name, min, max, preferred, preferred_count } = raw;
        ensure!(min <= max && min != DYNAMIC, Options, "no dimension ranges from {min} to {max}");
        crate::boundary::require("preferred", Vec::<usize>::is_missing(preferred, preferred_count))?;
        // SAFETY: the caller vouches for the fields.
        let (name, preferred) = unsafe {
            (Option::<&str>::from_raw(name, 1)?, Vec::<usize>::from_raw(preferred, preferred_count)?)
        };
        Ok(name.into_iter().fold(Self::from(min..=max).preferring(preferred), Self::named))
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Shape {
    dtype: DType,
    /// Absent if even the rank is unknown.
    ranked: Option<sardonyx::Shape>,
    /// What the dimensions that C is given point to.
    names: Vec<Option<CString>>,
}

impl Shape {
    pub(crate) fn new(shape: sardonyx::Shape) -> Result<Self> {
        let names = shape.dimensions().iter().map(|dimension| dimension.name().map(c_string).transpose());
        Ok(Self { dtype: shape.dtype(), names: names.collect::<Result<_>>()?, ranked: Some(shape) })
    }

    /// The shape of a tensor, with its dimensions if they are known.
    pub(crate) fn of(fact: &Fact, ranked: Option<sardonyx::Shape>) -> Result<Self> {
        let dtype =
            fact.dtype().ok_or_else(|| error!(Options, "{fact} is not a tensor, so it has no shape"))?;
        ranked.map_or(Ok(Self { dtype, ranked: None, names: Vec::new() }), Self::new)
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn ranked(&self) -> Result<&sardonyx::Shape> {
        self.ranked.as_ref().ok_or_else(|| error!(Options, "the shape's rank is not known"))
    }
}

api!(
    /// A shape in row-major order without gaps. A length may be SARDONYX_DYNAMIC.
    #[gives(shape)]
    fn sardonyx_shape_create(dtype: DType, #[count(rank)] lengths: Vec<usize>) -> Result<Shape> {
        let dimension = |length: usize| if length == DYNAMIC { Dimension::any() } else { length.into() };
        Shape::new(sardonyx::Shape::new(dtype, lengths.into_iter().map(dimension)))
    }

    /// A fixed shape in which a step along each axis is so many elements.
    #[gives(shape)]
    fn sardonyx_shape_create_strided(
        dtype: DType,
        #[count(rank)] lengths: Vec<usize>,
        #[count(stride_count)] strides: Vec<usize>,
    ) -> Result<Shape> {
        ensure!(!lengths.contains(&DYNAMIC), Options, "a shape with strides has no dynamic length");
        Shape::new(sardonyx::Shape::strided(dtype, &lengths, &strides)?)
    }

    /// A shape whose dimensions may have names and ranges.
    #[gives(shape)]
    fn sardonyx_shape_create_dynamic(
        dtype: DType,
        #[count(rank)] dimensions: Vec<Dimension>,
    ) -> Result<Shape> {
        Shape::new(sardonyx::Shape::new(dtype, dimensions))
    }

    /// The same dimensions and strides, with this element type.
    #[gives(result)]
    fn sardonyx_shape_with_dtype(shape: &Shape, dtype: DType) -> Result<Shape> {
        match &shape.ranked {
            None => Ok(Shape { dtype, ..shape.clone() }),
            Some(shape) if shape.is_standard() => {
                Shape::new(sardonyx::Shape::new(dtype, shape.dimensions().to_vec()))
            }
            Some(shape) => Shape::new(sardonyx::Shape::strided(dtype, &shape.lengths()?, &shape.strides()?)?),
        }
    }

    /// The element type.
    #[gives(dtype)]
    fn sardonyx_shape_dtype(shape: &Shape) -> Result<DType> {
        Ok(shape.dtype)
    }

    /// Lists the lengths, with SARDONYX_DYNAMIC for one that is not fixed. The rank itself may be SARDONYX_DYNAMIC.
    #[gives(rank)]
    fn sardonyx_shape_lengths(shape: &Shape, #[count(capacity)] lengths: Buffer<usize>) -> Result<usize> {
        let Some(shape) = &shape.ranked else { return Ok(DYNAMIC) };
        Ok(lengths.fill(shape.dimensions().iter().map(|axis| axis.fixed().unwrap_or(DYNAMIC)).collect()))
    }

    /// Lists the strides of a fixed shape, in elements.
    #[gives(rank)]
    fn sardonyx_shape_strides(shape: &Shape, #[count(capacity)] strides: Buffer<usize>) -> Result<usize> {
        Ok(strides.fill(shape.ranked()?.strides()?))
    }

    /// One dimension. Its pointers are valid while the shape lives.
    #[gives(dimension)]
    fn sardonyx_shape_dimension(shape: &Shape, axis: usize) -> Result<RawDimension> {
        let dimension = item(shape.ranked()?.dimensions(), axis)?;
        let ((min, max), preferred) = (dimension.range().into_inner(), dimension.preferred());
        let name = shape.names[axis].as_ref().map_or(std::ptr::null(), |name| name.as_ptr());
        let start = preferred.first().map_or(std::ptr::null(), |_| preferred.as_ptr());
        Ok(RawDimension { name, min, max, preferred: start, preferred_count: preferred.len() })
    }

    /// The number of elements of a fixed shape.
    #[gives(count)]
    fn sardonyx_shape_element_count(shape: &Shape) -> Result<usize> {
        shape.ranked()?.element_count()
    }

    /// The bytes from the first element of a fixed shape to the end of its last. Narrow types take a byte each.
    #[gives(count)]
    fn sardonyx_shape_byte_count(shape: &Shape) -> Result<usize> {
        shape.ranked()?.byte_count()
    }

    /// Whether the types, dimensions and strides are the same.
    #[gives(equal)]
    fn sardonyx_shape_equal(shape: &Shape, other: &Shape) -> Result<bool> {
        Ok(shape == other)
    }

    /// As in "f32[batch in 1..=8, 3]".
    #[gives(text)]
    fn sardonyx_shape_to_string(shape: &Shape) -> Result<String> {
        Ok(shape.ranked.as_ref().map_or_else(|| shape.dtype.to_string(), ToString::to_string))
    }
);
