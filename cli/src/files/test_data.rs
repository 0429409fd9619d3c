//! Folders of `input_K.pb` and `output_K.pb`, as in ONNX's test data.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sardonyx::ir::onnx::{decode_value, encode_value};
use sardonyx::{Port, Value};

use super::{Named, Side, make_folder, write_bytes};

fn file_of(side: Side, index: usize) -> String {
    format!("{}_{index}.pb", side.name())
}

/// Whether a path is such a folder, with values for this side.
pub(crate) fn holds(folder: &Path, side: Side) -> bool {
    let start = format!("{}_", side.name());
    let is_value =
        |name: &str| name.strip_prefix(&start).and_then(|rest| rest.strip_suffix(".pb")?.parse::<u32>().ok());
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| is_value(&entry.file_name().to_string_lossy()).is_some())
}

/// `K` counts the ports that have no initializer.
pub(super) fn read(folder: &Path, ports: &[Port], side: Side) -> Result<Named> {
    let ports: Vec<_> = ports.iter().filter(|port| port.default_value().is_none()).collect();
    let (surplus, what) = (file_of(side, ports.len()), side.name());
    ensure!(!folder.join(&surplus).exists(), "it has {surplus}, but the model has {} {what}s", ports.len());
    let mut values = Named::new();
    for (index, port) in ports.into_iter().enumerate() {
        let path = folder.join(file_of(side, index));
        if port.is_required() || path.exists() {
            let read = || -> Result<_> { Ok(decode_value(fs::read(&path)?, &port.fact().ty)?) };
            let value =
                read().with_context(|| format!("{}, for {what} {:?}", file_of(side, index), port.name()))?;
            values.push((port.name().to_owned(), value));
        }
    }
    Ok(values)
}

pub(crate) fn write<'a>(
    folder: &Path,
    side: Side,
    values: impl Iterator<Item = (&'a Port, &'a Value)>,
) -> Result<()> {
    let encoded = values.map(|(port, value)| encode_value(value, port.name(), &port.fact().ty));
    let encoded: Vec<_> = encoded.collect::<Result<_, _>>()?;
    make_folder(folder)?;
    encoded
        .iter()
        .enumerate()
        .try_for_each(|(index, bytes)| write_bytes(&folder.join(file_of(side, index)), bytes))
}
