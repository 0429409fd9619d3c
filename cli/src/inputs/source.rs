//! What one flag says of where values are: `FILE`, `NAME=FILE` or `NAME=1,2,3`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{DType, Port, Value};

use crate::files::{self, Named, Reader, Side, test_data};
use crate::names;

/// A word with one of these endings names a file, even for an input of strings.
const ENDINGS: [&str; 8] = ["txt", "csv", "tsv", "json", "npy", "npz", "pb", "safetensors"];

#[derive(Clone)]
pub(crate) enum Source<'a> {
    /// A file or folder that says which ports its values are for.
    All(PathBuf),
    File(&'a Port, PathBuf),
    Inline(&'a Port, Value),
}

impl<'a> Source<'a> {
    /// Names and paths may both hold `=`, so the model's own names decide where one ends.
    pub(crate) fn parse(argument: &OsStr, ports: &'a [Port], side: Side) -> Result<Self> {
        let (text, what) = (argument.to_string_lossy(), side.name());
        let named =
            ports.iter().filter_map(|port| Some((port, text.strip_prefix(port.name())?.strip_prefix('=')?)));
        let (port, rest) = match named.max_by_key(|(port, _)| port.name().len()) {
            Some(named) => named,
            None => {
                let (path, sole) = (Path::new(argument), files::sole(ports));
                // Expected values may be inner ones, so their names always count.
                let is_one_input = side == Side::Input && !test_data::holds(path, side);
                match sole {
                    _ if !path.exists() => (Self::unnamed(&text, ports, what)?, &*text),
                    Some(port) if text.parse::<f64>().is_ok() && !path.is_dir() => (port, &*text),
                    Some(port) if is_one_input => return Ok(Self::File(port, path.into())),
                    _ => return Ok(Self::All(path.into())),
                }
            }
        };
        let takes_text = port.fact().dtype() == Some(DType::String);
        ensure!(!rest.is_empty() || takes_text, "{what} {:?} has nothing after its `=`", port.name());
        // A shell expands `~` only at the start of a word.
        let home = rest.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = home.unwrap_or_else(|| rest.into());
        let names_file =
            ENDINGS.contains(&&*files::extension(&path)) || (path.exists() && rest.parse::<f64>().is_err());
        match files::inline(rest, port.fact()).filter(|_| !names_file) {
            Some(value) => {
                Ok(Self::Inline(port, value.with_context(|| format!("{what} {:?}", port.name()))?))
            }
            None => Ok(Self::File(port, path)),
        }
    }

    /// The port for a text that is no file, and begins with no port's name.
    fn unnamed(text: &str, ports: &'a [Port], what: &str) -> Result<&'a Port> {
        if let Some((name, _)) = text.rsplit_once('=').filter(|_| !text.starts_with(['[', '{'])) {
            names::check_port(what, name, ports)?;
        }
        let names = names::of_ports(ports);
        files::sole(ports).with_context(|| {
            format!("there is no file {text:?}, and a value needs a name, as in NAME={text}; the {what}s are {names:?}")
        })
    }

    pub(crate) fn read(&self, reader: &Reader<'_>, ports: &[Port]) -> Result<Named> {
        match self {
            Self::All(path) => reader.all(path, ports),
            Self::File(port, path) => Ok(vec![(port.name().to_owned(), reader.one(path, port)?)]),
            Self::Inline(port, value) => Ok(vec![(port.name().to_owned(), value.clone())]),
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::All(path) | Self::File(_, path) => Some(path),
            Self::Inline(..) => None,
        }
    }

    /// If this is a folder of samples, the same source for each of them. Hidden files are not samples.
    pub(super) fn samples(&self, ports: &[Port]) -> Result<Option<Vec<Self>>> {
        let is_sample = |path: &Path| !path.is_dir() || test_data::holds(path, Side::Input);
        // The test data of a model without inputs is an empty folder.
        let takes_inputs = ports.iter().any(Port::is_required);
        let Some(folder) = self.path().filter(|path| takes_inputs && !is_sample(path)) else {
            return Ok(None);
        };
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> =
            entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
        paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
        if paths.is_empty() {
            bail!("the folder {} has no inputs", folder.display());
        }
        paths.sort();
        let at = |path| if let Self::File(port, _) = self { Self::File(port, path) } else { Self::All(path) };
        Ok(Some(paths.into_iter().map(at).collect()))
    }
}
