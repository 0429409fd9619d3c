//! The two ways in which sections are laid out in a file.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use sardonyx_ir::ensure;
use sardonyx_ir::onnx::proto::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::archive::{Archive, Section, damaged};
use super::library;
use crate::Result;

const VERSION: u32 = 1;
/// A transfer that changes line ends or clears high bits changes this too.
pub(super) const MAGIC: &[u8; 8] = b"\x89SDX\r\n\x1a\n";
/// The magic, the version and the number of sections.
const HEADER_BYTES: usize = 16;
/// An offset, a length and a checksum.
const ENTRY_BYTES: usize = 20;
/// A cache line, so that packed weights are used where they lie.
const ALIGNMENT: usize = 64;

#[derive(Deserialize)]
struct JsonVersion {
    sardonyx: u32,
}

#[derive(Serialize, Deserialize)]
struct Json<'a> {
    sardonyx: u32,
    #[serde(borrow)]
    manifest: &'a RawValue,
    checksums: Vec<u32>,
    /// All but the manifest.
    sections: Vec<String>,
}

fn check_version(version: u32) -> Result<()> {
    ensure!(
        version <= VERSION,
        Unsupported,
        "the .sdx file has version {version}, but this release reads up to {VERSION}"
    );
    if version == 0 { Err(damaged("its version is 0")) } else { Ok(()) }
}

/// A little-endian number. One that is too large to be a size is the largest.
pub(super) fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |sum: usize, &byte| sum.saturating_mul(256).saturating_add(byte.into()))
}

impl Archive {
    /// The sections of a file, unless it is of another kind.
    pub(super) fn read(bytes: &Bytes) -> Result<Option<Self>> {
        let json = bytes.trim_ascii_start().strip_prefix(b"{");
        let sections = if bytes.starts_with(MAGIC) {
            read_binary(bytes)?
        } else if library::is_library(bytes) {
            read_binary(&library::program(bytes)?)?
        } else if json.is_some_and(|rest| rest.trim_ascii_start().starts_with(br#""sardonyx""#)) {
            read_json(bytes)?
        } else {
            return Ok(None);
        };
        Ok(Some(Self::of(sections)))
    }

    pub(super) fn write_binary(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut header =
            [&MAGIC[..], &VERSION.to_le_bytes(), &(self.sections.len() as u32).to_le_bytes()].concat();
        let mut end = HEADER_BYTES + self.sections.len() * ENTRY_BYTES + size_of::<u32>();
        for Section { bytes, checksum } in &self.sections {
            let offset = end.next_multiple_of(ALIGNMENT);
            header.extend([offset, bytes.len()].into_iter().flat_map(|size| (size as u64).to_le_bytes()));
            header.extend(checksum.to_le_bytes());
            end = offset + bytes.len();
        }
        header.extend(crc32fast::hash(&header).to_le_bytes());
        let mut written = 0usize;
        for bytes in [&header[..]].into_iter().chain(self.sections.iter().map(|section| &section.bytes[..])) {
            let padding = written.next_multiple_of(ALIGNMENT) - written;
            out.write_all(&[0; ALIGNMENT][..padding])?;
            out.write_all(bytes)?;
            written += padding + bytes.len();
        }
        Ok(())
    }

    pub(super) fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let (manifest, others) = self.sections.split_last().ok_or(io::ErrorKind::InvalidInput)?;
        let json = Json {
            sardonyx: VERSION,
            manifest: serde_json::from_slice(&manifest.bytes)?,
            checksums: self.sections.iter().map(|section| section.checksum).collect(),
            sections: others.iter().map(|section| BASE64_STANDARD.encode(&section.bytes)).collect(),
        };
        serde_json::to_writer_pretty(&mut *out, &json)?;
        writeln!(out)
    }
}

fn read_binary(file: &Bytes) -> Result<Vec<Section>> {
    let part = |start: usize, len: usize| {
        let end = start.saturating_add(len);
        if end <= file.len() {
            Ok(file.slice(start..end))
        } else {
            Err(damaged(format!("it is cut short, with {} of at least {end} bytes", file.len())))
        }
    };
    check_version(number(&part(MAGIC.len(), 4)?) as u32)?;
    let table = part(HEADER_BYTES, number(&part(MAGIC.len() + 4, 4)?).saturating_mul(ENTRY_BYTES))?;
    let end = HEADER_BYTES + table.len();
    if number(&part(end, 4)?) as u32 != crc32fast::hash(&file[..end]) {
        return Err(damaged("its table of sections has the wrong checksum"));
    }
    let section = |entry: &[u8]| {
        Ok(Section {
            bytes: part(number(&entry[..8]), number(&entry[8..16]))?,
            checksum: number(&entry[16..]) as u32,
        })
    };
    table.chunks_exact(ENTRY_BYTES).map(section).collect()
}

fn read_json(file: &[u8]) -> Result<Vec<Section>> {
    check_version(serde_json::from_slice::<JsonVersion>(file).map_err(damaged)?.sardonyx)?;
    let Json { manifest, checksums, sections, .. } = serde_json::from_slice(file).map_err(damaged)?;
    if checksums.len() != sections.len() + 1 {
        return Err(damaged(format!(
            "it has {} checksums for {} sections",
            checksums.len(),
            sections.len() + 1
        )));
    }
    let decoded = sections.iter().map(|text| BASE64_STANDARD.decode(text).map_err(damaged));
    let all = decoded.chain([Ok(manifest.get().as_bytes().to_vec())]).zip(checksums);
    all.map(|(bytes, checksum)| Ok(Section { bytes: bytes?.into(), checksum })).collect()
}
