//! Reads and writes ONNX files.
//!
//! The structs mirror the ONNX schema. Reading copies no weights: every [`Bytes`] field is a slice of the
//! memory map or buffer that it was decoded from, and keeps that alive.
//!
//! ```no_run
//! use sardonyx_onnx_proto::{ModelProto, SaveOptions};
//!
//! let mut model = ModelProto::open("model.onnx")?;
//! model.doc_string = "Classifies digits".into();
//! model.save("model.onnx", SaveOptions::default())?;
//! # Ok::<(), sardonyx_onnx_proto::Error>(())
//! ```

mod diagnose;
mod draft;
mod error;
mod external;
mod load;
mod save;
mod schema;
mod storage;
mod visit;

pub use bytes::Bytes;
pub use prost::Message;

pub use crate::draft::write_atomically;
pub use crate::error::{Defect, Error, ExternalDataFault, Result};
pub use crate::save::SaveOptions;
pub use crate::schema::*;
pub use crate::storage::{map_file, read_file, release_pages};

/// The most that protobuf readers accept in one message.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
