//! The intermediate representation of Sardonyx: tensors, symbolic shapes, operators and graphs.
//!
//! A [`Graph`] is in single-assignment form, and every value in it has a [`Fact`] that its operator's rules
//! inferred. Operators do not execute themselves: a back end compiles them to kernels.
//!
//! An operator is known by its ONNX name and attributes: see [`OpKind::find`], [`OpKind::with`] and [`Op::attributes`].

#[doc(hidden)]
pub mod backend;
mod dim;
mod error;
mod fact;
mod graph;
#[doc(hidden)]
pub mod limits;
mod model;
pub mod onnx;
#[doc(hidden)]
pub mod ops;
mod tensor;
mod text;
mod value;

pub use backend::Evaluator;
pub use dim::{Atom, Dim, Symbol, Term};
pub use error::{Error, ErrorKind, Result};
pub use fact::{CONTENTS_LIMIT, Fact, Shape, Type};
pub use graph::{Definition, Graph, Input, Node, NodeId, NodeRef, Origin, Output, Use, ValueId};
pub use limits::Limits;
pub use model::{Model, SaveOptions};
pub use ops::{Attribute, Attributes, CustomOperator, CustomOperators, Op, OpKind, Signature, domain};
pub use tensor::{
    DType, DeviceId, DeviceMemory, Element, HeadRows, Lengths, Minifloat, Tensor, TensorView, TensorViewMut,
    Vendor,
};
pub use value::{Map, Value};
