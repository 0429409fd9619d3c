//! A [`Kernel`](super::Kernel) written like a closure.

/// `kernel!(|s, x: &'a [f32]| -> f32 { ... })` is a kernel that captures the variable `x`.
///
/// A closure cannot be generic, so this declares a struct. Its body may name the instruction set `S`, and the
/// types of its captures may name the lifetime `'a`.
macro_rules! kernel {
    (|$s:ident $(, $name:ident: $ty:ty)*| $(-> $output:ty)? $body:block) => {{
        struct Captures<'a> {
            $($name: $ty,)*
            _lifetime: std::marker::PhantomData<&'a ()>,
        }
        impl<'a> $crate::simd::Kernel for Captures<'a> {
            type Output = $crate::simd::kernel!(@output $($output)?);

            #[inline(always)]
            fn run<S: $crate::simd::Simd>(self, $s: S) -> Self::Output {
                let Self { $($name,)* .. } = self;
                $body
            }
        }
        Captures { $($name,)* _lifetime: std::marker::PhantomData }
    }};
    (@output) => { () };
    (@output $output:ty) => { $output };
}
pub(crate) use kernel;
