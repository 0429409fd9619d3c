//! What C passes, as Rust's types.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;

use sardonyx::Result;
use sardonyx::ir::{ensure, error};

use crate::handles::Handle;

/// A parameter's type. `count` is the length of an array, and otherwise 1.
pub(crate) trait Argument: Sized {
    type Raw: Copy;

    /// Whether it is a null pointer where one is not allowed.
    fn is_missing(_raw: Self::Raw, _count: usize) -> bool {
        false
    }

    /// # Safety
    /// It must not be missing, and must point to what the header says for as long as the result lives.
    unsafe fn from_raw(raw: Self::Raw, count: usize) -> Result<Self>;
}

macro_rules! plain_arguments {
    ($($ty:ty),*) => {$(
        impl Argument for $ty {
            type Raw = Self;

            unsafe fn from_raw(raw: Self, _: usize) -> Result<Self> {
                Ok(raw)
            }
        }
    )*};
}

plain_arguments!(bool, usize, u64, *mut c_void, crate::module::Instruction);

/// Implements [`Argument`] for a pointer, which may be null only as an empty array.
macro_rules! pointer_arguments {
    ($([$($generics:tt)*] $ty:ty = |$raw:ident: $raw_ty:ty, $count:pat_param| $convert:expr;)*) => {$(
        impl<$($generics)*> Argument for $ty {
            type Raw = $raw_ty;

            fn is_missing(raw: Self::Raw, count: usize) -> bool {
                raw.is_null() && count > 0
            }

            unsafe fn from_raw($raw: Self::Raw, $count: usize) -> Result<Self> {
                // SAFETY: the caller vouches for the pointer.
                unsafe { $convert }
            }
        }
    )*};
}

pointer_arguments! {
    [T: Handle] &T = |raw: *const T, _| Ok(&*raw);
    [T: Handle] &mut T = |raw: *mut T, _| Ok(&mut *raw);
    [T: Handle] Box<T> = |raw: *mut T, _| Ok(Box::from_raw(raw));
    [] CString = |raw: *mut c_char, _| Ok(CString::from_raw(raw));
    [] &str = |raw: *const c_char, _| utf8(CStr::from_ptr(raw));
    [] &Path = |raw: *const c_char, _| path(CStr::from_ptr(raw));
    [] &[u8] = |raw: *const c_void, count| slice(raw.cast(), count);
    [A: Argument] Vec<A> = |raw: *const A::Raw, count| items(slice(raw, count)?);
}

/// Null is `None`.
impl<A: Argument> Argument for Option<A> {
    type Raw = A::Raw;

    unsafe fn from_raw(raw: A::Raw, count: usize) -> Result<Self> {
        // SAFETY: it is not missing, and the caller vouches for the rest.
        (!A::is_missing(raw, count)).then(|| unsafe { A::from_raw(raw, count) }).transpose()
    }
}

fn utf8(text: &CStr) -> Result<&str> {
    text.to_str().map_err(|_| error!(Options, "{text:?} is not UTF-8"))
}

#[cfg(unix)]
fn path(text: &CStr) -> Result<&Path> {
    Ok(Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(text.to_bytes())))
}

#[cfg(not(unix))]
fn path(text: &CStr) -> Result<&Path> {
    utf8(text).map(Path::new)
}

fn check_count<T>(count: usize) -> Result<()> {
    ensure!(count <= isize::MAX as usize / size_of::<T>(), Options, "no array has {count} items");
    Ok(())
}

/// # Safety
/// Unless `count` is 0, `start` must point to so many items.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    check_count::<T>(count)?;
    // SAFETY: the caller vouches for the items.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } })
}

/// # Safety
/// Each item must be missing, or as [`Argument::from_raw`] asks.
unsafe fn items<A: Argument>(raw: &[A::Raw]) -> Result<Vec<A>> {
    let convert = |(index, &item)| {
        ensure!(!A::is_missing(item, 1), Options, "item {index} is null");
        // SAFETY: the caller vouches for an item that is not missing.
        unsafe { A::from_raw(item, 1) }
    };
    raw.iter().enumerate().map(convert).collect()
}

/// A caller's array for a list of results.
pub(crate) struct Buffer<T> {
    start: *mut T,
    capacity: usize,
}

impl<T> Buffer<T> {
    /// Writes as many items as fit, and returns how many there are.
    pub(crate) fn fill(self, items: Vec<T>) -> usize {
        let count = items.len();
        for (index, item) in items.into_iter().take(self.capacity).enumerate() {
            // SAFETY: the array has room for `capacity` items.
            unsafe { self.start.add(index).write(item) };
        }
        count
    }
}

impl<T> Argument for Buffer<T> {
    type Raw = *mut T;

    fn is_missing(start: *mut T, capacity: usize) -> bool {
        start.is_null() && capacity > 0
    }

    unsafe fn from_raw(start: *mut T, capacity: usize) -> Result<Self> {
        Ok(Self { start, capacity })
    }
}

/// A caller's bytes that a handle goes on using after the call.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
}

impl Argument for Memory {
    type Raw = *mut c_void;

    fn is_missing(start: *mut c_void, len: usize) -> bool {
        start.is_null() && len > 0
    }

    unsafe fn from_raw(start: *mut c_void, len: usize) -> Result<Self> {
        check_count::<u8>(len)?;
        Ok(Self { start: if start.is_null() { std::ptr::dangling_mut() } else { start.cast() }, len })
    }
}
