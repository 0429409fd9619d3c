//! Working out what some bytes are, once they have failed to decode as a model.

use prost::DecodeError;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::Defect;

const UNPACK: &str = "unpack it and name the .onnx file inside";
const EXPORT: &str = "export the model to ONNX from the framework that made it";
const FROM_PYTORCH: &str = "export the model with `torch.onnx.export`";
const FROM_TENSORFLOW: &str = "convert it with tf2onnx";
const IS_INPUT: &str = "it may be an input, given in the model's place";
const NAME_MODEL: &str = "name the .onnx file instead";

/// Formats that have fixed bytes at a fixed offset: the offset, the bytes, the format and the advice.
const SIGNATURES: &[(usize, &[u8], &str, &str)] = &[
    (0, b"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch the real file"),
    (0, b"GGUF", "a GGUF file", EXPORT),
    (4, b"TFL3", "a TensorFlow Lite model", FROM_TENSORFLOW),
    (4, b"ORTM", "in ONNX Runtime's own format", "use the .onnx file that it was made from"),
    (0, b"\x89HDF", "an HDF5 file, as Keras writes", FROM_TENSORFLOW),
    (0, b"\x1f\x8b", "compressed with gzip", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard", UNPACK),
    (0, b"\xfd7zXZ", "compressed with xz", UNPACK),
    (0, b"BZh", "compressed with bzip2", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"\x89PNG", "a PNG image", IS_INPUT),
    (0, b"\xff\xd8\xff", "a JPEG image", IS_INPUT),
    (0, b"GIF8", "a GIF image", IS_INPUT),
    (8, b"WEBP", "a WebP image", IS_INPUT),
    (8, b"WAVE", "a WAV recording", IS_INPUT),
    (0, b"\x93NUMPY", "a NumPy array", IS_INPUT),
];

/// `error` is `None` if the bytes decoded to a model without a graph.
pub(crate) fn diagnose(bytes: &[u8], error: Option<DecodeError>) -> Defect {
    if bytes.is_empty() {
        return Defect::Empty;
    }
    if let Some((format, advice)) = other_format(&bytes[..bytes.len().min(512)]) {
        return Defect::OtherFormat { format, advice };
    }
    if let Some(needed) = cut_short(bytes) {
        return Defect::Truncated { size: bytes.len() as u64, needed };
    }
    match error.map(|error| error.to_string()) {
        None => Defect::NoGraph,
        Some(reason) if reason.contains("recursion limit") => Defect::TooDeep,
        Some(reason) => Defect::Malformed(reason),
    }
}

fn other_format(head: &[u8]) -> Option<(&'static str, &'static str)> {
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let mentions = |word: &[u8]| head.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word));
    if let Some(&(_, _, format, advice)) = SIGNATURES.iter().find(|(offset, magic, ..)| has(*offset, magic)) {
        return Some((format, advice));
    }
    Some(match head {
        [b'P', b'K', 3, 4, ..] if mentions(b".pkl") => ("a PyTorch checkpoint (a zip archive)", FROM_PYTORCH),
        [b'P', b'K', 3, 4, ..] if mentions(b".npy") => ("a zip archive of NumPy arrays", IS_INPUT),
        [b'P', b'K', 3, 4, ..] => ("a zip archive", UNPACK),
        // A 64-bit length, then that much JSON.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => ("a safetensors file (weights without a graph)", EXPORT),
        [0x80, 2..=5, ..] => ("a Python pickle, as PyTorch and scikit-learn write", EXPORT),
        _ if !is_text(head) => return None,
        _ if mentions(b"<!doctype html") || mentions(b"<html") => {
            ("an HTML page", "download the file itself rather than the page that shows it")
        }
        _ => match head.trim_ascii_start() {
            [b'{' | b'[', ..] => ("JSON text", NAME_MODEL),
            _ => ("text", NAME_MODEL),
        },
    })
}

fn is_text(head: &[u8]) -> bool {
    // The last character may have been cut in two.
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    is_utf8 && head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// If the bytes start as every model does, with `ir_version`, and end within a field: where that would end.
fn cut_short(bytes: &[u8]) -> Option<u64> {
    if bytes.first() != Some(&0x08) {
        return None;
    }
    let size = bytes.len() as u64;
    let mut rest = bytes;
    while !rest.is_empty() {
        match skip_header(&mut rest) {
            Ok(None) => return None,
            Ok(Some(length)) if length <= rest.len() as u64 => rest = &rest[length as usize..],
            Ok(Some(length)) => return (size - rest.len() as u64).checked_add(length),
            Err(_) => return rest.is_empty().then_some(size + 1),
        }
    }
    None
}

/// Steps to a field's payload and returns its length, unless no field of a model has that wire type.
fn skip_header(rest: &mut &[u8]) -> Result<Option<u64>, DecodeError> {
    Ok(match decode_key(rest)?.1 {
        WireType::Varint => decode_varint(rest).map(|_| Some(0))?,
        WireType::LengthDelimited => Some(decode_varint(rest)?),
        _ => None,
    })
}
