//! What an operator's rules see and return.

use std::borrow::Cow;
use std::cell::Cell;

use smallvec::{SmallVec, smallvec};

use crate::{DType, Dim, Error, Fact, Graph, Result, Shape, Tensor, Type, ensure, error};

/// Why a shape rule gave no shapes.
#[derive(Debug)]
pub enum Stop {
    /// Something that it needs is not known before the model runs.
    Unknown,
    /// The operator cannot be applied to these operands.
    Invalid(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

/// The result of a step of a shape rule. `?` passes on both errors and lack of knowledge.
pub type Inferred<T = Shapes> = Result<T, Stop>;

/// The types of an operator's outputs. It may list optional ones that the node does not have.
pub type Types = SmallVec<[Type; 1]>;

/// The shapes of an operator's outputs, with `None` for an unknown rank. Make it with `into` or `collect`.
#[derive(Debug, Default)]
pub struct Shapes(pub SmallVec<[Option<Shape>; 1]>);

impl From<Shape> for Shapes {
    fn from(shape: Shape) -> Self {
        Self(smallvec![Some(shape)])
    }
}

impl From<&[Dim]> for Shapes {
    fn from(dims: &[Dim]) -> Self {
        Shape::from(dims).into()
    }
}

impl<S: Into<Option<Shape>>> FromIterator<S> for Shapes {
    fn from_iter<I: IntoIterator<Item = S>>(shapes: I) -> Self {
        Self(shapes.into_iter().map(Into::into).collect())
    }
}

/// The facts of a node's operands.
///
/// When a model runs, every operand is a constant. The operands whose elements a rule looks at are recorded, so that
/// the runtime knows when the shapes that it cached are still right: read elements only through these methods.
pub struct Operands<'a> {
    facts: &'a [Option<&'a Fact>],
    outputs: usize,
    regions: &'a [Graph],
    captures: &'a [Option<&'a Fact>],
    /// Bit `k` is for operand `k`; the last one also for all later operands.
    read: Cell<u64>,
}

impl<'a> Operands<'a> {
    /// The operands of a node that has `outputs` results.
    pub fn new(facts: &'a [Option<&'a Fact>], outputs: usize) -> Self {
        Self { facts, outputs, regions: &[], captures: &[], read: Cell::new(0) }
    }

    pub(crate) fn with_regions(self, regions: &'a [Graph], captures: &'a [Option<&'a Fact>]) -> Self {
        Self { regions, captures, ..self }
    }

    /// The number of operands, up to the last that is given.
    pub fn count(&self) -> usize {
        self.facts.len()
    }

    /// The number of results that the node has.
    pub fn output_count(&self) -> usize {
        self.outputs
    }

    /// The node's regions.
    pub fn regions(&self) -> &'a [Graph] {
        self.regions
    }

    /// The facts of the values that the regions capture.
    pub fn captures(&self) -> impl Iterator<Item = &'a Fact> + use<'a> {
        self.captures.iter().copied().flatten()
    }

    /// Whether an optional operand is given.
    pub fn has(&self, index: usize) -> bool {
        matches!(self.facts.get(index), Some(Some(_)))
    }

    /// An operand's fact, for its type and shape.
    pub fn fact(&self, index: usize) -> Result<&'a Fact> {
        self.facts.get(index).copied().flatten().ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// The element type of a tensor operand.
    pub fn dtype(&self, index: usize) -> Result<DType> {
        self.fact(index)?.ty.dtype()
    }

    /// The one element type of these operands, leaving out those that are not given.
    pub fn common_dtype(&self, indices: impl IntoIterator<Item = usize>) -> Result<DType> {
        let mut given = indices.into_iter().filter(|&index| self.has(index));
        let dtype = self.dtype(given.next().unwrap_or(0))?;
        for index in given {
            ensure!(
                self.dtype(index)? == dtype,
                "input {index} is {}, but must be of type {dtype}",
                self.fact(index)?
            );
        }
        Ok(dtype)
    }

    /// [`common_dtype`](Self::common_dtype), which must be a floating-point type.
    pub fn float_dtype(&self, indices: impl IntoIterator<Item = usize>) -> Result<DType> {
        let dtype = self.common_dtype(indices)?;
        ensure!(dtype.is_float(), "expected floating-point elements, but got {dtype}");
        Ok(dtype)
    }

    /// Checks that an operand, if it is given, can have this shape.
    pub fn expect_shape(&self, what: &str, index: usize, expected: &[Dim]) -> Result<()> {
        let Some(dims) = self.fact(index).ok().and_then(Fact::dims) else { return Ok(()) };
        let fits = dims.len() == expected.len() && dims.iter().zip(expected).all(|(a, b)| !a.differs_from(b));
        ensure!(fits, "{what} must have shape {expected:?}, not {dims:?}");
        Ok(())
    }

    /// An operand's dimensions.
    pub fn shape(&self, index: usize) -> Inferred<&'a [Dim]> {
        self.fact(index)?.dims().ok_or(Stop::Unknown)
    }

    /// The dimensions of an operand that must have rank `N`; unknowns if its rank is not known.
    pub fn dims<const N: usize>(&self, index: usize) -> Result<[Dim; N]> {
        let fact = self.fact(index)?;
        let Some(dims) = fact.dims() else { return Ok([const { Dim::UNKNOWN }; N]) };
        <&[Dim; N]>::try_from(dims)
            .cloned()
            .map_err(|_| error!("input {index} is {fact}, but must have rank {N}"))
    }

    fn reading(&self, index: usize) -> Result<&'a Fact> {
        self.read.set(self.read.get() | 1 << index.min(63));
        self.fact(index)
    }

    /// Whether a rule has looked at an operand's elements.
    pub fn was_read(&self, index: usize) -> bool {
        self.read.get() & 1 << index.min(63) != 0
    }

    /// An operand's value.
    pub fn constant(&self, index: usize) -> Inferred<&'a Tensor> {
        self.reading(index)?.constant().ok_or(Stop::Unknown)
    }

    /// The elements of an integer or Boolean operand: symbolic ones, or unknowns if only their number is known.
    pub fn contents(&self, index: usize) -> Inferred<Cow<'a, [Dim]>> {
        let fact = self.reading(index)?;
        if let Some(tensor) = fact.constant() {
            return Ok(crate::limits::collected(tensor.to_i64s()?.into_iter().map(Dim::from))?.into());
        }
        let count = fact.element_count().as_usize().filter(|&count| count <= crate::CONTENTS_LIMIT);
        fact.contents().or_else(|| Some(vec![Dim::UNKNOWN; count?].into())).ok_or(Stop::Unknown)
    }

    /// The only element of an integer operand, which may be symbolic or unknown.
    pub fn scalar(&self, index: usize) -> Result<Dim> {
        match self.contents(index) {
            Ok(contents) if contents.len() == 1 => Ok(contents[0].clone()),
            Ok(_) => Err(error!("input {index} is {}, but must be a single value", self.fact(index)?)),
            Err(Stop::Unknown) => Ok(Dim::UNKNOWN),
            Err(Stop::Invalid(error)) => Err(error),
        }
    }

    /// The elements of an integer operand, which must all be fixed.
    pub fn ints(&self, index: usize) -> Inferred<Vec<i64>> {
        self.contents(index)?.iter().map(|dim| dim.as_i64().ok_or(Stop::Unknown)).collect()
    }
}
