//! The model's inputs and outputs, in the caller's layout.

use sardonyx_ir::ops::Transpose;
use sardonyx_ir::{DType, Dim, Fact, Graph, Result, Shape, Tensor, ValueId, bail};

use crate::node::Node;
use crate::schema::{NodeDef, TensorShapeProto};
use crate::source::Source;
use crate::tensor;

const TO_NCHW: [usize; 4] = [0, 3, 1, 2];
const TO_NHWC: [usize; 4] = [0, 2, 3, 1];

/// Before this version of the format, a `Placeholder` without dimensions has an unknown rank.
const SCALAR_PLACEHOLDERS: i32 = 22;

pub(crate) struct Interface<'a> {
    source: &'a Source<'a>,
    /// For each node, whether the graph itself takes its result for an NCHW image.
    is_read_as_nchw: Vec<bool>,
    /// For each node, whether it passes on an image that the graph itself made in NCHW.
    is_made_as_nchw: Vec<bool>,
}

/// Whether a node reads NCHW images and whether it makes them, unless it has whatever layout its neighbours have.
fn nchw_sides(source: &Source, index: usize) -> Option<[bool; 2]> {
    let node = &source.nodes[index];
    match &*node.op {
        "Transpose" => {
            let order = permutation(source, index).unwrap_or_default();
            Some([TO_NHWC, TO_NCHW].map(|known| order == known.map(|axis| axis as i64)))
        }
        "Reshape" | "Shape" => Some([false; 2]),
        _ => node.attr.get("data_format").map(|format| [format.s.as_deref() == Some(&b"NCHW"[..]); 2]),
    }
}

/// That of a `Transpose`, if it is a `Const`.
fn permutation(source: &Source, index: usize) -> Option<Vec<i64>> {
    let mut scratch = Graph::default();
    let n = Node::new(&mut scratch, &source.nodes[source.inputs[index].get(1)?.node], Vec::new());
    n.known(tensor::constant(&n).ok()?)
}

impl<'a> Interface<'a> {
    pub(crate) fn new(source: &'a Source<'a>) -> Self {
        let (mut read, mut made) = (vec![false; source.nodes.len()], vec![false; source.nodes.len()]);
        for &index in &source.order {
            let inherited = || source.inputs[index].iter().any(|edge| made[edge.node]);
            made[index] = nchw_sides(source, index).map_or_else(inherited, |[_, makes]| makes);
        }
        for &index in source.order.iter().rev() {
            let is_nchw = nchw_sides(source, index).map_or(read[index], |[reads, _]| reads);
            source.inputs[index].iter().for_each(|edge| read[edge.node] |= is_nchw);
        }
        Self { source, is_read_as_nchw: read, is_made_as_nchw: made }
    }

    /// Whether the caller has a value in NCHW and the graph in NHWC.
    fn is_transposed(&self, name: &str, rank: Option<usize>, is_nchw_in_graph: bool) -> Result<bool> {
        if !self.source.options.channels_first || is_nchw_in_graph {
            return Ok(false);
        }
        let Some(rank) = rank else {
            bail!(
                Options,
                "the rank of {name:?} is unknown, so it may or may not be an image; give the inputs' shapes"
            )
        };
        Ok(rank == 4)
    }

    /// `Placeholder` and `PlaceholderWithDefault`.
    pub(crate) fn placeholder(&self, n: &Node, index: usize) -> Result<ValueId> {
        let def = &self.source.nodes[index];
        let (dtype, given) = (n.required::<DType>("dtype")?, self.source.given_shape(def));
        let mut default = None;
        if !self.source.is_fed(def) {
            // A flag such as Keras's learning phase chooses between branches, so it has to be a constant.
            let is_settable = |tensor: &&Tensor| tensor.dtype() != DType::Bool || tensor.rank() > 0;
            default = n.fact(n.input(0)?).constant().filter(is_settable).cloned();
            if default.is_none() {
                return n.input(0);
            }
        }

        let mut fact = Fact::of_type(dtype);
        fact.shape = given.cloned().or(self.declared_shape(n, def)?);
        let is_transposed = self.is_transposed(&def.name, fact.rank(), self.is_read_as_nchw[index])?;
        if let (Some(dims), None) = (&mut fact.shape, given) {
            if is_transposed {
                *dims = TO_NCHW.iter().map(|&axis| dims[axis].clone()).collect();
            }
            for (axis, dim) in dims.iter_mut().enumerate().filter(|(_, dim)| dim.is_unknown()) {
                let length = self.source.options.default_length.filter(|_| default.is_none());
                *dim = length.map_or_else(|| Dim::named(&format!("{}_{axis}", def.name)), Dim::from);
            }
        }
        if let Some(tensor) = &default {
            if is_transposed {
                bail!(
                    Options,
                    "the input's default is an NHWC image; give the input's shape, to do without it"
                );
            }
            let admits = |dims: &[Dim]| {
                let fits = |(dim, &length): (&Dim, &usize)| !dim.differs_from(&length.into());
                dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(fits)
            };
            if tensor.dtype() != dtype || !fact.dims().is_none_or(admits) {
                bail!(Model, "the input is {fact}, but its default is {tensor}");
            }
        }
        let value = n.graph().add_optional_input(&def.name, &fact, default);
        if is_transposed { n.apply(Transpose::new(&TO_NHWC), &[value]) } else { Ok(value) }
    }

    fn declared_shape(&self, n: &Node, def: &NodeDef) -> Result<Option<Shape>> {
        let has_scalars = self.source.version >= SCALAR_PLACEHOLDERS || def.op != "Placeholder";
        let is_known =
            |shape: &&TensorShapeProto| !shape.unknown_rank && (!shape.dim.is_empty() || has_scalars);
        let dim = |size: i64| if size < 0 { Dim::UNKNOWN } else { Dim::from(size) };
        let shape = n.optional::<&TensorShapeProto>("shape")?.filter(is_known);
        Ok(shape.map(|shape| shape.dim.iter().map(|dimension| dim(dimension.size)).collect()))
    }

    pub(crate) fn add_output(
        &self,
        graph: &mut Graph,
        node: usize,
        name: &str,
        mut value: ValueId,
    ) -> Result<()> {
        if self.is_transposed(name, graph.fact(value).rank(), self.is_made_as_nchw[node])? {
            value = graph.apply(Transpose::new(&TO_NCHW), [value])?;
        }
        graph.add_output(name, value, None);
        Ok(())
    }
}
