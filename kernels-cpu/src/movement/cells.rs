//! Elements as opaque cells, so that code which only moves them is built once for each width.

use std::borrow::Cow;

use crate::prelude::*;

/// An element that is moved without being looked at: some bytes at any alignment, or a string.
pub(crate) trait Cell: Clone + Default + Send + Sync + 'static {
    /// A tensor's elements. Those of a mapped file are read where they lie.
    fn of(tensor: &Tensor) -> Result<&[Self]>;
    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]>;
}

impl<const N: usize> Cell for [u8; N]
where
    Self: Default,
{
    fn of(tensor: &Tensor) -> Result<&[Self]> {
        Ok(tensor.as_bytes()?.as_chunks().0)
    }

    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
        Ok(tensor.as_bytes_mut()?.as_chunks_mut().0)
    }
}

impl Cell for String {
    fn of(tensor: &Tensor) -> Result<&[Self]> {
        tensor.as_slice()
    }

    fn of_mut(tensor: &mut Tensor) -> Result<&mut [Self]> {
        tensor.as_mut_slice()
    }
}

/// Evaluates `$body` with `$T` as the [`Cell`] of `$dtype`.
macro_rules! by_width {
    ($dtype:expr, $T:ident => $body:expr) => {
        by_width!($dtype, $T => $body, 1 2 4 8 16)
    };
    ($dtype:expr, $T:ident => $body:expr, $($width:literal)+) => {
        match $dtype.size() {
            $($width => {
                type $T = [u8; $width];
                $body
            })+
            _ => {
                type $T = String;
                $body
            }
        }
    };
}

pub(crate) use by_width;

/// `clone_from_slice` without the call to `memcpy` for a single element.
#[inline(always)]
pub(crate) fn copy<T: Cell>(to: &mut [T], from: &[T]) {
    match (to, from) {
        ([to], [from]) => to.clone_from(from),
        (to, from) => to.clone_from_slice(from),
    }
}

/// Cuts a thread's share of the output, which begins at element `first`, where runs of `run` elements end.
/// Each piece comes with its run's number and its position within that run.
pub(crate) fn pieces<T>(
    share: &mut [T],
    first: usize,
    run: usize,
) -> impl Iterator<Item = (usize, usize, &mut [T])> {
    let (number, mut within, mut rest) = (first / run, first % run, share);
    (number..).map_while(move |number| {
        let piece = rest.split_off_mut(..rest.len().min(run - within)).filter(|piece| !piece.is_empty())?;
        Some((number, std::mem::take(&mut within), piece))
    })
}

/// Fills `output` with runs of `run` elements, of which the `k`th begins at `source(k)` in `input`.
pub(crate) fn copy_runs<T: Cell>(
    cpu: &Cpu,
    input: &[T],
    output: &mut [T],
    run: usize,
    source: impl Fn(usize) -> usize + Sync,
) {
    cpu.pool.for_each_rows(output, 1, 1, |first, share| {
        for (number, within, piece) in pieces(share, first, run) {
            copy(piece, &input[source(number) + within..][..piece.len()]);
        }
    });
}

/// Sets every element to the first of `value`, or to zero if there is none.
pub(crate) fn fill(cpu: &Cpu, output: &mut Tensor, value: Option<&Tensor>) -> Result<()> {
    by_width!(output.dtype(), T => {
        let value = first_or_zero::<T>(value)?;
        cpu.pool.for_each_rows(T::of_mut(output)?, 1, 1, |_, share| share.fill(T::clone(&value)));
    });
    Ok(())
}

pub(crate) fn first_or_zero<T: Cell>(tensor: Option<&Tensor>) -> Result<T> {
    Ok(tensor.map(T::of).transpose()?.and_then(<[T]>::first).cloned().unwrap_or_default())
}

/// The number of elements before an axis, along it and after it.
pub(crate) fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Gives a result a shape that depends on the data, and has `write` produce its elements.
pub(crate) fn produce(
    outputs: &mut Outputs<'_>,
    index: usize,
    shape: &[usize],
    write: impl FnOnce(&mut Tensor) -> Result<()>,
) -> Result<()> {
    let destination = &mut outputs.0[index];
    let dtype = destination.dtype.ok_or_else(|| error!(Internal, "the result is not a tensor"))?;
    let mut tensor = Tensor::recycle(destination.spare.take(), dtype, shape)?;
    if !tensor.is_empty() {
        write(&mut tensor)?;
    }
    outputs.set(index, tensor);
    Ok(())
}

/// The elements of a tensor of indices or lengths, which are copied only if they are not `i64`.
pub(crate) fn integers(tensor: &Tensor) -> Result<Cow<'_, [i64]>> {
    if tensor.dtype() == DType::I64 { tensor.read() } else { tensor.to_i64s().map(Cow::Owned) }
}
