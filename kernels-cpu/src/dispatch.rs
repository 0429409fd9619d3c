//! From a run-time element type to generic code.

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, which must be in a list or a named set:
///
/// ```text
/// dispatch!(x.dtype(), T in [f32, i64] => sum::<T>(x, y))
/// dispatch!(x.dtype(), T in floats => sum::<T>(x, y))
/// ```
///
/// The sets leave out `f16` and `bf16`, which are widened before they reach a kernel.
macro_rules! dispatch {
    ($dtype:expr, $T:ident in floats => $body:expr) => { dispatch!($dtype, $T in [f32, f64] => $body) };
    ($dtype:expr, $T:ident in integers => $body:expr) => {
        dispatch!($dtype, $T in [i8, i16, i32, i64, u8, u16, u32, u64] => $body)
    };
    ($dtype:expr, $T:ident in numbers => $body:expr) => {
        dispatch!($dtype, $T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64] => $body)
    };
    ($dtype:expr, $T:ident in [$($rust:ty),+] => $body:expr) => {
        match $dtype {
            $(dtype if dtype == <$rust as sardonyx_ir::Element>::DTYPE => {
                type $T = $rust;
                $body
            })+
            other => Err(sardonyx_ir::error!(Unsupported, "the operator does not take elements of type {other}")),
        }
    };
}

pub(crate) use dispatch;
