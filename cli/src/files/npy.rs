//! NumPy's `.npy` format.

use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use sardonyx::ndarray::{ArrayView, IxDyn, ShapeBuilder};
use sardonyx::{DType, Tensor};

/// NumPy's code for each type that it shares with ONNX.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::Complex64),
    ("c16", DType::Complex128),
];

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The type, whether the order is Fortran's, and the shape. They are the fixed keys of a Python dictionary, for which
/// the libraries bring a parser generator and a C compiler.
fn read_header(reader: &mut dyn Read) -> Option<(String, bool, Vec<usize>)> {
    let (mut start, mut length, mut text) = ([0; 8], [0; 4], String::new());
    reader.read_exact(&mut start).ok().filter(|()| start.starts_with(MAGIC))?;
    reader.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }]).ok()?;
    reader.take(u32::from_le_bytes(length).into()).read_to_string(&mut text).ok()?;
    let text = text.replace('"', "'").replace(' ', "");
    let value = |key: &str, end: char| text.split_once(key)?.1.split(end).next();
    let lengths = value("'shape':(", ')')?
        .split_terminator(',')
        .map(|length| length.trim_end_matches('L').parse().ok());
    let descr = value("'descr':'", '\'').filter(|descr| descr.is_ascii() && descr.len() > 1)?;
    Some((descr.to_owned(), text.contains("'fortran_order':True"), lengths.collect::<Option<_>>()?))
}

pub(super) fn read(mut reader: impl Read) -> Result<Tensor> {
    let header = read_header(&mut reader).context("it is not a NumPy array of numbers or text")?;
    let (descr, is_fortran_order, shape) = header;
    let (byte_order, code) = descr.split_at(1);

    let known = CODES.iter().find(|(known, _)| *known == code).map(|&(_, dtype)| dtype);
    // The bytes of an element, and of each number within it.
    let (width, word) = match (known, code.split_at(1)) {
        (Some(dtype), ("c", _)) => (dtype.size(), dtype.size() / 2),
        (Some(dtype), _) => (dtype.size(), dtype.size()),
        (None, ("U", length)) => (length.parse::<usize>()?.saturating_mul(4), 4),
        (None, ("S", length)) => (length.parse()?, 1),
        (None, _) => bail!("its type {descr} has no counterpart in ONNX; Python objects are never loaded"),
    };
    ensure!(width > 0, "its elements have no size");
    // The header is not trusted with an allocation.
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    let needed = shape.iter().try_fold(width, |size, &length| size.checked_mul(length));
    ensure!(
        needed == Some(bytes.len()),
        "its header claims {descr}{shape:?}, but it has {} bytes",
        bytes.len()
    );

    if byte_order == ">" {
        bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
    }
    if is_fortran_order {
        let axes: Vec<_> = [width].into_iter().chain(shape.iter().copied()).collect();
        let element_last: Vec<_> = (1..axes.len()).chain([0]).collect();
        bytes = ArrayView::from_shape(IxDyn(&axes).f(), &bytes)?
            .permuted_axes(element_last)
            .iter()
            .copied()
            .collect();
    }
    Ok(match known {
        Some(dtype) => Tensor::from_raw_data(dtype, &shape, bytes)?,
        None => Tensor::new(
            &shape,
            bytes.chunks_exact(width).map(|text| decode(text, word)).collect::<Result<_>>()?,
        )?,
    })
}

/// Text in UTF-32 or UTF-8, padded with zeros.
fn decode(text: &[u8], word: usize) -> Result<String> {
    let text = if word == 4 {
        text.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code))).collect()
    } else {
        String::from_utf8(text.to_vec()).ok()
    };
    Ok(text.context("a string is not valid Unicode")?.trim_end_matches('\0').to_owned())
}

pub(super) fn write(writer: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    if tensor.dtype() == DType::String {
        let strings = tensor.as_slice::<String>()?;
        let length = strings.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
        write_header(writer, &format!("U{length}"), tensor.shape())?;
        let padded = strings.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(length));
        return Ok(writer.write_all(&padded.flat_map(|c| u32::from(c).to_le_bytes()).collect::<Vec<_>>())?);
    }
    let Some((code, _)) = CODES.iter().find(|(_, dtype)| *dtype == tensor.dtype()) else {
        bail!("NumPy has no type {}; to write .pb files, name a folder, ending in `/`", tensor.dtype());
    };
    write_header(writer, code, tensor.shape())?;
    Ok(writer.write_all(tensor.as_bytes()?)?)
}

fn write_header(writer: &mut dyn Write, code: &str, shape: &[usize]) -> Result<()> {
    let start = [MAGIC, &[1, 0]].concat();
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // With the length before it and a newline after it, the text pads the header to a multiple of 64 bytes.
    let length = (start.len() + 2 + text.len() + 1).next_multiple_of(64) - start.len() - 2;
    writer.write_all(&[&start[..], &u16::try_from(length)?.to_le_bytes()].concat())?;
    Ok(writeln!(writer, "{text:width$}", width = length - 1)?)
}
