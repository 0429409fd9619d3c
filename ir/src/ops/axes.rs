//! Axes and broadcasting, for rules and kernels alike.

use smallvec::SmallVec;

use crate::{Dim, Result, Shape, ensure, error};

/// The position of an axis that may count from the end.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&resolved), "axis {axis} is out of range for rank {rank}");
    Ok(resolved as usize)
}

/// The positions of distinct axes, in the order given.
pub fn resolve_axes(axes: &[i64], rank: usize) -> Result<SmallVec<[usize; 5]>> {
    let mut resolved = SmallVec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), "axis {axis} is repeated in {axes:?}");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// The shape that two shapes broadcast to, or `None` if they cannot.
pub fn broadcast(a: &[Dim], b: &[Dim]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let (leading, shared) = long.split_at(long.len() - short.len());
    leading.iter().cloned().map(Some).chain(shared.iter().zip(short).map(|(x, y)| x.broadcast(y))).collect()
}

/// Checks that `dims` can be broadcast to `target` without changing it.
pub fn check_broadcasts_to(what: &str, dims: &[Dim], target: &[Dim]) -> Result<()> {
    let fits = |(dim, wanted): (&Dim, &Dim)| !dim.differs_from(wanted) || !dim.differs_from(&Dim::ONE);
    let all_fit = dims.len() <= target.len() && dims.iter().rev().zip(target.iter().rev()).all(fits);
    ensure!(all_fit, "cannot broadcast {what} of shape {dims:?} to {target:?}");
    Ok(())
}

/// The better known of two sizes that must be equal.
pub fn unify(what: &str, a: &Dim, b: &Dim) -> Result<Dim> {
    a.unify(b).ok_or_else(|| error!("{what} differ: {a} and {b}"))
}
