//! Generated kernels that compute each element from those of inputs that broadcast together.

use sardonyx_ir::Error;

use super::types::{facts, has_known_types, opaque, stored, widened, with_arithmetic};
use super::walk::{self, Walk, broadcast, is_walkable};
use super::{kernel, way};
use crate::prelude::*;

/// As many as fit into a kernel's parameter.
const MOST_INPUTS: usize = 20;

/// Small blocks spread the small tensors of one request over more multiprocessors.
const THREADS: usize = 128;

/// Whether a map can take all of a node's inputs as they are.
pub(super) fn can_map(node: NodeRef<'_>) -> bool {
    has_known_types(node) && can_broadcast(node)
}

/// Whether a map can take inputs of the node's number and shapes.
pub(super) fn can_broadcast(node: NodeRef<'_>) -> bool {
    let mut spread =
        (0..node.inputs.len()).filter(|&input| node.input(input).is_some() && !is_single(node, input));
    facts(node).count() <= MOST_INPUTS + 1
        && (spread.clone().count() < 2 || spread.all(|input| is_walkable(node, input)))
}

fn is_single(node: NodeRef<'_>, input: usize) -> bool {
    node.fact(input).is_some_and(|fact| fact.element_count() == 1)
}

/// A variable of an [`Expression`].
#[derive(Clone)]
pub(super) struct Input {
    pub(super) name: String,
    pub(super) dtype: DType,
    /// Whether it is one value, so that what follows from it alone is computed once for each thread.
    is_single: bool,
}

impl Input {
    pub(super) fn new(name: &str, dtype: DType) -> Self {
        Self { name: name.to_owned(), dtype, is_single: false }
    }

    pub(super) fn single(name: &str, dtype: DType) -> Self {
        Self { is_single: true, ..Self::new(name, dtype) }
    }

    /// The inputs that a node is given, of those that have a name here.
    pub(super) fn named(node: NodeRef<'_>, names: &[impl AsRef<str>]) -> Vec<Self> {
        let input = |index: usize| {
            Some(Self {
                is_single: is_single(node, index),
                ..Self::new(names[index].as_ref(), node.dtype(index)?)
            })
        };
        (0..names.len()).filter_map(input).collect()
    }

    /// All of a node's inputs, as `x0`, `x1` and so on.
    pub(super) fn numbered(node: NodeRef<'_>) -> Vec<Self> {
        Self::named(node, &Vec::from_iter((0..node.inputs.len()).map(|index| format!("x{index}"))))
    }

    /// The same bits as an unsigned integer.
    pub(super) fn opaque(self) -> Result<Self> {
        Ok(Self { dtype: opaque(self.dtype)?, ..self })
    }
}

/// The C++ that computes one element.
///
/// It sees its inputs widened, the element's `index` and a `fault`, and converts its result to the type `Output`.
#[derive(Clone)]
pub(super) struct Expression {
    pub(super) inputs: Vec<Input>,
    pub(super) output: DType,
    pub(super) statements: String,
    pub(super) result: String,
}

impl Expression {
    pub(super) fn new(inputs: Vec<Input>, output: DType, result: impl Into<String>) -> Self {
        Self { inputs, output, statements: String::new(), result: result.into() }
    }

    pub(super) fn after(self, statements: impl Into<String>) -> Self {
        Self { statements: statements.into(), ..self }
    }

    fn types(&self) -> impl Iterator<Item = DType> {
        self.inputs.iter().map(|input| input.dtype).chain([self.output])
    }

    /// Adds the function `compute`, and chunks of `items` elements of the first `fetched` inputs.
    pub(super) fn define(&self, source: Source, fetched: usize, items: usize) -> Result<Source> {
        let (mut parameters, mut list) = (String::new(), String::new());
        for (index, Input { name, dtype, is_single }) in self.inputs.iter().enumerate() {
            parameters += &format!("{} {name}, ", stored(widened(*dtype))?);
            if index < fetched {
                list +=
                    &format!("EACH({name}, {}, {}) ", stored(*dtype)?, if *is_single { 1 } else { items });
            }
        }
        let (Self { statements, result, .. }, output) = (self, stored(self.output)?);
        let compute = format!(
            "typedef {output} Output;\n\
             DEVICE Output compute({parameters}i64 index, Fault* fault) {{\n{statements}\nreturn Output({result});\n}}"
        );
        let source = with_arithmetic(source, self.types()).text(walk::HEADER).text(&compute);
        Ok(source.define("ITEMS", items).define("INPUTS(EACH)", list).text(kernel!("chunk.h")))
    }
}

/// A `View` of `chunk.h`.
pub(super) struct View {
    data: Operand,
    is_packed: bool,
    walk: Walk,
}

impl View {
    /// Views for chunks of `items` elements of `shape`, which start at multiples of that if `are_aligned`.
    pub(super) fn all(
        operands: &[Operand],
        shape: &[usize],
        items: usize,
        are_aligned: bool,
    ) -> Result<Vec<Self>> {
        let view = |data: &Operand| {
            let walk = Walk::new(broadcast(&data.shape, shape))?;
            let has_whole_rows = walk.rank() < 2 || walk.innermost().length.is_multiple_of(items);
            Ok(Self { data: data.clone(), is_packed: are_aligned && has_whole_rows, walk })
        };
        operands.iter().map(view).collect()
    }
}

impl Argument for View {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.data).push(&usize::from(self.is_packed)).push(&self.walk);
    }
}

/// The kernel for an [`Expression`].
pub(super) struct Map {
    function: Function,
    items: usize,
}

impl Map {
    pub(super) fn new(setup: &mut Setup<'_>, expression: &Expression) -> Result<Self> {
        let items = 16 / expression.types().map(DType::size).fold(2, usize::max);
        let source = expression.define(Source::new("map", THREADS), expression.inputs.len(), items)?;
        Ok(Self { function: setup.function(source.text(kernel!("map.cu"))), items })
    }

    /// Fills `y` from operands that broadcast to its shape. Those of more than one element must be aligned.
    pub(super) fn run(&self, call: &mut Call<'_>, y: &Operand, operands: &[Operand]) -> Result<()> {
        self.launch(call, y, operands, None)
    }

    fn launch(
        &self,
        call: &mut Call<'_>,
        y: &Operand,
        operands: &[Operand],
        fault: Option<Operand>,
    ) -> Result<()> {
        let views = View::all(operands, &y.shape, self.items, true)?;
        call.launch_over(&self.function, y.len().div_ceil(self.items), &[y, &fault, &y.len(), &views])
    }

    /// The way to compute a node whose inputs are the expression's.
    pub(super) fn of_node(self, name: String) -> Result<Box<dyn Emit>> {
        way(name, move |call| {
            let (y, operands) = (call.output(0)?, given_inputs(call)?);
            self.run(call, &y, &operands)
        })
    }

    /// Like [`of_node`](Self::of_node), for an expression that may report its `index`. `complaint` is given the operand
    /// at `culprit`, and the position in it.
    pub(super) fn of_fallible_node(
        self,
        culprit: usize,
        complaint: fn(&str, isize) -> Error,
    ) -> Result<Box<dyn Emit>> {
        way("map", move |call| {
            let (y, operands) = (call.output(0)?, given_inputs(call)?);
            let Operand { dtype, shape, .. } = &operands[culprit];
            let (operand, walk) = (format!("{dtype}{shape:?}"), Walk::new(broadcast(shape, &y.shape))?);
            let fault = call.fault(move |index| complaint(&operand, walk.offset(index as usize)));
            self.launch(call, &y, &operands, Some(fault))
        })
    }
}

/// The way to compute a node whose inputs are the expression's.
pub(super) fn map_node(setup: &mut Setup<'_>, expression: &Expression) -> Result<Box<dyn Emit>> {
    Map::new(setup, expression)?.of_node("map".to_owned())
}

pub(super) fn given_inputs(call: &mut Call<'_>) -> Result<Vec<Operand>> {
    (0..call.input_count()).filter_map(|index| call.optional(index).transpose()).collect()
}

/// A vector as an operand that broadcasts along one axis of a tensor of this rank.
pub(super) fn along_axis(vector: &Operand, axis: usize, rank: usize) -> Operand {
    vector.part(0, &Vec::from_iter((axis..rank).map(|k| if k == axis { vector.len() } else { 1 })))
}
