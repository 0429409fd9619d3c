//! Weighted sums of a plane's elements, worked out once and applied to every channel.

use std::ops::Range;

use crate::prelude::*;
use crate::real::Real;

/// A position and its weight.
pub(super) type Tap<T> = (usize, T);

/// A list of samples, each with any number of taps.
#[derive(Default)]
pub(super) struct Samples<T> {
    taps: Vec<Tap<T>>,
    /// Where each sample's taps end.
    ends: Vec<usize>,
}

impl<T: Real> Samples<T> {
    pub(super) fn clear(&mut self) {
        self.taps.clear();
        self.ends.clear();
    }

    /// Adds the product of one filter for each axis, which comes with the axis's length.
    #[inline]
    pub(super) fn push<A: AsRef<[Tap<T>]>>(&mut self, gain: T, axes: &[(usize, A)]) {
        let taps = axes.iter().fold(1usize, |taps, (_, filter)| taps.saturating_mul(filter.as_ref().len()));
        reserve(&mut self.taps, taps);
        reserve(&mut self.ends, 1);
        self.expand((0, gain), axes);
        self.ends.push(self.taps.len());
    }

    fn expand<A: AsRef<[Tap<T>]>>(&mut self, tap: Tap<T>, axes: &[(usize, A)]) {
        let times = |(outer, gain): Tap<T>, length: usize| {
            move |&(at, weight): &Tap<T>| (outer * length + at, gain * weight)
        };
        match axes {
            [] => self.taps.push(tap),
            [(height, rows), (width, columns)] => {
                for row in rows.as_ref().iter().map(times(tap, *height)) {
                    self.taps.extend(columns.as_ref().iter().map(times(row, *width)));
                }
            }
            [(length, taps), inner @ ..] => {
                taps.as_ref().iter().map(times(tap, *length)).for_each(|tap| self.expand(tap, inner));
            }
        }
    }

    /// The taps of each sample.
    pub(super) fn iter(&self) -> impl Iterator<Item = &[Tap<T>]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.taps[std::mem::replace(start, end)..end]))
    }

    /// Writes each sample's weighted sum.
    pub(super) fn sum(&self, plane: &[T], to: &mut [T]) {
        for (to, taps) in to.iter_mut().zip(self.iter()) {
            *to = match *taps {
                [(a, u), (b, v), (c, w), (d, z)] => {
                    (u * plane[a] + v * plane[b]) + (w * plane[c] + z * plane[d])
                }
                _ => taps.iter().fold(T::zero(), |sum, &(at, weight)| sum + weight * plane[at]),
            };
        }
    }
}

/// Calls `body(image, points, parts)` for blocks of the points of images of `channels × points` elements, with each
/// channel's part of the block. Each thread passes its own state from call to call.
pub(super) fn for_each_block<T: Send, S: Default>(
    cpu: &Cpu,
    y: &mut [T],
    [channels, points]: [usize; 2],
    body: impl Fn(&mut S, usize, Range<usize>, &mut [&mut [T]]) + Sync,
) {
    const BLOCK: usize = 512;
    let blocks = points.div_ceil(BLOCK);
    let mut parts: Vec<&mut [T]> = with_room(y.len() / points * blocks);
    let mut planes = with_room(channels);
    for image in y.chunks_mut(channels * points) {
        planes.clear();
        planes.extend(image.chunks_mut(points).map(|plane| plane.chunks_mut(BLOCK)));
        (0..blocks).for_each(|_| parts.extend(planes.iter_mut().flat_map(Iterator::next)));
    }
    cpu.pool.for_each_rows(&mut parts, channels, (channels + 4) * points.min(BLOCK) * 8, |first, parts| {
        let mut state = S::default();
        for (task, parts) in (first..).zip(parts.chunks_mut(channels)) {
            let start = task % blocks * BLOCK;
            body(&mut state, task / blocks, start..start + parts[0].len(), parts);
        }
    });
}
