//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{BufReader, Seek, Write};

use anyhow::{Context, Result};
use sardonyx::Tensor;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Named, npy};

pub(super) fn read(file: File) -> Result<Named> {
    let mut archive = ZipArchive::new(BufReader::new(file)).context("it is not an .npz file")?;
    let members = 0..archive.len();
    let member = |index| {
        let file = archive.by_index(index)?;
        let name = file.name().strip_suffix(".npy").unwrap_or(file.name()).to_owned();
        let tensor = npy::read(file).with_context(|| format!("array {name:?}"))?;
        Ok((name, tensor.into()))
    };
    members.map(member).collect()
}

pub(super) fn write(file: impl Write + Seek, tensors: &[(&str, &Tensor)]) -> Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut archive, tensor).with_context(|| format!("output {name:?}"))?;
    }
    archive.finish()?;
    Ok(())
}
