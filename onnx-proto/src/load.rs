//! Decoding a model from a file or a buffer.

use std::path::Path;

use crate::diagnose::diagnose;
use crate::{Bytes, Error, Message, ModelProto, Result, map_file};

impl ModelProto {
    /// Maps and decodes a model, and [loads its external data](Self::load_external_data).
    ///
    /// The weights stay on disk until they are read; see [`map_file`] for what that asks of the files.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut model = Self::from_bytes(map_file(path)?).map_err(|error| error.in_file(path))?;
        model.load_external_data(folder_of(path))?;
        Ok(model)
    }

    /// Decodes a model that has a graph, or says what `bytes` are instead. The model borrows from `bytes`.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        match Self::decode(bytes.clone()) {
            Ok(model) if model.graph.is_some() => Ok(model),
            outcome => Err(Error::NotAModel { path: None, defect: diagnose(&bytes, outcome.err()) }),
        }
    }
}

/// The folder as the path spells it: in a Hugging Face cache, a model is a link to a folder of nameless blobs.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
