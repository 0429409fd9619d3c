//! What a back end gives the compiler and the runtime.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::ops::{Operands, Stop};
use crate::tensor::bytes_of;
use crate::{DType, Fact, Lengths, Limits, NodeRef, Op, Result, Tensor, Value, error};

/// The lowered forms that a back end wants.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// Arithmetic in `f32` in place of that in `f16` and `bf16`, whose matrices of weights stay as they are.
    pub single_precision: bool,
    /// Convolution and pooling with the channels innermost.
    pub channels_last: bool,
    /// Products and convolutions that apply elementwise stages to their result.
    pub epilogues: bool,
    /// Chains of elementwise operators as one node.
    pub elementwise_chains: bool,
    /// Depthwise convolutions and their neighbours as one node.
    pub conv_chains: bool,
    /// Products, convolutions, sums and poolings of bytes, and products with weights of a few bits.
    pub quantized_forms: bool,
    /// Among the quantized forms, products with weights in floats of 8 bits.
    pub minifloat_weights: bool,
}

/// Something that can compute nodes.
pub trait Backend: Send + Sync {
    /// The lowered forms that it wants.
    fn capabilities(&self) -> Capabilities;
    /// Whether it has a kernel for a node. If not, the node is decomposed.
    fn supports(&self, node: NodeRef<'_>) -> bool;
    /// Prepares a node to run, which is when weights are packed.
    fn compile(&self, node: NodeRef<'_>) -> Result<Box<dyn Kernel>>;
}

/// Something that can compute a node while a graph is being optimized.
pub trait Evaluator {
    /// The node's outputs for these inputs. An error of kind `Unsupported` means that it has no kernel.
    fn evaluate(&self, node: NodeRef<'_>, inputs: &[Option<&Value>]) -> Result<Vec<Value>>;
}

/// A node that is ready to run.
pub trait Kernel: Send + Sync {
    /// Computes the outputs. The operator's shape rule has accepted the inputs.
    fn run(&self, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()>;

    /// The algorithm, for plans and profiles.
    fn name(&self) -> Cow<'static, str>;

    /// Whether the kernel keeps its own copy of a constant input, which then is not passed to `run`.
    fn absorbs(&self, _input: usize) -> bool {
        false
    }

    /// Whether the outputs are views of an input, as a reshape's are, and so take no memory of their own.
    fn view_of(&self) -> Option<usize> {
        None
    }

    /// The bytes of packed weights that the kernel holds.
    fn weight_bytes(&self) -> usize {
        0
    }
}

/// A kernel's operands.
#[derive(Clone, Copy)]
pub struct Inputs<'a>(pub &'a [Option<&'a Value>]);

impl<'a> Inputs<'a> {
    /// The number of operands, up to the last that is given.
    pub fn count(self) -> usize {
        self.0.len()
    }

    /// An operand of any kind, unless it is left out.
    pub fn optional_value(self, index: usize) -> Option<&'a Value> {
        *self.0.get(index)?
    }

    /// An operand of any kind.
    pub fn value(self, index: usize) -> Result<&'a Value> {
        self.optional_value(index).ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// A tensor operand.
    pub fn tensor(self, index: usize) -> Result<&'a Tensor> {
        self.value(index)?.as_tensor()
    }

    /// A tensor operand, unless it is left out.
    pub fn optional(self, index: usize) -> Option<&'a Tensor> {
        self.optional_value(index)?.as_tensor().ok()
    }

    /// The elements of a tensor operand.
    pub fn slice<T: crate::Element>(self, index: usize) -> Result<&'a [T]> {
        self.tensor(index)?.as_slice()
    }

    /// The elements of a tensor operand, unless it is left out.
    pub fn optional_slice<T: crate::Element>(self, index: usize) -> Result<Option<&'a [T]>> {
        self.optional(index).map(Tensor::as_slice).transpose()
    }
}

/// One result of a kernel, and the memory that it may use.
#[derive(Debug, Default)]
pub struct Destination {
    /// The element type, if the result is a tensor.
    pub dtype: Option<DType>,
    /// The shape, unless it depends on the data.
    pub shape: Option<Lengths>,
    /// Whether anything reads the result.
    pub wanted: bool,
    /// A tensor whose memory the result may take over.
    pub spare: Option<Tensor>,
    /// The result. An operator that edits a sequence finds that here, and not among its inputs, if nothing else reads it.
    pub value: Option<Value>,
}

impl Destination {
    /// The destinations of a node's outputs, before their shapes are known.
    pub fn for_node(node: NodeRef<'_>) -> Vec<Self> {
        let destination = |(index, &value)| Self {
            dtype: node.graph().fact(value).dtype(),
            wanted: node.is_used(index),
            ..Self::default()
        };
        node.outputs.iter().enumerate().map(destination).collect()
    }

    /// The result as a tensor of the inferred shape, allocated on the first call with unspecified elements.
    pub fn tensor(&mut self) -> Result<&mut Tensor> {
        if self.value.is_none() {
            let (Some(dtype), Some(shape)) = (self.dtype, &self.shape) else {
                return Err(error!(OutOfMemory, "the result is too large: its size overflows"));
            };
            self.value = Some(Tensor::recycle(self.spare.take(), dtype, shape)?.into());
        }
        match &mut self.value {
            Some(Value::Tensor(tensor)) => Ok(tensor),
            _ => Err(error!(Internal, "the result is not a tensor")),
        }
    }
}

/// A kernel's results. It must produce each one that is [wanted](Self::wants).
pub struct Outputs<'a>(pub &'a mut [Destination]);

impl Outputs<'_> {
    /// The number of results that the node has.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether the node has this result and something reads it.
    pub fn wants(&self, index: usize) -> bool {
        self.0.get(index).is_some_and(|destination| destination.wanted)
    }

    /// The shape that the operator's rule gave a result.
    pub fn shape(&self, index: usize) -> Result<Lengths> {
        let shape = self.0.get(index).and_then(|destination| destination.shape.clone());
        shape.ok_or_else(|| error!(OutOfMemory, "the result is too large: its size overflows"))
    }

    /// A result's tensor, with unspecified elements that the kernel must all write.
    pub fn tensor(&mut self, index: usize) -> Result<&mut Tensor> {
        self.0.get_mut(index).ok_or_else(|| error!(Internal, "the node has no output {index}"))?.tensor()
    }

    /// The elements of [`tensor`](Self::tensor).
    pub fn slice<T: crate::Element>(&mut self, index: usize) -> Result<&mut [T]> {
        self.tensor(index)?.as_mut_slice()
    }

    /// The first `N` results' tensors at once, with `None` for those that the node does not have.
    pub fn tensors<const N: usize>(&mut self) -> Result<[Option<&mut Tensor>; N]> {
        let mut tensors = [const { None }; N];
        for (tensor, destination) in tensors.iter_mut().zip(self.0.iter_mut()) {
            *tensor = Some(destination.tensor()?);
        }
        Ok(tensors)
    }

    /// Sets a result to a view, a container or a tensor whose size depends on the data, if the node has that result.
    pub fn set(&mut self, index: usize, value: impl Into<Value>) {
        if let Some(destination) = self.0.get_mut(index) {
            destination.value = Some(value.into());
        }
    }
}

/// Runs an operator's shape rule on actual values, and stores the shapes in `destinations`.
///
/// `fallback` gives the fact of an input that is a container, or that its kernel absorbed. Returns, for each input,
/// whether the shapes depend on its elements.
pub fn resolve_shapes<'a>(
    op: &Op,
    inputs: Inputs<'_>,
    fallback: impl Fn(usize) -> Option<&'a Fact>,
    destinations: &mut [Destination],
) -> Result<SmallVec<[bool; 8]>> {
    let actual = |value: &Option<&Value>| {
        if let Some(Value::Tensor(tensor)) = value { Some(Fact::from(tensor.clone())) } else { None }
    };
    let actual: SmallVec<[_; 4]> = inputs.0.iter().map(actual).collect();
    let facts: SmallVec<[_; 8]> =
        actual.iter().enumerate().map(|(k, fact)| fact.as_ref().or_else(|| fallback(k))).collect();
    let operands = Operands::new(&facts, destinations.len());
    let mut shapes = match op.rules().shapes(&operands) {
        Ok(shapes) => shapes.0.into_iter(),
        Err(Stop::Unknown) => SmallVec::new().into_iter(),
        Err(Stop::Invalid(error)) => return Err(error),
    };
    let limits = Limits::current();
    for destination in destinations {
        let shape = shapes.next().flatten();
        limits.admit_rank(shape.as_ref().map_or(0, |dims| dims.len()))?;
        if let Some(dims) =
            shape.as_ref().filter(|dims| dims.iter().any(|dim| dim.as_i64().is_some_and(i64::is_negative)))
        {
            return Err(error!("the result's shape {dims:?} would have a negative dimension"));
        }
        destination.shape = shape.and_then(|dims| dims.iter().map(crate::Dim::as_usize).collect());
        if let Destination { dtype: Some(dtype), shape: Some(shape), wanted: true, .. } = destination {
            limits.admit_tensor(*dtype, shape, bytes_of(*dtype, shape))?;
        }
    }
    Ok((0..facts.len()).map(|index| operands.was_read(index)).collect())
}
