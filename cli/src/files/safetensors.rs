//! The `.safetensors` format: the length of a JSON header, the header, and the elements.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use sardonyx::{DType, Tensor};
use serde::{Deserialize, Serialize};

use super::{Named, json};

const METADATA: &str = "__metadata__";

const CODES: [(&str, DType); 17] = [
    ("BOOL", DType::Bool),
    ("I8", DType::I8),
    ("I16", DType::I16),
    ("I32", DType::I32),
    ("I64", DType::I64),
    ("U8", DType::U8),
    ("U16", DType::U16),
    ("U32", DType::U32),
    ("U64", DType::U64),
    ("F8_E4M3", DType::F8E4M3FN),
    ("F8_E5M2", DType::F8E5M2),
    ("F8_E8M0", DType::F8E8M0),
    ("F16", DType::F16),
    ("BF16", DType::BF16),
    ("F32", DType::F32),
    ("F64", DType::F64),
    ("C64", DType::Complex64),
];

#[derive(Serialize, Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [usize; 2],
}

pub(super) fn read(bytes: &[u8]) -> Result<Named> {
    let parts = bytes.split_first_chunk().and_then(|(length, rest)| {
        let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        Some((serde_json::from_slice::<json::Members<'_>>(header).ok()?, data))
    });
    let (header, data) = parts.context("it is not a safetensors file, or is cut short")?;
    let tensor = |text: &str| {
        let Entry { dtype, shape, data_offsets: [start, end] } = serde_json::from_str(text)?;
        let known = CODES.iter().find(|(code, _)| *code == dtype);
        let &(_, dtype) = known.with_context(|| format!("its type {dtype} has no counterpart in ONNX"))?;
        let elements = data.get(start..end);
        let elements =
            elements.with_context(|| format!("it is at bytes {start} to {end} of {}", data.len()))?;
        anyhow::Ok(Tensor::from_raw_data(dtype, &shape, elements.to_vec())?)
    };
    let mut values = Named::new();
    for (name, entry) in header.0.into_iter().filter(|(name, _)| name != METADATA) {
        let tensor = tensor(entry.get()).with_context(|| format!("tensor {name:?}"))?;
        values.push((name, tensor.into()));
    }
    Ok(values)
}

pub(super) fn write(file: &mut dyn Write, tensors: &[(&str, &Tensor)]) -> Result<()> {
    // With the widest first, each tensor is aligned for a reader that maps the file.
    let mut tensors = tensors.to_vec();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().bits()));
    let (mut entries, mut end) = (Vec::new(), 0);
    for &(name, tensor) in &tensors {
        ensure!(name != METADATA, "safetensors keeps the name {name:?} for itself; write another format");
        let known = CODES.iter().find(|(_, dtype)| *dtype == tensor.dtype());
        let (code, _) =
            known.with_context(|| format!("output {name:?} is {tensor}, which safetensors cannot hold"))?;
        let data_offsets = [end, end + tensor.as_bytes()?.len()];
        entries
            .push((name, Entry { dtype: (*code).to_owned(), shape: tensor.shape().to_vec(), data_offsets }));
        end = data_offsets[1];
    }
    let mut header = serde_json::to_vec(&json::Object(entries))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    tensors.iter().try_for_each(|(_, tensor)| Ok(file.write_all(tensor.as_bytes()?)?))
}
