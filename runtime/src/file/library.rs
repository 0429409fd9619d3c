//! Finding the program in a shared library that `sardonyx compile` wrote.

use sardonyx_ir::onnx::proto::Bytes;
use sardonyx_ir::{bail, ensure};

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
    let starts = segment_starts(file).unwrap_or_default();
    let is_program = |start: &&usize| file.get(**start..).is_some_and(|segment| segment.starts_with(MAGIC));
    if let Some(&start) = starts.iter().find(is_program) {
        return Ok(file.slice(start..));
    }
    let (size, last) = (file.len(), starts.into_iter().max().unwrap_or(0));
    ensure!(last <= size, Model, "the library is cut short, with {size} of at least {last} bytes");
    bail!(Model, "the file is a library or an executable, but holds no program from `sardonyx compile`")
}

fn segment_starts(file: &[u8]) -> Option<Vec<usize>> {
    let (table, count) = (file.get(number(file.get(32..40)?)..)?, number(file.get(56..58)?));
    Some(table.chunks_exact(SEGMENT_HEADER_BYTES).take(count).map(|header| number(&header[8..16])).collect())
}

/// Whether a file's name is that of a shared library, on any system.
#[doc(hidden)]
pub fn names_library(path: &std::path::Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unversioned = name.trim_end_matches(|end: char| end == '.' || end.is_ascii_digit());
    unversioned.ends_with(".so") || name.ends_with(".dylib") || name.ends_with(".dll")
}
