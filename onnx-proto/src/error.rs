//! What can go wrong, in words that a user can act on.

use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write a model. The message is complete: it includes the underlying cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {path:?}: {cause}")]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file could not be written. Whatever was there before is intact.
    #[error("cannot write {path:?}: {cause}")]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The bytes are not a usable ONNX model.
    #[error("{} {defect}", path.as_ref().map_or("the model file".into(), |path| format!("{path:?}")))]
    NotAModel {
        /// The file, if the bytes came from one.
        path: Option<PathBuf>,
        /// What is wrong with it.
        defect: Defect,
    },
    /// A tensor's external data is out of reach.
    #[error("tensor {tensor:?} has its data in {location:?}, {fault}")]
    ExternalData {
        /// The tensor's name.
        tensor: String,
        /// The data file, as the model names it.
        location: String,
        /// What is wrong with it.
        fault: ExternalDataFault,
    },
    /// The model does not fit in a file even with its large `raw_data` moved out.
    #[error(
        "the model takes {bytes} bytes without its external data, and an ONNX file holds under 2 GiB; \
         put large tensors in `raw_data`, which can be stored externally"
    )]
    TooLarge {
        /// The size that the model file would have.
        bytes: usize,
    },
}

impl Error {
    /// Names the file in an error from [`ModelProto::from_bytes`](crate::ModelProto::from_bytes).
    #[must_use]
    #[doc(hidden)]
    pub fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        if let Self::NotAModel { path, .. } = &mut self {
            *path = Some(file.as_ref().to_owned());
        }
        self
    }
}

/// Why some bytes are not a usable ONNX model. The message follows the name of the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    /// There are no bytes.
    #[error("is empty; download or export the model again")]
    Empty,
    /// The bytes are in another format.
    #[error("is {format}, not an ONNX model; {advice}")]
    OtherFormat {
        /// The format, with its article: "a Git LFS pointer".
        format: &'static str,
        /// How to get an ONNX model from it.
        advice: &'static str,
    },
    /// The bytes start as a model and end early.
    #[error("is truncated: it has {size} bytes of at least {needed}; download or copy it again")]
    Truncated {
        /// How many bytes there are.
        size: u64,
        /// Where the last field would end.
        needed: u64,
    },
    /// Subgraphs or types are nested beyond protobuf's limit.
    #[error("is nested too deeply: protobuf allows 100 levels, about 30 subgraphs one within another")]
    TooDeep,
    /// The bytes decode, but hold no graph.
    #[error("has no graph: it is incomplete, or some other protobuf message than an ONNX model")]
    NoGraph,
    /// The bytes do not decode; holds the decoder's reason.
    #[error("is not an ONNX model, or is damaged ({0})")]
    Malformed(String),
}

/// Why a tensor's external data is out of reach. The message follows the name of the data file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExternalDataFault {
    /// The location is empty, absolute, or climbs out of the model's folder.
    #[error(
        "which is not a relative path within the model's folder (an absolute path or `..` may not leave it)"
    )]
    OutsideFolder,
    /// The offset or the length is not a number of bytes.
    #[error("but its {key} is {value:?}, not a number of bytes")]
    BadNumber {
        /// `offset` or `length`.
        key: &'static str,
        /// What the model says.
        value: String,
    },
    /// The data file cannot be read.
    #[error("but {path:?} cannot be read: {cause}; a model needs its data files beside it")]
    Unreadable {
        /// Where the file was looked for.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The data file ends before the tensor does.
    #[error(
        "{length} bytes at offset {offset}, but that file has only {size} bytes: \
         it is truncated or belongs to another model"
    )]
    Short {
        /// Where the tensor starts.
        offset: u64,
        /// The size of the tensor.
        length: u64,
        /// The size of the file.
        size: u64,
    },
    /// The model is being saved, and this tensor's data was never loaded.
    #[error("which has not been loaded; call `load_external_data` first")]
    NotLoaded,
}
