//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use sardonyx::{Outputs, Value};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Named, npy, write_atomically};

pub(super) fn read(path: &Path) -> Result<Named> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).context("it is not an .npz file")?;
    let members = 0..archive.len();
    let member = |index| {
        let file = archive.by_index(index)?;
        let name = file.name().strip_suffix(".npy").unwrap_or(file.name()).to_owned();
        let tensor = npy::read(file).with_context(|| format!("array {name:?}"))?;
        Ok((name, tensor.into()))
    };
    members.map(member).collect()
}

pub(super) fn write(path: &Path, outputs: &Outputs) -> Result<()> {
    write_atomically(path, |file| {
        let mut archive = ZipWriter::new(file);
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        let mut written = std::collections::HashSet::new();
        // A model may list one output twice.
        for (name, value) in outputs.iter().filter(|(name, _)| written.insert(*name)) {
            let Value::Tensor(tensor) = value else {
                bail!(
                    "output {name:?} is {value}, which NumPy cannot hold; to write .pb files, name a folder, ending in `/`"
                );
            };
            archive.start_file(format!("{name}.npy"), options)?;
            npy::write(&mut archive, tensor).with_context(|| format!("output {name:?}"))?;
        }
        archive.finish()?;
        Ok(())
    })
}
