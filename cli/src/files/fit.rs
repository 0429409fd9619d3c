//! Bringing a tensor to the type and shape that a model declares, where that leaves no doubt.
//!
//! A shape that cannot be fitted is left as it is, for the session to refuse.

use anyhow::{Context, Result, ensure};
use sardonyx::{DType, Dim, Fact, Tensor, Type};

/// The element type of a port that must be a tensor.
pub(super) fn dtype(fact: &Fact) -> Result<DType> {
    let &Type::Tensor(dtype) = fact.ty.unwrapped() else {
        anyhow::bail!("the model takes {fact}, which needs a .pb or JSON file");
    };
    Ok(dtype)
}

pub(crate) fn admits(dims: &[Dim], shape: &[usize]) -> bool {
    dims.len() == shape.len()
        && dims.iter().zip(shape).all(|(dim, &length)| dim.as_usize().is_none_or(|fixed| fixed == length))
}

/// One sample as a batch of one.
pub(super) fn batched(tensor: &Tensor, fact: &Fact) -> Result<Tensor> {
    let shape = [&[1], tensor.shape()].concat();
    let fits = fact.dims().is_some_and(|dims| admits(dims, &shape));
    Ok(if fits { tensor.reshaped(&shape)? } else { tensor.clone() })
}

/// For elements from a list or a table, which has no shape of its own beyond its rows.
pub(super) fn shaped(tensor: Tensor, fact: &Fact) -> Result<Tensor> {
    let Some(dims) = fact.dims().filter(|dims| !admits(dims, tensor.shape())) else { return Ok(tensor) };
    let long: Vec<_> = tensor.shape().iter().copied().filter(|&length| length != 1).collect();
    let padded = dims.len().checked_sub(long.len()).map(|ones| [&vec![1; ones][..], &long].concat());
    // The last open axis takes what the fixed ones leave.
    let mut spread: Vec<_> = dims.iter().map(|dim| dim.as_usize().unwrap_or(1)).collect();
    let count = |shape: &[usize]| shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
    if let Some(axis) = dims.iter().rposition(|dim| dim.as_usize().is_none()) {
        spread[axis] = count(&spread).and_then(|fixed| tensor.len().checked_div(fixed)).unwrap_or(0);
    }
    let keeps_rows = if long.len() <= 1 {
        // A table's one row or column that is too long for a sample is a mistake, and not several samples.
        let is_batch = dims.first().is_some_and(|dim| dim.as_usize().is_none()) && spread[0] > 1;
        tensor.rank() <= 1 || !is_batch || spread[0] == tensor.len()
    } else {
        tensor.rank() == 2 && spread.len() > 2 && spread[0] == long[0]
    };
    let spread = (keeps_rows && count(&spread) == Some(tensor.len())).then_some(spread);
    match padded.filter(|shape| admits(dims, shape)).or(spread) {
        Some(shape) => Ok(tensor.reshaped(&shape)?),
        None => Ok(tensor),
    }
}

/// Numbers as another type. Floats may round, but no integer may change.
pub(super) fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let is_real = |dtype: DType| dtype.is_float() || dtype.is_integer() || dtype == DType::Bool;
    if tensor.dtype() == dtype || !is_real(tensor.dtype()) || !is_real(dtype) {
        return Ok(tensor.clone());
    }
    let context = || format!("it is {tensor}, but the model takes {dtype}");
    let converted = if tensor.dtype().is_float() {
        Tensor::from_f64s(dtype, tensor.shape(), &tensor.to_f64s()?)
    } else {
        tensor.to_i64s().and_then(|integers| Tensor::from_i64s(dtype, tensor.shape(), &integers))
    };
    let converted = converted.with_context(context)?;
    let after = converted.to_f64s()?;
    let lost = if tensor.dtype().is_float() {
        let is_kept = |before: f64, after: f64| {
            if dtype.is_float() { after.is_finite() == before.is_finite() } else { after == before }
        };
        let mut pairs = tensor.to_f64s()?.into_iter().zip(after);
        pairs.find(|&(before, after)| !is_kept(before, after)).map(|(before, _)| before.to_string())
    } else {
        // Past 2^53, two integers can be one `f64`.
        let after =
            if dtype.is_float() { after.iter().map(|&x| x as i128).collect() } else { integers(&converted)? };
        let mut pairs = integers(tensor)?.into_iter().zip(after);
        pairs.find(|(before, after)| before != after).map(|(before, _)| before.to_string())
    };
    ensure!(lost.is_none(), "{}, which cannot hold {}", context(), lost.unwrap_or_default());
    Ok(converted)
}

/// The elements of a tensor of integers or Booleans, exactly.
pub(super) fn integers(tensor: &Tensor) -> Result<Vec<i128>> {
    Ok(match tensor.dtype() {
        DType::U64 => tensor.read::<u64>()?.iter().map(|&x| x.into()).collect(),
        _ => tensor.to_i64s()?.into_iter().map(i128::from).collect(),
    })
}
