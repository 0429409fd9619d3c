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
pub(crate) mod sizes;
pub(crate) mod test_data;
mod wav;
mod write;

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub(crate) use cells::inline;
pub(crate) use fit::admits;
pub(crate) use read::{Formats, Reader, sole};
use sardonyx::Value;
use sardonyx::ir::onnx::proto;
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

/// The value of a flag that names a report to write. A user who takes the flag for a switch gives it a model.
pub(crate) fn report_path() -> impl clap::builder::TypedValueParser<Value = PathBuf> {
    clap::builder::TypedValueParser::try_map(clap::builder::PathBufValueParser::new(), |path| {
        let is_model = ["onnx", "sdx", "pb", "so"].contains(&&*extension(&path));
        if is_model { Err("expected the name of the report to write, not of a model") } else { Ok(path) }
    })
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}

pub(crate) fn write_bytes(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(bytes.as_ref())?))
}

/// Writes a file whole or not at all, also through a link. A pipe or a device gets a copy of the whole.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl Fn(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let fill = |draft: &File| {
        let mut writer = BufWriter::new(draft);
        write(&mut writer)?;
        anyhow::Ok(writer.flush()?)
    };
    let attempt = || -> Result<()> {
        let target = path.canonicalize().ok().filter(|target| target.is_file());
        if target.is_none() && path.symlink_metadata().is_ok() {
            let mut draft = tempfile::tempfile()?;
            fill(&draft)?;
            draft.rewind()?;
            return Ok(io::copy(&mut draft, &mut File::create(path)?).map(drop)?);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let mut fill = |draft: &mut File| fill(draft).map_err(|error| io::Error::other(format!("{error:#}")));
        match proto::write_atomically(target.as_deref().unwrap_or(path), &mut fill) {
            Err(proto::Error::Write { cause, .. }) => Err(cause.into()),
            outcome => Ok(outcome?),
        }
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
