//! The Rust types that can be a tensor's elements.

use std::borrow::Cow;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::storage::{Buffer, Storage};
use super::view::Elements;
use super::{DType, Tensor};
use crate::limits::{Charge, filled};
use crate::{Result, error};

/// A Rust type that corresponds to a [`DType`]. The narrow floats and integers have none: use their bytes.
pub trait Element: Sealed + Clone + Default + PartialEq + std::fmt::Debug + Send + Sync + 'static {
    /// The element type.
    const DTYPE: DType;
}

/// How each element type reaches storage. The callers have checked the tensor's type.
pub trait Sealed: Sized + Clone {
    fn store(elements: Vec<Self>) -> Storage;
    fn borrow(elements: &[Self]) -> Elements<'_>;
    fn slice(tensor: &Tensor) -> Result<&[Self]>;
    fn slice_mut(tensor: &mut Tensor) -> Result<&mut [Self]>;
    /// Reads the elements without leaving a decoded copy in the tensor.
    fn read(tensor: &Tensor) -> Result<Cow<'_, [Self]>> {
        Self::slice(tensor).map(Cow::Borrowed)
    }
}

fn miscast(cause: impl std::fmt::Display) -> crate::Error {
    error!(Internal, "a tensor's bytes are not valid elements: {cause}")
}

macro_rules! plain_elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl Sealed for $rust {
            fn store(elements: Vec<Self>) -> Storage {
                Storage::Owned(Buffer::adopt(elements))
            }
            fn borrow(elements: &[Self]) -> Elements<'_> {
                Elements::Bytes(bytemuck::cast_slice(elements))
            }
            fn slice(tensor: &Tensor) -> Result<&[Self]> {
                bytemuck::try_cast_slice(tensor.aligned_bytes()?).map_err(miscast)
            }
            fn slice_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
                bytemuck::try_cast_slice_mut(tensor.as_bytes_mut()?).map_err(miscast)
            }
            fn read(tensor: &Tensor) -> Result<Cow<'_, [Self]>> {
                let bytes = tensor.as_bytes()?;
                if let Ok(aligned) = bytemuck::try_cast_slice(bytes) {
                    return Ok(Cow::Borrowed(aligned));
                }
                let mut copy = filled(Self::default(), tensor.len())?;
                bytemuck::cast_slice_mut(&mut copy).copy_from_slice(bytes);
                Ok(Cow::Owned(copy))
            }
        }
    )*};
}

plain_elements! {
    f32 => F32, f64 => F64, f16 => F16, bf16 => BF16, Complex32 => Complex64, Complex64 => Complex128,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Sealed for bool {
    fn store(elements: Vec<Self>) -> Storage {
        Storage::Owned(Buffer::adopt(elements))
    }
    fn borrow(elements: &[Self]) -> Elements<'_> {
        Elements::Bytes(bytemuck::cast_slice(elements))
    }
    fn slice(tensor: &Tensor) -> Result<&[Self]> {
        bytemuck::checked::try_cast_slice(tensor.as_bytes()?).map_err(miscast)
    }
    fn slice_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
        // A recycled buffer holds arbitrary bytes.
        let bytes = tensor.as_bytes_mut()?;
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        bytemuck::checked::try_cast_slice_mut(bytes).map_err(miscast)
    }
}

impl Element for String {
    const DTYPE: DType = DType::String;
}

impl Sealed for String {
    fn store(elements: Vec<Self>) -> Storage {
        Storage::Strings(elements, Charge::default())
    }
    fn borrow(elements: &[Self]) -> Elements<'_> {
        Elements::Strings(elements)
    }
    fn slice(tensor: &Tensor) -> Result<&[Self]> {
        tensor.strings()
    }
    fn slice_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
        tensor.strings_mut()
    }
}
