//! Finding the program in a shared library that `sardonyx compile` wrote.

use sardonyx_ir::error;
use sardonyx_ir::onnx::proto::Bytes;

use super::encoding::{MAGIC, number};
use crate::Result;

/// The signature of an ELF file with 64-bit, little-endian fields.
const ELF: &[u8] = b"\x7fELF\x02\x01";
const SEGMENT_HEADER_BYTES: usize = 56;

pub(super) fn is_library(file: &[u8]) -> bool {
    file.starts_with(ELF)
}

/// The segment that is an `.sdx` file. Stripping may move a segment, but unlike a section it is never dropped.
pub(super) fn program(file: &Bytes) -> Result<Bytes> {
    let find = || {
        let (table, count) = (file.get(number(file.get(32..40)?)..)?, number(file.get(56..58)?));
        let mut starts =
            table.chunks_exact(SEGMENT_HEADER_BYTES).take(count).map(|header| number(&header[8..16]));
        starts.find(|&start| file.get(start..).is_some_and(|segment| segment.starts_with(MAGIC)))
    };
    let start = find().ok_or_else(|| {
        error!(Model, "the file is a library or an executable, but holds no program from `sardonyx compile`")
    })?;
    Ok(file.slice(start..))
}
