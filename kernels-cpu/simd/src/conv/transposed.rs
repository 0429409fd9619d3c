//! Transposed convolution, as ordinary ones that each fill a lattice of the output.
//!
//! Along an axis, tap `t` of input `i` reaches the padded output `i * stride + t * dilation`. The outputs with
//! one remainder modulo the stride, a phase, therefore all meet the same taps, and no others.

use std::array;
use std::ops::Range;

use super::direct::Direct;
use super::filters::{Geometry, indices};
use super::patches::divide;
use super::{Checked, Filters, MAX_AXES, Operands};
use crate::gemm::OutOfMemory;
use crate::gemm::panels::Piece;
use crate::gemm::plan::share;
use crate::{Cpu, Window};

/// The fewest outputs of a phase that repay one pass over its weights.
const MIN_BAND_ROWS: usize = 96;

/// The weights of a transposed convolution, packed for one instruction set.
#[derive(Debug)]
pub struct TransposedConvolution {
    geometry: Geometry,
    /// The phases that have taps, by their first one.
    phases: Vec<([usize; MAX_AXES], Direct)>,
    /// Gives all outputs their bias, if some have no tap.
    blank: Direct,
}

impl TransposedConvolution {
    /// Packs `filters`, of shape `[input channels, output channels / groups, ...kernel]`, on all threads.
    ///
    /// # Panics
    /// If the fields of `filters` do not agree.
    pub fn new(cpu: &Cpu, filters: Filters) -> Result<Self, OutOfMemory> {
        let geometry = filters.geometry();
        let Geometry { groups, channels: [inputs, outputs], kernel, strides, dilations, .. } = geometry;
        let (taps, periods) = (geometry.taps(), periods(&geometry));
        let unit = Geometry { strides: [1; MAX_AXES], ..geometry };
        let mut phases = Vec::new();
        for first in indices(array::from_fn(|axis| kernel[axis].min(periods[axis]))) {
            let phase = Geometry {
                kernel: array::from_fn(|axis| (kernel[axis] - first[axis]).div_ceil(periods[axis])),
                dilations: array::from_fn(|axis| dilations[axis] / (strides[axis] / periods[axis])),
                ..unit
            };
            let mut pieces = Vec::new();
            for (row, tap) in indices(phase.kernel).enumerate() {
                // Later taps read earlier inputs, so the kernel is reversed.
                let along = |axis: usize| first[axis] + (phase.kernel[axis] - 1 - tap[axis]) * periods[axis];
                let tap = (0..MAX_AXES).fold(0, |flat, axis| flat * kernel[axis] + along(axis));
                pieces.extend((0..groups).map(|group| {
                    let offset = group * inputs * outputs * taps + tap;
                    let source = filters.matrix(offset, [inputs, outputs], [outputs * taps, taps]);
                    Piece { matrix: group, first_row: row * inputs, ..Piece::whole(source) }
                }));
            }
            phases.push((first, Direct::new(cpu, phase, &pieces)?));
        }
        let blank = Direct::new(cpu, Geometry { channels: [0, outputs], ..unit }, &[])?;
        Ok(Self { geometry, phases, blank })
    }

    /// Spreads the input over the output. Of each window, `pad_before` is what is cut from the start of the
    /// full result, and `output` is free: positions that no tap reaches get the bias alone.
    ///
    /// # Panics
    /// If the operands do not suit each other or the filters, or those were packed for another instruction set.
    pub fn run(&self, cpu: &Cpu, operands: Operands) {
        let Some(operands) = operands.checked(&self.geometry) else { return };
        // All phases fill one band of the output before the next, so that it and its input stay in the cache.
        let (pixels, columns) = (operands.pixels(), operands.sink.values.stride);
        let pixel_len = columns + operands.input.len() / pixels;
        let fitting = cpu.caches.l2 / 2 / size_of::<f32>() / pixel_len;
        let bands = match pixels.div_ceil(fitting.max(MIN_BAND_ROWS * self.phases.len())) {
            few if few < cpu.pool.free_threads() => 1,
            bands => bands.next_multiple_of(cpu.pool.free_threads()),
        };
        cpu.pool.run(bands, &|band| {
            let band = share(pixels, bands, band);
            // SAFETY: the operands were checked, and the bands partition the output.
            unsafe { self.fill(cpu, &operands, band.clone()) };
            cpu.pool.for_each_range(band.len(), columns, &|rows| {
                // SAFETY: the ranges partition this task's band.
                unsafe {
                    operands.sink.finish(cpu.isa, (band.start + rows.start) * columns, rows.len(), 0..columns)
                };
            });
        });
    }

    /// Computes the output pixels numbered `band`, but does not finish them.
    ///
    /// # Safety
    /// The operands were checked and have these pixels, which no other thread uses.
    unsafe fn fill(&self, cpu: &Cpu, operands: &Checked, band: Range<usize>) {
        let (Checked { batch, windows, input, .. }, sink) = (*operands, operands.sink.unfinished());
        let periods = periods(&self.geometry);
        if windows.iter().zip(periods).any(|(w, period)| w.kernel.min(period) < w.stride) {
            // SAFETY: the sink was checked against the windows, and no input is read.
            unsafe { self.blank.run(cpu, &Checked { sink, ..*operands }, band.clone()) };
        }
        for (first_tap, direct) in &self.phases {
            let axes: [_; MAX_AXES] =
                array::from_fn(|axis| lattice(windows[axis], first_tap[axis], periods[axis]));
            let lattices = axes.map(|(_, lattice)| lattice);
            if lattices.iter().any(|lattice| lattice.output == 0) {
                continue;
            }
            let lines = |row: usize| {
                let (mut rest, mut pixel, mut pixels) = (row, 0, 1);
                for (window, (first, lattice)) in windows.iter().zip(&axes).rev() {
                    let (outer, at) = divide(rest, lattice.output);
                    pixel += (first + at * window.stride) * pixels;
                    (rest, pixels) = (outer, pixels * window.output);
                }
                ((pixel + rest * pixels) * sink.values.stride, lattices[2].output - row % lattices[2].output)
            };
            let sink = sink.scattered(windows[2].stride.min(windows[2].output), &lines);
            let rows = points_before(band.start, &windows, &axes)..points_before(band.end, &windows, &axes);
            // SAFETY: the lattices have the checked windows' input, and `lines` keeps these rows within the band.
            unsafe { direct.run(cpu, &Checked { batch, windows: lattices, input, sink }, rows) };
        }
    }
}

/// How many outputs of a phase, which has a [`lattice`] along each axis, come before output number `pixel`.
fn points_before(pixel: usize, windows: &[Window; MAX_AXES], axes: &[(usize, Window); MAX_AXES]) -> usize {
    let (mut rest, mut before, mut points) = (pixel, 0, 1);
    for (window, &(first, lattice)) in windows.iter().zip(axes).rev() {
        let (outer, at) = divide(rest, window.output);
        let is_on_lattice = at >= first && (at - first).is_multiple_of(window.stride);
        before = at.saturating_sub(first).div_ceil(window.stride) * points
            + if is_on_lattice { before } else { 0 };
        (rest, points) = (outer, points * lattice.output);
    }
    rest * points + before
}

/// Along each axis, the distance between the taps of one phase.
fn periods(geometry: &Geometry) -> [usize; MAX_AXES] {
    array::from_fn(|axis| {
        let (mut divisor, mut rest) = (geometry.strides[axis], geometry.dilations[axis]);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        geometry.strides[axis] / divisor
    })
}

/// The first output of a phase, and the window that computes all of them.
fn lattice(window: Window, first_tap: usize, period: usize) -> (usize, Window) {
    let Window { stride, dilation, pad_before, .. } = window;
    let last_tap = first_tap + (window.kernel - 1 - first_tap) / period * period;
    // The input that the first output meets at the last tap is `(first + lead) / stride`.
    let lead = pad_before.cast_signed() - (last_tap * dilation).cast_signed();
    let first = (-lead).rem_euclid(stride.cast_signed());
    let pad_before = (-(first + lead) / stride.cast_signed()).cast_unsigned();
    let output = window.output.saturating_sub(first.cast_unsigned()).div_ceil(stride);
    (
        first.cast_unsigned(),
        Window { output, kernel: (last_tap - first_tap) / period + 1, stride: 1, pad_before, ..window },
    )
}
