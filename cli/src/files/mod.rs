//! Files of tensors, in the forms that people have them.

mod cells;
mod csv;
mod fit;
mod image;
pub(crate) mod json;
pub(crate) mod labels;
mod npy;
mod npz;
mod read;
mod safetensors;
pub(crate) mod test_data;
mod wav;
mod write;

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub(crate) use cells::inline;
pub(crate) use read::{Formats, Reader, sole};
use sardonyx::Value;
pub(crate) use write::Format;

/// Values with their names.
pub(crate) type Named = Vec<(String, Value)>;

/// Which of a model's ports a file is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Input,
    Output,
}

impl Side {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Input { "input" } else { "output" }
    }
}

/// The end of a file's name, in lower case and without the dot.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}

pub(crate) fn write_bytes(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(bytes.as_ref())?))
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
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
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
