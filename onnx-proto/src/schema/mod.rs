//! Every message of ONNX 1.24's `onnx-ml.proto` and `onnx-data.proto`, under ONNX's names.
//!
//! ONNX uses proto2, where a reader can tell an absent field from a zero. A scalar is an `Option` here
//! where that difference has a meaning, `required` (always written) where ONNX demands the field even
//! when it is zero or empty, and plain otherwise.

#![expect(missing_docs, reason = "the fields and variants are those of the ONNX specification")]

mod data;
mod graph;
mod model;
mod sharding;
mod tensor;
mod types;

pub use self::{data::*, graph::*, model::*, sharding::*, tensor::*, types::*};
