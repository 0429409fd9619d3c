//! Pooling, and its reverse.

use sardonyx_ir::ops::PoolStatistic;
use sardonyx_simd::Window;
use sardonyx_simd::conv::MAX_AXES;
use sardonyx_simd::pooling::{Pooling, Reduction};
use sardonyx_simd::rows::column_sums;

use super::plain::Taps;
use super::{Windows, dims, fixed};
use crate::arrange::with_axes_last;
use crate::elementwise::Number;
use crate::prelude::*;
use crate::reduce::{Fold, Folded};

pub(crate) fn slide(window: &ops::Window, space: &[usize], ceil_mode: bool) -> Result<Windows> {
    fixed(&window.pool(&dims(space), ceil_mode)?)
}

impl Compute for ops::ChannelsLastPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (shape, x, y) = (inputs.tensor(0)?.shape(), inputs.slice(0)?, outputs.slice(0)?);
        let (batch, space, channels) = (shape[0], &shape[1..shape.len() - 1], shape[shape.len() - 1]);
        let reduction = match self.statistic {
            PoolStatistic::Max => Reduction::Max,
            other => Reduction::Average { count_padding: other == PoolStatistic::PaddedAverage },
        };
        let pixels: usize = space.iter().product();
        let windows = match reduction {
            _ if !self.is_global() => slide(&self.window, space, self.ceil_mode)?,
            Reduction::Max => {
                [Window { input: pixels, kernel: pixels.max(1), ..Window::UNIT }].into_iter().collect()
            }
            Reduction::Average { .. } => {
                column_sums(cpu, x, pixels, channels, (pixels as f32).recip(), y);
                return Ok(());
            }
        };
        Pooling { reduction, batch, channels, windows: &windows }.run(cpu, x, y);
        Ok(())
    }
}

fn is_tuned(x: &Tensor) -> bool {
    x.dtype() == DType::F32 && x.rank() <= 2 + MAX_AXES
}

/// Pools channels-first images with the tuned kernel.
fn pool_transposed(
    cpu: &Cpu,
    reduction: Reduction,
    windows: &[Window],
    x: &Tensor,
    y: &mut Tensor,
) -> Result<()> {
    let pooling = Pooling { reduction, batch: x.shape()[0], channels: x.shape()[1], windows };
    with_axes_last(cpu, &[1], x, y, |x, y| {
        pooling.run(cpu, x, y);
        Ok(())
    })
}

/// Writes what `combine` makes of each window's values, beginning with `start`.
fn fold_windows<T: Number>(
    cpu: &Cpu,
    taps: &Taps<'_>,
    x: &[T],
    y: &mut [T],
    start: T,
    combine: impl Fn(T, T) -> T + Sync,
) {
    taps.for_each_row(cpu, y, 1, |plane, row, totals| {
        totals.fill(start);
        let x = &x[plane * taps.inputs..];
        taps.visit(row, &mut |column, source, _| totals[column] = combine(totals[column], x[source]));
    });
}

/// Writes the position of each window's first NaN or else first largest value, or -1 if it misses the input.
fn find_largest<T: Number>(cpu: &Cpu, taps: &Taps<'_>, x: &[T], positions: &mut [i64]) {
    taps.for_each_row(cpu, positions, 1, |plane, row, positions| {
        positions.fill(-1);
        taps.visit(row, &mut |column, source, _| {
            let position = plane * taps.inputs + source;
            let (value, best) = (x[position], x.get(positions[column] as usize));
            if best.is_none_or(|&best| value > best || (value.is_nan() && !best.is_nan())) {
                positions[column] = position as i64;
            }
        });
    });
}

/// A row-major position, counted with the spatial axes in reverse order.
fn column_major(position: usize, space: &[usize]) -> usize {
    let plane: usize = space.iter().product();
    let step = |(rest, found), &length| (rest / length, found * length + rest % length);
    position / plane * plane + space.iter().rev().fold((position % plane, 0), step).1
}

impl Compute for ops::MaxPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let space = &x.shape()[2..];
        let windows = slide(&self.window, space, self.ceil_mode)?;
        let taps = Taps::new(&windows, false);
        dispatch!(x.dtype(), T in [f32, f64, i8, u8] => {
            if is_tuned(x) {
                pool_transposed(cpu, Reduction::Max, &windows, x, outputs.tensor(0)?)?;
            } else {
                fold_windows(cpu, &taps, x.as_slice()?, outputs.slice(0)?, T::LOWEST, T::greater);
            }
            if outputs.wants(1) {
                find_largest::<T>(cpu, &taps, x.as_slice()?, outputs.slice(1)?);
            }
            Ok(())
        })?;
        if self.storage_order && outputs.wants(1) {
            for position in outputs.slice::<i64>(1)?.iter_mut().filter(|position| **position >= 0) {
                *position = column_major(*position as usize, space) as i64;
            }
        }
        Ok(())
    }
}

impl Compute for ops::AveragePool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, count_padding) = (inputs.tensor(0)?, self.count_include_pad);
        let windows = slide(&self.window, &x.shape()[2..], self.ceil_mode)?;
        if is_tuned(x) {
            return pool_transposed(
                cpu,
                Reduction::Average { count_padding },
                &windows,
                x,
                outputs.tensor(0)?,
            );
        }
        let padded = |w: &Window| Window {
            input: w.pad_before + w.input + w.pad_after,
            pad_before: 0,
            pad_after: 0,
            ..*w
        };
        let counted: Windows =
            if count_padding { windows.iter().map(padded).collect() } else { windows.clone() };
        let counted = Taps::new(&counted, false);
        dispatch!(x.dtype(), T in floats => {
            let y = outputs.slice::<T>(0)?;
            fold_windows(cpu, &Taps::new(&windows, false), x.as_slice()?, y, 0.0, T::plus);
            counted.for_each_row(cpu, y, 1, |_, row, sums| {
                (row * sums.len()..).zip(sums).for_each(|(at, sum)| *sum /= counted.count_at(at) as T);
            });
            Ok(())
        })
    }
}

fn power(value: f64, p: usize) -> f64 {
    match p {
        1 => value.abs(),
        2 => value * value,
        _ => value.abs().powf(p as f64),
    }
}

fn root(sum: f64, p: usize) -> f64 {
    if p == 2 { sum.sqrt() } else { sum.powf((p as f64).recip()) }
}

impl Compute for ops::LpPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let windows = slide(&self.window, &x.shape()[2..], self.ceil_mode)?;
        let taps = Taps::new(&windows, false);
        dispatch!(x.dtype(), T in floats => {
            let x = x.as_slice::<T>()?;
            taps.for_each_row(cpu, outputs.slice::<T>(0)?, 1, |plane, row, norms| {
                let (x, mut sums) = (&x[plane * taps.inputs..], filled(0.0, norms.len()));
                taps.visit(row, &mut |column, source, _| sums[column] += power(x[source].to_f64(), self.p));
                norms.iter_mut().zip(sums).for_each(|(norm, sum)| *norm = T::from_f64(root(sum, self.p)));
            });
            Ok(())
        })
    }
}

/// Writes what `reduce` makes of each channel of each image.
fn pool_planes<T: Number>(
    cpu: &Cpu,
    inputs: Inputs<'_>,
    outputs: &mut Outputs<'_>,
    reduce: impl Fn(&[T]) -> T + Sync,
) -> Result<()> {
    let (x, y) = (inputs.slice::<T>(0)?, outputs.slice::<T>(0)?);
    let len = x.len() / y.len();
    cpu.pool.for_each_rows(y, 1, len + 16, |first, y| {
        (first..).zip(y).for_each(|(plane, y)| *y = reduce(&x[plane * len..][..len]));
    });
    Ok(())
}

impl Compute for ops::GlobalMaxPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => {
            pool_planes(cpu, inputs, outputs, |plane| T::fold_row(cpu.isa, Fold::Max, plane))
        })
    }
}

impl Compute for ops::GlobalAveragePool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => {
            pool_planes(cpu, inputs, outputs, |plane| T::fold_row(cpu.isa, Fold::Sum, plane) / plane.len() as T)
        })
    }
}

impl Compute for ops::GlobalLpPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => pool_planes(cpu, inputs, outputs, |plane: &[T]| {
            T::from_f64(root(plane.iter().fold(0.0, |sum, value| sum + power(value.to_f64(), self.p)), self.p))
        }))
    }
}

impl Compute for ops::MaxUnpool {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => {
            let y = outputs.slice::<T>(0)?;
            y.fill(0.0);
            for (&value, &position) in inputs.slice::<T>(0)?.iter().zip(inputs.slice::<i64>(1)?) {
                ensure!((0..y.len() as i64).contains(&position), "position {position} is out of range for {} elements", y.len());
                y[position as usize] = value;
            }
            Ok(())
        })
    }
}
