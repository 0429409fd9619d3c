//! Every element type through code that only copies elements, or that only knows `f32` and `f64`.

use num_traits::AsPrimitive;

use crate::prelude::*;
use crate::real::Real;

/// Evaluates `$body` with a tensor rebound to a slice, and another to a mutable one, of opaque elements.
macro_rules! with_opaque {
    (|$x:ident, $y:ident| $body:expr) => { with_opaque!(@widths $x $y $body; 1 2 4 8 16) };
    (@widths $x:ident $y:ident $body:expr; $($width:literal)+) => {
        match $x.dtype().size() {
            $($width => {
                let ($x, $y) = ($x.as_bytes()?.as_chunks::<$width>().0, $y.as_bytes_mut()?.as_chunks_mut::<$width>().0);
                $body
            })+
            _ => {
                let ($x, $y) = ($x.as_slice::<String>()?, $y.as_mut_slice::<String>()?);
                $body
            }
        }
    };
}
pub(super) use with_opaque;

type Linear<'a> = &'a dyn Fn(&Tensor, &mut Tensor) -> Result<()>;

/// Applies a linear map, which takes `f32` and `f64`, to any numbers. Integers round and saturate.
pub(super) fn through_reals(cpu: &Cpu, x: &Tensor, y: &mut Tensor, map: Linear<'_>) -> Result<()> {
    match x.dtype() {
        DType::F32 | DType::F64 => map(x, y),
        DType::Complex64 => by_parts::<f32>(x, y, map),
        DType::Complex128 => by_parts::<f64>(x, y, map),
        dtype if dtype.size() <= 2 => {
            dispatch!(dtype, T in [u8, i8, u16, i16] => rounded::<T, f32>(cpu, x, y, map))
        }
        dtype => dispatch!(dtype, T in [u32, i32, u64, i64] => rounded::<T, f64>(cpu, x, y, map)),
    }
}

fn rounded<T, R>(cpu: &Cpu, x: &Tensor, y: &mut Tensor, map: Linear<'_>) -> Result<()>
where
    T: Element + AsPrimitive<R>,
    R: Real,
    f64: AsPrimitive<T>,
{
    let (mut wide, mut result) = (Tensor::zeros(R::DTYPE, x.shape())?, Tensor::zeros(R::DTYPE, y.shape())?);
    convert(cpu, x.as_slice()?, wide.as_mut_slice()?, T::as_);
    map(&wide, &mut result)?;
    convert(cpu, result.as_slice()?, y.as_mut_slice()?, |value: R| value.into().round_ties_even().as_());
    Ok(())
}

fn convert<A: Copy + Sync, B: Send>(cpu: &Cpu, from: &[A], to: &mut [B], convert: impl Fn(A) -> B + Sync) {
    cpu.pool.for_each_rows(to, 1, 2, |first, part| {
        part.iter_mut().zip(&from[first..]).for_each(|(to, &from)| *to = convert(from));
    });
}

fn by_parts<R: Real>(x: &Tensor, y: &mut Tensor, map: Linear<'_>) -> Result<()> {
    let pairs: Vec<[R; 2]> = bytemuck::pod_collect_to_vec(x.as_bytes()?);
    let mut result = Tensor::zeros(R::DTYPE, y.shape())?;
    for part in 0..2 {
        map(&Tensor::new(x.shape(), pairs.iter().map(|pair| pair[part]).into_vec())?, &mut result)?;
        let parts = y.as_bytes_mut()?.chunks_mut(size_of::<R>()).skip(part).step_by(2);
        parts.zip(result.as_bytes()?.chunks(size_of::<R>())).for_each(|(to, from)| to.copy_from_slice(from));
    }
    Ok(())
}
