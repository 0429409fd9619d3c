//! What the compiler knows about a value.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{DType, Dim, Lengths, Result, Tensor, Value, bail};

/// A symbolic shape.
pub type Shape = SmallVec<[Dim; 4]>;

/// The most elements whose symbolic contents are tracked: enough for any shape or list of pads.
#[doc(hidden)]
pub const CONTENTS_LIMIT: usize = 64;

/// The type of a value, apart from its shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A tensor of this element type.
    Tensor(DType),
    /// A sequence of values of this type.
    Sequence(Box<Type>),
    /// A value of this type, or nothing.
    Optional(Box<Type>),
    /// A map from keys of the first type to scalars of the second.
    Map(DType, DType),
}

impl Type {
    /// The element type, if this is a tensor.
    pub fn dtype(&self) -> Result<DType> {
        let Self::Tensor(dtype) = self else { bail!("expected a tensor, but got {self}") };
        Ok(*dtype)
    }

    /// The type of what an optional holds, or this type if it is not an optional.
    pub fn unwrapped(&self) -> &Self {
        if let Self::Optional(inner) = self { inner } else { self }
    }

    /// Whether a value is of this type.
    pub fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Optional(inner), _) => matches!(value, Value::None) || inner.admits(value),
            (Self::Tensor(dtype), Value::Tensor(tensor)) => tensor.dtype() == *dtype,
            (Self::Sequence(inner), Value::Sequence(items)) => items.iter().all(|item| inner.admits(item)),
            (Self::Map(key, item), Value::Map(map)) => {
                (map.keys().dtype(), map.values().dtype()) == (*key, *item)
            }
            _ => false,
        }
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self::Tensor(dtype)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(dtype) => write!(f, "{dtype}"),
            Self::Sequence(inner) => write!(f, "sequence<{inner}>"),
            Self::Optional(inner) => write!(f, "optional<{inner}>"),
            Self::Map(key, item) => write!(f, "map<{key}, {item}>"),
        }
    }
}

/// What holds for a value in every run that succeeds.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// The type.
    pub ty: Type,
    /// The shape, unless even the rank is unknown. For a container, the shape of every tensor within.
    pub shape: Option<Shape>,
    pub(crate) contents: Contents,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contents {
    Unknown,
    /// The elements of a small integer or Boolean tensor, some of which may be unknown.
    Symbolic(Arc<[Dim]>),
    Constant(Tensor),
}

impl Fact {
    /// A value of unknown shape.
    pub fn of_type(ty: impl Into<Type>) -> Self {
        Self { ty: ty.into(), shape: None, contents: Contents::Unknown }
    }

    /// A value of the given shape.
    pub fn new<D: Into<Dim>>(ty: impl Into<Type>, shape: impl IntoIterator<Item = D>) -> Self {
        Self { shape: Some(shape.into_iter().map(Into::into).collect()), ..Self::of_type(ty) }
    }

    /// The same type and shape, with nothing known of the elements.
    #[doc(hidden)]
    pub fn without_contents(&self) -> Self {
        Self { ty: self.ty.clone(), shape: self.shape.clone(), contents: Contents::Unknown }
    }

    /// The element type, if the value is a tensor.
    pub fn dtype(&self) -> Option<DType> {
        if let Type::Tensor(dtype) = self.ty { Some(dtype) } else { None }
    }

    /// The dimensions, if the rank is known.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    /// The number of axes, if it is known.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The shape, if every dimension is fixed.
    pub fn fixed_shape(&self) -> Option<Lengths> {
        self.dims()?.iter().map(Dim::as_usize).collect()
    }

    /// The number of elements.
    pub fn element_count(&self) -> Dim {
        self.dims().map_or(Dim::UNKNOWN, |dims| dims.iter().product())
    }

    /// Whether the two values certainly have one shape.
    #[doc(hidden)]
    pub fn same_shape_as(&self, other: &Self) -> bool {
        self.shape == other.shape && self.dims().is_some_and(|dims| !dims.iter().any(Dim::is_unknown))
    }

    /// The value itself, if it is a constant.
    pub fn constant(&self) -> Option<&Tensor> {
        if let Contents::Constant(tensor) = &self.contents { Some(tensor) } else { None }
    }

    /// The elements of a small integer or Boolean tensor, if anything is known about them.
    pub fn contents(&self) -> Option<Cow<'_, [Dim]>> {
        match &self.contents {
            Contents::Symbolic(dims) => Some(Cow::Borrowed(dims)),
            Contents::Constant(tensor)
                if tensor.len() <= CONTENTS_LIMIT && tracks_contents(tensor.dtype()) =>
            {
                Some(tensor.to_i64s().ok()?.into_iter().map(Dim::from).collect())
            }
            _ => None,
        }
    }

    /// The shape that covers both values: dimensions on which they may differ become unknown.
    pub(crate) fn common_shape(&self, other: &Self) -> Option<Shape> {
        let (ours, theirs) = (self.dims()?, other.dims()?);
        let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::UNKNOWN };
        (ours.len() == theirs.len()).then(|| ours.iter().zip(theirs).map(common).collect())
    }

    /// Gives each unknown dimension of a tensor a symbol. The tensors in a container need not be alike, so theirs stay.
    pub(crate) fn name_unknowns(&mut self) {
        if let (Type::Tensor(_), Some(shape)) = (&self.ty, &mut self.shape) {
            shape.iter_mut().filter(|dim| dim.is_unknown()).for_each(|dim| *dim = Dim::fresh());
        }
    }
}

/// Whether tensors of this type carry symbolic contents.
pub(crate) fn tracks_contents(dtype: DType) -> bool {
    matches!(dtype, DType::I64 | DType::I32 | DType::Bool)
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        let shape = Some(tensor.shape().iter().map(|&length| length.into()).collect());
        Self { ty: tensor.dtype().into(), shape, contents: Contents::Constant(tensor) }
    }
}

/// The type and shape, as in `f32[batch, 3]`.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty)?;
        self.dims().map_or(Ok(()), |dims| write!(f, "{dims:?}"))
    }
}
