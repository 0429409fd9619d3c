//! Reading and writing a tensor's elements as slices, bytes and arrays.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ndarray::{ArrayViewD, ArrayViewMutD};

use super::storage::{Buffer, Storage};
use super::{DType, Element, Tensor, packing};
use crate::limits::collected;
use crate::{Result, bail, ensure, error};

impl Tensor {
    fn expect(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtype == dtype, "expected elements of type {dtype}, but the tensor is {self}");
        Ok(())
    }

    /// The elements, in row-major order.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        T::slice(self)
    }

    /// The elements, for writing.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        T::slice_mut(self)
    }

    /// The elements, for reading once: unlike [`as_slice`](Self::as_slice), it keeps no aligned copy of a file's bytes.
    #[doc(hidden)]
    pub fn read<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        self.expect(T::DTYPE)?;
        T::read(self)
    }

    /// The elements as an `ndarray` view.
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?).map_err(|cause| error!(Internal, "{cause}"))
    }

    /// The elements as a mutable `ndarray` view.
    pub fn as_array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = self.shape.clone();
        ArrayViewMutD::from_shape(&shape[..], self.as_mut_slice()?)
            .map_err(|cause| error!(Internal, "{cause}"))
    }

    fn byte_range(&self) -> Range<usize> {
        self.offset * self.dtype.size()..(self.offset + self.len()) * self.dtype.size()
    }

    /// The elements' bytes, at any alignment. Narrow types take a byte each, with signed integers extended.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        match &*self.storage {
            Storage::Encoded { bytes, decoded } if !self.dtype.is_packed() => {
                Ok(&decoded.get().map_or(&bytes[..], Buffer::bytes)[self.byte_range()])
            }
            _ => self.aligned_bytes(),
        }
    }

    pub(super) fn aligned_bytes(&self) -> Result<&[u8]> {
        let all = match &*self.storage {
            Storage::Owned(buffer) => buffer.bytes(),
            Storage::Lent(lent) => lent.bytes(),
            Storage::Growing(growing) => growing.dense()?.aligned_bytes()?,
            Storage::Device(remote) => remote.host_bytes(self.dtype)?,
            Storage::Strings(..) => bail!("{self} has no fixed-size elements"),
            Storage::Encoded { bytes, .. }
                if !self.dtype.is_packed() && bytes.as_ptr().addr().is_multiple_of(self.dtype.size()) =>
            {
                bytes
            }
            Storage::Encoded { bytes, decoded } => match decoded.get() {
                Some(buffer) => buffer.bytes(),
                None => {
                    let buffer = decode(self.dtype, bytes)?;
                    decoded.get_or_init(|| buffer).bytes()
                }
            },
        };
        Ok(&all[self.byte_range()])
    }

    /// The bytes of [`as_bytes`](Self::as_bytes), for writing.
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        let range = self.make_unique()?.byte_range();
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Owned(buffer)) => Ok(&mut buffer.bytes_mut()[range]),
            _ => bail!("strings have no fixed-size elements"),
        }
    }

    /// The elements laid out as ONNX's `raw_data`.
    pub fn to_raw_data(&self) -> Result<Bytes> {
        /// Keeps a tensor's memory alive for `Bytes`.
        struct Owner(Tensor);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes().unwrap_or_default()
            }
        }
        Ok(match &*self.storage {
            Storage::Encoded { bytes, .. } if !self.dtype.is_packed() => bytes.slice(self.byte_range()),
            Storage::Encoded { bytes, .. }
                if self.offset == 0 && bytes.len() * 8 == self.len() * self.dtype.bits() =>
            {
                bytes.clone()
            }
            Storage::Owned(_) if !self.dtype.is_packed() && !self.is_lent() => {
                Bytes::from_owner(Owner(self.clone()))
            }
            _ if self.dtype.is_packed() => packing::pack(self.dtype, self.as_bytes()?)?.into(),
            _ => collected(self.as_bytes()?.iter().copied())?.into(),
        })
    }

    pub(super) fn strings(&self) -> Result<&[String]> {
        let Storage::Strings(strings, _) = &*self.storage else { bail!("{self} does not hold strings") };
        Ok(&strings[self.offset..][..self.len()])
    }

    pub(super) fn strings_mut(&mut self) -> Result<&mut [String]> {
        let (offset, len) = (self.make_unique()?.offset, self.len());
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Strings(strings, _)) => Ok(&mut strings[offset..][..len]),
            _ => bail!("the tensor does not hold strings"),
        }
    }

    fn make_unique(&mut self) -> Result<&Self> {
        if Arc::strong_count(&self.storage) > 1
            || !matches!(*self.storage, Storage::Owned(_) | Storage::Strings(..))
        {
            *self = self.copied()?;
        }
        Ok(self)
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> Result<Buffer> {
    let mut buffer = Buffer::zeroed(bytes.len() * 8 / dtype.bits() * dtype.size())?;
    if dtype.is_packed() {
        packing::unpack(dtype, bytes, buffer.bytes_mut());
    } else {
        buffer.bytes_mut().copy_from_slice(bytes);
    }
    sardonyx_onnx_proto::release_pages(bytes);
    Ok(buffer)
}
