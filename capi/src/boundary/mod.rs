//! The one way across the boundary: null checks, conversions, panics and the last error.

mod arguments;
mod results;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use arguments::{Argument, Buffer, Memory};
pub(crate) use results::{Output, c_string, to_json};
use sardonyx::Result;
use sardonyx::ir::{ensure, error};

use crate::status::Status;

/// Exports Rust functions to C, and describes them to the generator of the header.
///
/// Each parameter is an [`Argument`]; an array names with `#[count]` the parameter that follows it with its length. The
/// result is an [`Output`], which is written through the last parameter that `#[gives]` names.
macro_rules! api {
    ($(
        $(#[doc = $doc:literal])+
        $(#[gives($out:ident)])?
        fn $name:ident($($(#[count($count:ident)])? $argument:ident: $ty:ty),* $(,)?) -> Result<$output:ty> $body:block
    )+) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(
                $($argument: <$ty as $crate::boundary::Argument>::Raw, $($count: usize,)?)*
                $($out: *mut <$output as $crate::boundary::Output>::Raw)?
            ) -> $crate::status::Status {
                fn body($($argument: $ty),*) -> Result<$output> $body

                // The result is written last, since it may take the place of an item of an array.
                let status = $crate::boundary::guard(stringify!($name), &|| {
                    $($crate::boundary::require(stringify!($out), $out.is_null())?;)?
                    $(
                        let is_missing = <$ty as $crate::boundary::Argument>::is_missing($argument, 1 $(* $count)?);
                        $crate::boundary::require(stringify!($argument), is_missing)?;
                    )*
                    $(
                        // SAFETY: it is not missing, and the header states the rest of the contract.
                        let $argument = unsafe { <$ty as $crate::boundary::Argument>::from_raw($argument, 1 $(* $count)?) };
                        let $argument = $argument.map_err(|error| error.note(concat!("for `", stringify!($argument), "`")))?;
                    )*
                    let _result = body($($argument),*)?;
                    $(
                        let raw = $crate::boundary::Output::into_raw(_result)?;
                        // SAFETY: the caller gives room for the result.
                        unsafe { $out.write(raw) };
                    )?
                    Ok(())
                });
                $(if status != $crate::status::Status::OK && !$out.is_null() {
                    // SAFETY: as above.
                    unsafe { $out.write_bytes(0, 1) };
                })?
                status
            }
        )+

        #[cfg(test)]
        pub(crate) fn functions() -> Vec<$crate::header::Function> {
            use $crate::header::{Function, Parameter, probe};
            vec![$(Function {
                name: stringify!($name),
                doc: &[$($doc),+],
                parameters: vec![
                    $(Parameter::of::<$ty>(stringify!($argument)), $(Parameter::of::<usize>(stringify!($count)),)?)*
                    $(Parameter::result::<$output>(stringify!($out)))?
                ],
                // SAFETY: some required pointer is null, or else every pointer is, so no other is read.
                call: |is_null| unsafe {
                    $name(
                        $(probe(is_null(stringify!($argument))), $(probe(is_null(stringify!($count))),)?)*
                        $(probe(is_null(stringify!($out))))?
                    )
                },
            }),+]
        }
    };
}

/// Turns an error or a panic into a status and the thread's last error.
pub(crate) fn guard(function: &str, body: &dyn Fn() -> Result<()>) -> Status {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "the engine panicked: {}", message.unwrap_or("there is no message")))
    });
    outcome.map_or_else(|error| Status::report(function, &error), |()| Status::OK)
}

pub(crate) fn require(name: &str, is_missing: bool) -> Result<()> {
    ensure!(!is_missing, Options, "`{name}` is null");
    Ok(())
}

/// The item at a caller's index.
pub(crate) fn item<T>(items: &[T], index: usize) -> Result<&T> {
    items.get(index).ok_or_else(|| error!(Options, "the index is {index}, but must be below {}", items.len()))
}

/// The item that a caller names. As in a run, TensorFlow's `node:0` stands for `node`.
pub(crate) fn named<'a, T>(items: &'a [T], name_of: fn(&T) -> &str, name: &str) -> Result<&'a T> {
    let find = |name: &str| items.iter().find(|item| name_of(item) == name);
    find(name).or_else(|| find(name.strip_suffix(":0")?)).ok_or_else(|| {
        error!(Options, "{name:?} is not among {:?}", Vec::from_iter(items.iter().map(name_of)))
    })
}
