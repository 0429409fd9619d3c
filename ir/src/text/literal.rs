//! Names and tensors as text.

use std::fmt;

use num_complex::{Complex32, Complex64};

use crate::{DType, Result, Tensor};

/// Writes a name, in quotes unless it is an identifier.
pub(crate) fn write_name(f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
    let plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain { f.write_str(name) } else { write!(f, "{name:?}") }
}

/// Writes `f32[2]{0.5, 1.0}`, with `..` for the elements past `limit`. Equal elements are written once.
pub(crate) fn write_tensor(f: &mut fmt::Formatter<'_>, tensor: &Tensor, limit: usize) -> fmt::Result {
    let repeats = tensor.len() <= limit && is_uniform(tensor);
    let shown =
        tensor.part(0, &[tensor.len().min(if repeats { 1 } else { limit })]).and_then(|head| elements(&head));
    let mut shown = shown.map_err(|_| fmt::Error)?;
    shown.extend((tensor.len() > limit).then(|| "..".to_owned()));
    write!(f, "{tensor}{{{}}}", shown.join(", "))
}

/// Whether all elements have the same bits.
fn is_uniform(tensor: &Tensor) -> bool {
    let size = tensor.dtype().size();
    tensor.as_bytes().is_ok_and(|bytes| bytes.get(size..).is_some_and(|later| bytes.starts_with(later)))
}

fn elements(tensor: &Tensor) -> Result<Vec<String>> {
    fn each(items: impl IntoIterator<Item = impl fmt::Debug>) -> Vec<String> {
        items.into_iter().map(|item| format!("{item:?}")).collect()
    }
    Ok(match tensor.dtype() {
        DType::String => each(tensor.as_slice::<String>()?),
        DType::Bool => each(tensor.as_slice::<bool>()?),
        DType::U64 => each(tensor.read::<u64>()?.iter()),
        DType::F64 => each(tensor.to_f64s()?),
        DType::Complex64 => each(tensor.read::<Complex32>()?.iter().map(|z| (z.re, z.im))),
        DType::Complex128 => each(tensor.read::<Complex64>()?.iter().map(|z| (z.re, z.im))),
        dtype if dtype.is_integer() => each(tensor.to_i64s()?),
        _ => each(tensor.to_f64s()?.into_iter().map(|x| x as f32)),
    })
}
