//! Folders of `input_K.pb` and `output_K.pb`, as in ONNX's test data.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sardonyx::ir::onnx::{decode_value, encode_value};
use sardonyx::{Outputs, Port};

use super::{Named, write_atomically};

/// `K` counts the inputs that have no initializer.
pub(super) fn read(folder: &Path, ports: &[Port]) -> Result<Named> {
    let ports: Vec<_> = ports.iter().filter(|port| port.default_value().is_none()).collect();
    let file_of = |index| format!("input_{index}.pb");
    let surplus = file_of(ports.len());
    ensure!(!folder.join(&surplus).exists(), "it has {surplus}, but the model takes {} inputs", ports.len());
    let mut values = Named::new();
    for (index, port) in ports.into_iter().enumerate() {
        let path = folder.join(file_of(index));
        if port.is_required() || path.exists() {
            let read = || -> Result<_> { Ok(decode_value(fs::read(&path)?, &port.fact().ty)?) };
            let value = read().with_context(|| format!("{}, for input {:?}", file_of(index), port.name()))?;
            values.push((port.name().to_owned(), value));
        }
    }
    Ok(values)
}

pub(super) fn write(folder: &Path, ports: &[Port], outputs: &Outputs) -> Result<()> {
    let encoded =
        outputs.iter().zip(ports).map(|((name, value), port)| encode_value(value, name, &port.fact().ty));
    let encoded: Vec<_> = encoded.collect::<Result<_, _>>()?;
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    for (index, bytes) in encoded.iter().enumerate() {
        write_atomically(&folder.join(format!("output_{index}.pb")), |file| Ok(file.write_all(bytes)?))?;
    }
    Ok(())
}
