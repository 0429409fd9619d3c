//! Bringing operands into the arrangement that a kernel works on.

use sardonyx_simd::transpose::transpose;

use crate::prelude::*;

/// The tensor whose axis `k` is axis `order[k]` of `input`.
fn permuted(cpu: &Cpu, input: &Tensor, order: &[usize]) -> Result<Tensor> {
    let shape = permuted_shape(input.shape(), order);
    if keeps_elements_in_place(input.shape(), order) {
        return input.reshaped(&shape);
    }
    let mut output = Tensor::recycle(None, input.dtype(), &shape)?;
    transpose(cpu, input.as_bytes()?, output.as_bytes_mut()?, input.dtype().size(), input.shape(), order);
    Ok(output)
}

fn permuted_shape(shape: &[usize], order: &[usize]) -> Lengths {
    order.iter().map(|&axis| shape[axis]).collect()
}

fn keeps_elements_in_place(shape: &[usize], order: &[usize]) -> bool {
    order.iter().filter(|&&axis| shape[axis] != 1).is_sorted()
}

/// Lets `body` fill `output` from `input`, which has the same rank, as if both had `axes` after their other axes.
pub(crate) fn with_axes_last<T: Element>(
    cpu: &Cpu,
    axes: &[usize],
    input: &Tensor,
    output: &mut Tensor,
    body: impl FnOnce(&[T], &mut [T]) -> Result<()>,
) -> Result<()> {
    with_tensor_axes_last(cpu, axes, input, output, |input, output| body(input.as_slice()?, output))
}

/// Like [`with_axes_last`], for an input of any type.
pub(crate) fn with_tensor_axes_last<T: Element>(
    cpu: &Cpu,
    axes: &[usize],
    input: &Tensor,
    output: &mut Tensor,
    body: impl FnOnce(&Tensor, &mut [T]) -> Result<()>,
) -> Result<()> {
    let order: Lengths =
        (0..input.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let input = permuted(cpu, input, &order)?;
    if keeps_elements_in_place(output.shape(), &order) {
        return body(&input, output.as_mut_slice()?);
    }
    let mut result = Tensor::recycle(None, T::DTYPE, &permuted_shape(output.shape(), &order))?;
    body(&input, result.as_mut_slice()?)?;
    let mut back: Lengths = (0..order.len()).collect();
    back.sort_by_key(|&position| order[position]);
    transpose(cpu, result.as_bytes()?, output.as_bytes_mut()?, T::DTYPE.size(), result.shape(), &back);
    Ok(())
}

/// The position, within an operand that broadcasts to `shape`, of what the element at `position` reads.
pub(crate) fn broadcast_position(mut position: usize, shape: &[usize], operand: &[usize]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&length, &own) in shape.iter().rev().zip(operand.iter().rev()) {
        found += position % length % own * stride;
        (position, stride) = (position / length, stride * own);
    }
    found
}

/// Replaces each element of `output` by `combine` of it and the element of `operand` that broadcasts to it.
pub(crate) fn combine_into<T: Element + Copy>(
    cpu: &Cpu,
    output: &mut Tensor,
    operand: &Tensor,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (shape, values) = (Lengths::from(output.shape()), operand.as_slice::<T>()?);
    let [row_len, own_len] = [&shape[..], operand.shape()].map(|shape| shape.last().copied().unwrap_or(1));
    cpu.pool.for_each_rows(output.as_mut_slice::<T>()?, row_len, row_len + 32, |first, rows| {
        for (index, row) in (first..).zip(rows.chunks_exact_mut(row_len)) {
            match &values[broadcast_position(index * row_len, &shape, operand.shape())..][..own_len] {
                &[other] => row.iter_mut().for_each(|value| *value = combine(*value, other)),
                others => {
                    row.iter_mut().zip(others).for_each(|(value, &other)| *value = combine(*value, other))
                }
            }
        }
    });
    Ok(())
}
