//! How much room a model takes on the disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sardonyx::ir::onnx::proto::{ModelProto, map_file};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct FileBytes {
    pub(crate) before: u64,
    pub(crate) after: u64,
}

/// The size of a model's file and of the data files that it names. A pipe takes none, and cannot be read again.
pub(crate) fn stored_bytes(path: &Path) -> Result<u64> {
    if !path.is_file() {
        return Ok(0);
    }
    // Only ONNX has data files, so a file of another format stands alone.
    let data_files = ModelProto::from_bytes(map_file(path)?).map(ModelProto::data_files).unwrap_or_default();
    let files = data_files.iter().map(|name| path.with_file_name(name)).chain([path.to_owned()]);
    let size =
        |file: PathBuf| Ok(file.metadata().with_context(|| format!("cannot read {}", file.display()))?.len());
    files.map(size).sum()
}
