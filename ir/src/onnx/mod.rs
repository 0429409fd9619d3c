//! Conversion to and from ONNX's messages. For whole models, see [`Model`](crate::Model).

mod attribute;
#[doc(hidden)]
pub mod exact;
pub(crate) mod export;
mod import;
mod order;
mod schema;
mod survey;
mod tensor;
mod types;
mod value;

pub(crate) use import::import;
pub use sardonyx_onnx_proto as proto;
pub use survey::unsupported_operators;
pub use tensor::{decode_tensor, encode_tensor};
pub use value::{decode_value, encode_value};

use crate::ops::domain;
use crate::{Error, ErrorKind};

impl From<proto::Error> for Error {
    fn from(error: proto::Error) -> Self {
        let kind = match error {
            proto::Error::Read { .. } | proto::Error::Write { .. } => ErrorKind::Io,
            _ => ErrorKind::Model,
        };
        Self::new(kind, error.to_string())
    }
}

/// The standard domain has two names.
fn canonical_domain(name: &str) -> &str {
    if name == "ai.onnx" { domain::ONNX } else { name }
}
