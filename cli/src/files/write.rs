//! Writing a run's outputs.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use sardonyx::ir::onnx::encode_value;
use sardonyx::{Outputs, Port, Tensor, Value};

use super::{
    Side, extension, json, make_folder, npy, npz, safetensors, test_data, write_atomically, write_bytes,
};
use crate::terminal;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Npz,
    Npy,
    Safetensors,
    Json,
    Pb,
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

impl Format {
    /// The format that is `given`, or else the one that a path asks for.
    pub(crate) fn of(path: &Path, given: Option<Self>) -> Result<Self> {
        if is_folder(path) {
            let is_usable = given.is_none_or(|format| format == Self::Pb);
            ensure!(is_usable, "{} is a folder, and one sample in this format needs a file", path.display());
            return Ok(Self::Pb);
        }
        given.or(Self::from_str(&extension(path), true).ok()).with_context(|| {
            let endings = ".npz, .npy, .safetensors, .json, .pb or `/`";
            format!("cannot tell the format of {}; end it in {endings}, or give --format", path.display())
        })
    }

    /// Makes the folder for a batch job, unless its name is that of a file of outputs.
    pub(crate) fn make_folder_for_samples(path: &Path) -> Result<()> {
        ensure!(
            is_folder(path) || Self::of(path, None).is_err(),
            "each sample gets a file of its own, so name a folder in place of {}, and give --format",
            path.display()
        );
        make_folder(path)
    }

    /// What to add to a name to make a path of this format, which for `pb` is a folder.
    pub(crate) fn ending(self) -> &'static str {
        match self {
            Self::Npz => ".npz",
            Self::Npy => ".npy",
            Self::Safetensors => ".safetensors",
            Self::Json => ".json",
            Self::Pb => ".out/",
        }
    }

    pub(crate) fn write(self, path: &Path, ports: &[Port], outputs: &Outputs) -> Result<()> {
        let values = distinct(outputs);
        let only = || match values[..] {
            [output] => Ok(output),
            _ => bail!(
                "{} can hold one output, and there are {}; use .npz or a folder",
                path.display(),
                values.len()
            ),
        };
        match self {
            Self::Npz => write_atomically(path, |file| npz::write(file, &tensors(&values)?)),
            Self::Npy => write_atomically(path, |file| npy::write(file, tensors(&[only()?])?[0].1)),
            Self::Safetensors => write_atomically(path, |file| safetensors::write(file, &tensors(&values)?)),
            Self::Json => write_atomically(path, |file| {
                Ok(writeln!(file, "{}", terminal::json(&json::Object::of(outputs))?)?)
            }),
            Self::Pb if is_folder(path) => {
                test_data::write(path, Side::Output, ports.iter().zip(outputs.iter().map(|(_, value)| value)))
            }
            Self::Pb => write_bytes(path, encode_value(only()?.1, ports[0].name(), &ports[0].fact().ty)?),
        }
    }
}

/// A model may list one output twice.
pub(super) fn distinct(outputs: &Outputs) -> Vec<(&str, &Value)> {
    let mut seen = HashSet::new();
    outputs.iter().filter(|(name, _)| seen.insert(*name)).collect()
}

fn tensors<'a>(values: &[(&'a str, &'a Value)]) -> Result<Vec<(&'a str, &'a Tensor)>> {
    let tensor = |&(name, value): &(&'a str, &'a Value)| match value {
        Value::Tensor(tensor) => Ok((name, tensor)),
        _ => bail!(
            "output {name:?} is {value}, which this format cannot hold; write JSON, or name a folder, ending in `/`"
        ),
    };
    values.iter().map(tensor).collect()
}
