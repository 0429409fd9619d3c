//! Sardonyx runs ONNX models.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
//! let session = sardonyx::Session::open("examples/digits/model.onnx")?;
//! let image = sardonyx::ndarray::Array3::<f32>::zeros((1, 8, 8));
//! let outputs = session.run([("image", &image)])?;
//! let probabilities = outputs.array::<f32>("probabilities")?;
//! assert_eq!(probabilities.shape(), [1, 10]);
//! # Ok::<(), sardonyx::Error>(())
//! ```
//!
//! Arrays in standard layout are read in place, and outputs are viewed in place. A [`Session`] is compiled once, runs
//! at any shape that the model allows, and may be shared between threads.

mod accelerator;
mod binding;
mod compare;
mod execute;
mod feed;
mod file;
mod options;
mod outputs;
mod plan;
mod port;
mod precision;
mod profile;
mod program;
mod quantize;
mod session;
mod shape;
mod target;

pub use ndarray;
pub use sardonyx_ir::{
    self as ir, Attribute, Attributes, CustomOperator, DType, DeviceId, Dim, Element, Error, ErrorKind, Fact,
    Limits, Map, Model, Result, Tensor, TensorView, TensorViewMut, Type, Value, Vendor,
};
pub use sardonyx_optimizer::{self as optimizer, Level};

pub use compare::{Comparison, Tolerance};
pub use feed::Feed;
pub use file::{SaveOptions, names_library};
pub use options::{CancelToken, Options, RunOptions};
pub use outputs::Outputs;
pub use port::Port;
pub use precision::Precision;
pub use profile::{Event, Profile};
pub use program::{ImageLayout, Instruction, InstructionKind, Module, Operation, ParseOptions, Program};
pub use session::{Instrumentation, Latency, Memory, NodeTime, Pending, Queue, Session, State};
pub use shape::{Dimension, Shape};
pub use target::{Device, Target};

/// The release and a digest of its sources. Only the same build maps the cache of an `.sdx` file.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("SARDONYX_BUILD"), ")");
