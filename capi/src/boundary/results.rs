//! What C is given.

use std::ffi::{CString, c_char, c_void};

use sardonyx::Result;
use sardonyx::ir::error;

use crate::handles::Handle;

/// A result's type. All zeros must be a valid `Raw`, since that is what a failed call leaves.
pub(crate) trait Output {
    type Raw;

    fn into_raw(self) -> Result<Self::Raw>;
}

macro_rules! plain_outputs {
    ($($ty:ty),*) => {$(
        impl Output for $ty {
            type Raw = Self;

            fn into_raw(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}

plain_outputs!(bool, usize, *const c_void, *mut c_void);
plain_outputs!(crate::module::Instruction, crate::module::Kind, crate::shape::RawDimension);

impl<T: Handle> Output for T {
    type Raw = *mut T;

    fn into_raw(self) -> Result<*mut T> {
        Ok(Box::into_raw(Box::new(self)))
    }
}

impl Output for String {
    type Raw = *mut c_char;

    fn into_raw(self) -> Result<*mut c_char> {
        c_string(&self).map(CString::into_raw)
    }
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| error!(Unsupported, "{text:?} has a zero byte, which would end a C string"))
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| error!(Internal, "{cause}"))
}
