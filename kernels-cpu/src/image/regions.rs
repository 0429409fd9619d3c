//! `RoiAlign` and `MaxRoiPool`.

use std::ops::Range;

use ops::{MaxRoiPool, RoiAlign, RoiCoordinates, RoiPooling};

use super::samples::{Samples, Tap};
use crate::prelude::*;
use crate::real::Real;

/// Pools every box: `prepare` is called for a box and returns what pools each of its channels.
fn pool_boxes<T: Real, P: Fn(&[T], &mut [T])>(
    cpu: &Cpu,
    (x, images): (&Tensor, &[i64]),
    y: &mut Tensor,
    prepare: impl Fn(usize) -> Result<P> + Sync,
) -> Result<()> {
    let (batch, channels, plane) = (x.shape()[0], x.shape()[1], x.shape()[2] * x.shape()[3]);
    ensure!(plane > 0, "the images {x} are empty");
    if let Some(index) = images.iter().position(|image| !(0..batch as i64).contains(image)) {
        bail!("box {index} is in image {}, but the batch has {batch}", images[index]);
    }
    let (x, bins) = (x.as_slice::<T>()?, y.shape()[2] * y.shape()[3]);
    cpu.pool.try_for_each_rows(y.as_mut_slice()?, channels * bins, channels * bins * 16, |first, y| {
        for (index, y) in (first..).zip(y.chunks_exact_mut(channels * bins)) {
            let (pool, image) = (prepare(index)?, &x[images[index] as usize * channels * plane..]);
            image.chunks_exact(plane).zip(y.chunks_exact_mut(bins)).for_each(|(plane, y)| pool(plane, y));
        }
        Ok(())
    })
}

/// A box's corners at the scale of the images.
fn corners<T: Real>(corners: &[T], scale: f32) -> Result<[T; 4]> {
    let scaled = std::array::from_fn(|k| corners[k] * T::of(scale.into()));
    ensure!(
        scaled.iter().all(|x| x.abs() < T::of(1e15)),
        "the box {:?} is not a region of an image",
        &corners[..4]
    );
    Ok(scaled)
}

/// The taps of each bin along one axis.
fn aligned_bins<T: Real>(
    op: &RoiAlign,
    [start, end]: [T; 2],
    bins: usize,
    length: usize,
) -> Vec<Vec<Tap<T>>> {
    let (half, last) = (T::of(0.5), length - 1);
    let (start, extent) = match op.coordinate_transformation_mode {
        RoiCoordinates::HalfPixel => (start - half, (end - half) - (start - half)),
        RoiCoordinates::OutputHalfPixel => (start, (end - start).max(T::one())),
    };
    let size = extent / T::of(bins as f64);
    let count = if op.sampling_ratio > 0 { op.sampling_ratio as usize } else { size.ceil().into() as usize };
    let (samples, averages) = (T::of(count as f64), op.mode == RoiPooling::Average);
    let bin = |bin: usize| {
        let origin = start + T::of(bin as f64) * size;
        // A box may be far larger than the image, and then only some samples can lie within that.
        let reaching = |edge: f64| (edge - origin.into()) * count as f64 / size.into();
        let near = match size > T::one() {
            true => (reaching(-1.0) - 2.0) as usize..count.min((reaching(length as f64) + 2.0) as usize),
            false => 0..count,
        };
        let positions = near.map(|k| (origin + (T::of(k as f64) + half) * size / samples).into());
        let mut taps = Vec::new();
        for position in positions.filter(|position: &f64| (-1.0..=length as f64).contains(position)) {
            let position = position.clamp(0.0, last as f64);
            let (below, fraction) = (position as usize, T::of(position.fract()));
            reserve(&mut taps, 3);
            taps.extend([(below, T::one() - fraction), (last.min(below + 1), fraction)]);
        }
        if averages {
            taps.sort_by_key(|tap| tap.0);
            let merged =
                |same: &[Tap<T>]| (same[0].0, same.iter().fold(T::zero(), |sum, tap| sum + tap.1) / samples);
            taps = taps.chunk_by(|a, b| a.0 == b.0).map(merged).collect();
        } else if taps.len() / 2 < count {
            taps.push((0, T::zero()));
        }
        taps
    };
    (0..bins).map(bin).into_vec()
}

impl Compute for RoiAlign {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, images) = (inputs.tensor(0)?, inputs.tensor(2)?.to_i64s()?);
        let (height, width) = (x.shape()[2], x.shape()[3]);
        dispatch!(x.dtype(), T in floats => pool_boxes(cpu, (x, &images), outputs.tensor(0)?, |index| {
            let [left, top, right, bottom] = corners(&inputs.slice::<T>(1)?[4 * index..], self.spatial_scale)?;
            let (columns, mut samples) = (aligned_bins(self, [left, right], self.output_width, width), Samples::default());
            for row in &aligned_bins(self, [top, bottom], self.output_height, height) {
                columns.iter().for_each(|column| samples.push(1.0, &[(height, row), (width, column)]));
            }
            Ok(move |plane: &[T], y: &mut [T]| match self.mode {
                RoiPooling::Average => samples.sum(plane, y),
                // The standard takes the greatest weighted corner, not the greatest interpolated sample.
                RoiPooling::Max => y.iter_mut().zip(samples.iter()).for_each(|(y, taps)| {
                    *y = taps.iter().map(|&(at, weight)| weight * plane[at]).reduce(T::max).unwrap_or(0.0);
                }),
            })
        }))
    }
}

/// The whole pixels of each bin along one axis.
fn pixel_bins(start: f64, end: f64, bins: usize, length: usize) -> Vec<Range<usize>> {
    let size = (end.round() - start.round() + 1.0).max(1.0) as f32 / bins as f32;
    let within = |offset: f32| ((start.round() + f64::from(offset)) as usize).min(length);
    (0..bins)
        .map(|bin| within((bin as f32 * size).floor())..within(((bin + 1) as f32 * size).ceil()))
        .collect()
}

impl Compute for MaxRoiPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, boxes) = (inputs.tensor(0)?, inputs.tensor(1)?.to_f64s()?);
        let images: Vec<_> = boxes.iter().step_by(5).map(|&image| image as i64).into_vec();
        let (height, width) = (x.shape()[2], x.shape()[3]);
        dispatch!(x.dtype(), T in floats => pool_boxes(cpu, (x, &images), outputs.tensor(0)?, |index| {
            let [left, top, right, bottom] = corners(&inputs.slice::<T>(1)?[5 * index + 1..], self.spatial_scale)?.map(Into::into);
            let rows = pixel_bins(top, bottom, self.pooled_shape[0], height);
            let columns = pixel_bins(left, right, self.pooled_shape[1], width);
            Ok(move |plane: &[T], y: &mut [T]| {
                for (rows, y) in rows.iter().zip(y.chunks_exact_mut(columns.len())) {
                    for (columns, y) in columns.iter().zip(y) {
                        let pixels = rows.clone().flat_map(|row| &plane[row * width..][columns.clone()]);
                        *y = pixels.copied().reduce(T::max).unwrap_or(0.0);
                    }
                }
            })
        }))
    }
}
