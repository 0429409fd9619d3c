//! A kernel's only parameter: a struct, laid out as C lays it out.

use sardonyx_ir::{Result, error};

use crate::Address;
use crate::call::Operand;
use crate::command::Place;

/// The bytes of the struct, whose pointers are filled in once the buffers have addresses.
#[derive(Default)]
pub(crate) struct Arguments {
    bytes: Vec<u8>,
    pointers: Vec<(usize, Place)>,
}

impl Arguments {
    pub(crate) fn push(&mut self, field: &dyn Argument) -> &mut Self {
        field.append_to(self);
        self
    }

    /// Pads, as C does before and after a nested struct whose widest field has this size.
    pub(crate) fn align(&mut self, bytes: usize) -> &mut Self {
        self.bytes.resize(self.bytes.len().next_multiple_of(bytes), 0);
        self
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.pointers.iter().map(|&(_, place)| place)
    }

    pub(crate) fn resolve(&self, buffers: &[Address]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(at, place) in &self.pointers {
            bytes[at..][..size_of::<Address>()].copy_from_slice(&place.address(buffers).to_le_bytes());
        }
        bytes
    }
}

/// One or more fields.
pub(crate) trait Argument {
    fn append_to(&self, arguments: &mut Arguments);
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Argument for $number {
            fn append_to(&self, arguments: &mut Arguments) {
                arguments.align(size_of::<Self>()).bytes.extend(self.to_le_bytes());
            }
        }
    )+};
}
numbers!(i32, u32, i64, u64, f32, f64);

/// An `i64`.
impl Argument for usize {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&(*self as u64));
    }
}

/// An `int`.
impl Argument for bool {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&i32::from(*self));
    }
}

/// A pointer.
impl Argument for Operand {
    fn append_to(&self, arguments: &mut Arguments) {
        let at = arguments.align(size_of::<Address>()).bytes.len();
        arguments.push(&0u64).pointers.push((at, self.place));
    }
}

/// A pointer that may be null.
impl Argument for Option<Operand> {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(self.as_ref().map_or(&0u64, |operand| operand));
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    fn append_to(&self, arguments: &mut Arguments) {
        self.iter().for_each(|item| item.append_to(arguments));
    }
}

/// An array whose length the source defines.
impl<T: Argument> Argument for Vec<T> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.iter().for_each(|item| item.append_to(arguments));
    }
}

/// A size for a kernel that counts in 32 bits.
pub(crate) fn int(size: usize) -> Result<i32> {
    i32::try_from(size).map_err(|_| error!(Unsupported, "{size} is more than this GPU kernel can count"))
}
