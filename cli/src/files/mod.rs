//! Files of tensors.

mod npy;
mod npz;
mod test_data;

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use sardonyx::{Outputs, Port, Value};

/// Values with their names.
pub(crate) type Named = Vec<(String, Value)>;

pub(crate) fn read_inputs(path: &Path, ports: &[Port]) -> Result<Named> {
    let values = if path.is_dir() { test_data::read(path, ports) } else { npz::read(path) };
    values.with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn write_outputs(path: &Path, ports: &[Port], outputs: &Outputs) -> Result<()> {
    let is_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    if is_folder { test_data::write(path, ports, outputs) } else { npz::write(path, outputs) }
}

/// Writes a file whole or not at all.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&std::fs::File>) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The error's own text would name the temporary file, which means nothing to the user.
        let draft = builder.tempfile_in(folder).map_err(|error| std::io::Error::from(error.kind()))?;
        let mut writer = BufWriter::new(draft.as_file());
        write(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
