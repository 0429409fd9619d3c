//! The targets.

mod onnx;
mod run;
mod sdx;
mod tensorflow;
mod tensors;
mod text;

pub use onnx::ONNX;
pub use run::RUN;
pub use sdx::SDX;
pub use tensorflow::TENSORFLOW;
pub use tensors::TENSORS;
pub use text::TEXT;
