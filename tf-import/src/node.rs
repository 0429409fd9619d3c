//! A node while it is converted: its attributes, its operands, and the graph that receives its operators.

use std::cell::{RefCell, RefMut};

use sardonyx_ir::ops::{Concat, Reshape, ShapeOf, Transpose, Unsqueeze};
use sardonyx_ir::{DType, Dim, Fact, Graph, Op, Result, Shape, Tensor, ValueId, bail, error};

use crate::schema::{AttrValue, NodeDef, TensorProto, TensorShapeProto};
use crate::tensor;

/// The most results of a node. A file states the number, and need not back it with anything.
const RESULT_LIMIT: i64 = 1 << 16;

/// A type that an attribute can have.
pub(crate) trait Attribute<'a>: Sized {
    const KIND: &'static str;
    fn of(value: &'a AttrValue) -> Option<Result<Self>>;
}

macro_rules! attributes {
    ($($ty:ty, $kind:literal, |$value:ident| $read:expr;)*) => {$(
        impl<'a> Attribute<'a> for $ty {
            const KIND: &'static str = $kind;
            fn of($value: &'a AttrValue) -> Option<Result<Self>> {
                $read
            }
        }
    )*};
}

attributes! {
    i64, "an integer", |value| value.i.map(Ok);
    f32, "a float", |value| value.f.map(Ok);
    bool, "a Boolean", |value| value.b.map(Ok);
    DType, "a type", |value| value.r#type.map(tensor::dtype);
    &'a str, "text", |value| str::from_utf8(value.s.as_ref()?).ok().map(Ok);
    &'a [i64], "a list of integers", |value| Some(Ok(&value.list.as_ref()?.i));
    &'a TensorShapeProto, "a shape", |value| value.shape.as_ref().map(Ok);
    &'a TensorProto, "a tensor", |value| value.tensor.as_deref().map(Ok);
}

/// The graph is in a cell so that calls nest as the formulas that they build do.
pub(crate) struct Node<'a> {
    graph: RefCell<&'a mut Graph>,
    def: &'a NodeDef,
    pub(crate) inputs: Vec<ValueId>,
}

impl<'a> Node<'a> {
    pub(crate) fn new(graph: &'a mut Graph, def: &'a NodeDef, inputs: Vec<ValueId>) -> Self {
        Self { graph: RefCell::new(graph), def, inputs }
    }

    pub(crate) fn graph(&self) -> RefMut<'_, &'a mut Graph> {
        self.graph.borrow_mut()
    }

    pub(crate) fn optional<T: Attribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let read =
            |value| T::of(value).unwrap_or_else(|| bail!(Model, "attribute `{name}` must be {}", T::KIND));
        self.def.attr.get(name).map(read).transpose()
    }

    pub(crate) fn required<T: Attribute<'a>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| error!(Model, "attribute `{name}` is missing"))
    }

    /// An attribute, which files may leave out when it has its default.
    pub(crate) fn attribute<T: Attribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// An attribute that gives the number of results.
    pub(crate) fn result_count(&self, name: &str) -> Result<usize> {
        match self.required::<i64>(name)? {
            count @ 1..=RESULT_LIMIT => Ok(count as usize),
            count => bail!(Model, "attribute `{name}` is {count}, but must be from 1 to {RESULT_LIMIT}"),
        }
    }

    pub(crate) fn input(&self, index: usize) -> Result<ValueId> {
        self.inputs.get(index).copied().ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// All the operands, of which there must be `N`.
    pub(crate) fn operands<const N: usize>(&self) -> Result<[ValueId; N]> {
        let count = self.inputs.len();
        self.inputs[..]
            .try_into()
            .map_err(|_| error!(Model, "{count} inputs are given, but the operator takes {N}"))
    }

    pub(crate) fn fact(&self, value: ValueId) -> Fact {
        self.graph().fact(value).clone()
    }

    pub(crate) fn dtype(&self, value: ValueId) -> Result<DType> {
        self.graph().dtype(value)
    }

    pub(crate) fn dims(&self, value: ValueId) -> Result<Shape> {
        self.graph().dims(value).map(Shape::from).map_err(|error| error.note("give the shapes of the inputs"))
    }

    pub(crate) fn rank(&self, value: ValueId) -> Result<usize> {
        Ok(self.dims(value)?.len())
    }

    /// The elements of a small tensor of integers, if they are known before the model runs.
    pub(crate) fn known(&self, value: ValueId) -> Option<Vec<i64>> {
        self.fact(value).contents()?.iter().map(Dim::as_i64).collect()
    }

    /// The elements of an operand that ONNX has as an attribute.
    pub(crate) fn fixed(&self, what: &str, value: ValueId) -> Result<Vec<i64>> {
        let unknown = || {
            error!(Unsupported, "the {what} must be a few integers that are known when the model is loaded")
        };
        self.known(value).ok_or_else(unknown)
    }

    pub(crate) fn axis(&self, value: ValueId) -> Result<i64> {
        match self.fixed("axis", value)?[..] {
            [axis] => Ok(axis),
            ref axes => bail!(Model, "the axis is {axes:?}, but must be one number"),
        }
    }

    pub(crate) fn apply(&self, op: impl Into<Op>, operands: &[ValueId]) -> Result<ValueId> {
        Ok(self.apply_for(op.into(), operands, 1)?[0])
    }

    /// Adds an operator with `count` results.
    pub(crate) fn apply_for(&self, op: Op, operands: &[ValueId], count: usize) -> Result<Vec<ValueId>> {
        let mut graph = self.graph();
        let id = graph.add(op, operands.iter().copied(), count)?;
        Ok(graph.node(id).outputs.to_vec())
    }

    /// Adds the operator that takes the same operands as the node.
    pub(crate) fn same(&self, op: impl Into<Op>) -> Result<ValueId> {
        self.apply(op, &self.inputs)
    }

    pub(crate) fn constant(&self, tensor: Tensor) -> ValueId {
        self.graph().constant(tensor)
    }

    pub(crate) fn ints(&self, values: &[i64]) -> ValueId {
        self.graph().ints(values)
    }

    /// A scalar of the same type as a value.
    pub(crate) fn like(&self, value: ValueId, number: f64) -> Result<ValueId> {
        let dtype = self.dtype(value)?;
        self.graph().scalar(dtype, number)
    }

    pub(crate) fn cast(&self, value: ValueId, to: DType) -> Result<ValueId> {
        self.graph().cast(value, to)
    }

    /// Integers as the `i64` vector that ONNX takes for lengths and axes.
    pub(crate) fn list(&self, value: ValueId) -> Result<ValueId> {
        let fact = self.fact(value);
        if let Some(tensor) = fact.constant() {
            return Ok(self.ints(&tensor.to_i64s()?));
        }
        let value = self.cast(value, DType::I64)?;
        if fact.rank() == Some(1) {
            Ok(value)
        } else {
            self.apply(Reshape::default(), &[value, self.ints(&[-1])])
        }
    }

    /// The lengths of the axes from `start` up to `end`.
    pub(crate) fn lengths(&self, x: ValueId, start: usize, end: usize) -> Result<ValueId> {
        self.apply(ShapeOf { start: start as i64, end: Some(end as i64) }, &[x])
    }

    /// `x` in the shape that these lists make up together.
    pub(crate) fn reshape(&self, x: ValueId, lists: &[ValueId]) -> Result<ValueId> {
        let shape = if let &[list] = lists { list } else { self.apply(Concat { axis: 0 }, lists)? };
        // To TensorFlow a length of 0 is just that. Without any, the plain form is the better known to other engines.
        let allowzero = self.known(shape).is_none_or(|lengths| lengths.contains(&0));
        self.apply(Reshape { allowzero }, &[x, shape])
    }

    pub(crate) fn transpose(
        &self,
        x: ValueId,
        permutation: impl IntoIterator<Item = usize>,
    ) -> Result<ValueId> {
        self.apply(Transpose::new(&permutation.into_iter().collect::<Vec<_>>()), &[x])
    }

    pub(crate) fn unsqueeze(&self, x: ValueId, axes: impl IntoIterator<Item = i64>) -> Result<ValueId> {
        let axes: Vec<_> = axes.into_iter().collect();
        if axes.is_empty() { Ok(x) } else { self.apply(Unsqueeze, &[x, self.ints(&axes)]) }
    }
}
