//! `GridSample` and `AffineGrid`.

use ops::{AffineGrid, GridPadding, GridSample, Interpolation};

use super::elements::{through_reals, with_opaque};
use super::samples::{Samples, Tap, for_each_block};
use crate::prelude::*;
use crate::real::Real;

/// The taps of one coordinate.
#[derive(Clone, Copy, Default)]
pub(super) struct Filter<T> {
    taps: [Tap<T>; 4],
    count: usize,
}

impl<T> AsRef<[Tap<T>]> for Filter<T> {
    fn as_ref(&self) -> &[Tap<T>] {
        &self.taps[..self.count]
    }
}

impl<T: Real> Filter<T> {
    /// Becomes the filter at `x`, in pixels, on an axis of the given length.
    #[inline]
    pub(super) fn place(&mut self, op: &GridSample, x: f64, length: usize) {
        self.count = 0;
        if length == 0 {
            return;
        }
        let last = length as i64 - 1;
        let period = if op.align_corners { (2 * last).max(1) } else { 2 * (last + 1) };
        let x = match op.padding_mode {
            // The period is even or 1, so this keeps the way that ties round.
            GridPadding::Reflection => x % period as f64,
            _ => x.clamp(-4.0, length as f64 + 4.0),
        };
        let mut add = |at: i64, weight: f64| {
            let at = match op.padding_mode {
                _ if (0..=last).contains(&at) => at,
                GridPadding::Zeros => return,
                GridPadding::Border => at.clamp(0, last),
                GridPadding::Reflection => match at.rem_euclid(period) {
                    at if at <= last => at,
                    at => period - at - i64::from(!op.align_corners),
                },
            };
            self.taps[self.count] = (at as usize, T::of(weight));
            self.count += 1;
        };
        let below = x as i64 - i64::from(x < (x as i64) as f64);
        let fraction = x - below as f64;
        match op.mode {
            Interpolation::Nearest => {
                add(below + i64::from(fraction > 0.5 || (fraction == 0.5 && below % 2 != 0)), 1.0)
            }
            Interpolation::Linear => {
                add(below, 1.0 - fraction);
                add(below + 1, fraction);
            }
            Interpolation::Cubic => {
                (-1..=2).for_each(|k| add(below + k, ops::cubic_weight(-0.75, k as f64 - fraction)))
            }
        }
    }
}

/// A grid over a batch of images.
struct Grid<'a> {
    op: &'a GridSample,
    cpu: &'a Cpu,
    grid: &'a Tensor,
    /// The shape of the images.
    shape: &'a [usize],
}

impl Grid<'_> {
    /// Calls `read(samples, plane, part)` for every part of the result, with weights of type `T`.
    fn sample<T: Real, E: Send + Sync>(
        &self,
        x: &[E],
        y: &mut [E],
        read: impl Fn(&Samples<T>, &[E], &mut [E]) + Sync,
    ) -> Result<()> {
        let (channels, lengths) = (self.shape[1], &self.shape[2..]);
        let (rank, plane, points) =
            (lengths.len(), lengths.iter().product(), y.len() / (self.shape[0] * channels));
        let doubles: &[f64] = self.grid.as_slice().unwrap_or_default();
        let singles: &[f32] = if doubles.is_empty() { self.grid.as_slice()? } else { &[] };
        let pixel = |at: usize, length| match singles.get(at) {
            Some(&coordinate) => self.in_pixels(coordinate, length),
            None => self.in_pixels(doubles[at], length),
        };
        type State<T> = (Samples<T>, Vec<(usize, Filter<T>)>);
        for_each_block(
            self.cpu,
            y,
            [channels, points],
            |(samples, axes): &mut State<T>, image, block, parts| {
                samples.clear();
                axes.resize(rank, Default::default());
                for point in block {
                    let end = (image * points + point + 1) * rank;
                    for (k, (axis, &length)) in axes.iter_mut().zip(lengths).enumerate() {
                        axis.0 = length;
                        axis.1.place(self.op, pixel(end - 1 - k, length), length);
                    }
                    samples.push(T::one(), axes);
                }
                for (channel, part) in parts.iter_mut().enumerate() {
                    read(samples, &x[(image * channels + channel) * plane..][..plane], part);
                }
            },
        );
        Ok(())
    }

    /// Computed in the grid's own precision, which decides on which side of a tie a point falls.
    fn in_pixels<G: Real>(&self, coordinate: G, length: usize) -> f64 {
        let (shifted, length, half) = (coordinate + G::one(), G::of(length as f64), G::of(0.5));
        if self.op.align_corners {
            shifted * half * (length - G::one())
        } else {
            (shifted * length - G::one()) * half
        }
        .into()
    }

    fn nearest<E: Clone + Default + Send + Sync>(&self, x: &[E], y: &mut [E]) -> Result<()> {
        self.sample::<f32, E>(x, y, |samples, plane, part| {
            for (to, taps) in part.iter_mut().zip(samples.iter()) {
                *to = taps.first().map_or_else(E::default, |&(at, _)| plane[at].clone());
            }
        })
    }
}

impl Compute for GridSample {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let grid = Grid { op: self, cpu, grid: inputs.tensor(1)?, shape: x.shape() };
        if self.mode == Interpolation::Nearest {
            return with_opaque!(|x, y| grid.nearest(x, y));
        }
        through_reals(
            cpu,
            x,
            y,
            &|x, y| dispatch!(x.dtype(), T in floats => grid.sample::<T, T>(x.as_slice()?, y.as_mut_slice()?, Samples::sum)),
        )
    }
}

impl Compute for AffineGrid {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (theta, y) = (inputs.tensor(0)?.to_f64s()?, outputs.tensor(0)?);
        let lengths = Lengths::from_slice(&y.shape()[1..y.rank() - 1]);
        let (rank, width) = (lengths.len(), lengths[lengths.len() - 1]);
        let coordinate = |index: usize, length: usize| match (index as f64, length as f64) {
            _ if self.align_corners && length == 1 => 0.0,
            (index, length) if self.align_corners => 2.0 * index / (length - 1.0) - 1.0,
            (index, length) => (2.0 * index + 1.0) / length - 1.0,
        };
        let columns: Vec<_> = (0..width).map(|index| coordinate(index, width)).into_vec();
        dispatch!(y.dtype(), T in floats => {
            cpu.pool.for_each_rows(y.as_mut_slice::<T>()?, width * rank, width * rank * 2, |first, y| {
                for (mut rest, line) in (first..).zip(y.chunks_exact_mut(width * rank)) {
                    let mut point = [0.0, 1.0, 1.0, 1.0];
                    for (k, &length) in lengths.iter().rev().enumerate().skip(1) {
                        (point[k], rest) = (coordinate(rest % length, length), rest / length);
                    }
                    for (k, row) in theta.chunks(rank + 1).skip(rest * rank).take(rank).enumerate() {
                        let base: f64 = row.iter().zip(point).map(|(a, b)| a * b).sum();
                        line[k..].iter_mut().step_by(rank).zip(&columns).for_each(|(y, x)| *y = T::of(base + row[0] * x));
                    }
                }
            });
            Ok(())
        })
    }
}
