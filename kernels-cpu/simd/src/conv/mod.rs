//! Convolution and transposed convolution, channels last, along up to three axes.
//!
//! Both are matrix products whose left-hand rows are read in place from the input, one for each output pixel.

mod direct;
mod filters;
mod patches;
mod transposed;

use direct::Direct;
pub use filters::Filters;
use filters::Geometry;
pub use transposed::TransposedConvolution;

use crate::epilogue::Epilogue;
use crate::gemm::panels::Piece;
use crate::gemm::sink::Sink;
use crate::gemm::{OutOfMemory, Output};
use crate::{Cpu, Window};

/// The most spatial axes.
pub const MAX_AXES: usize = 3;

/// What one run of a convolution reads and writes.
#[derive(Debug)]
pub struct Operands<'a> {
    /// The number of images.
    pub batch: usize,
    /// One for each spatial axis, with the kernel size, stride and dilation of the [`Filters`].
    pub windows: &'a [Window],
    /// Of shape `[batch, ..., input channels]`.
    pub input: &'a [f32],
    /// One value for each output channel.
    pub bias: Option<&'a [f32]>,
    /// Applied after the bias. Its columns are the output channels.
    pub epilogue: Epilogue<'a>,
    /// Of shape `[batch, ..., output channels]`.
    pub output: &'a mut [f32],
}

/// Operands that suit each other and have some output.
struct Checked<'a> {
    batch: usize,
    windows: [Window; MAX_AXES],
    input: &'a [f32],
    sink: Sink<'a>,
}

impl<'a> Operands<'a> {
    /// Panics unless these suit `geometry`. Gives `None` for an empty output.
    fn checked(self, geometry: &Geometry) -> Option<Checked<'a>> {
        let Self { batch, windows, input, bias, epilogue, output } = self;
        let channels = geometry.channels.map(|channels| channels * geometry.groups);
        let windows = Window::checked_between(windows, batch, channels, input, output);
        let found = [windows.map(|w| w.kernel), windows.map(|w| w.stride), windows.map(|w| w.dilation)];
        let expected = [geometry.kernel, geometry.strides, geometry.dilations];
        assert_eq!(
            found, expected,
            "the windows do not have the kernel, strides and dilations of the filters"
        );
        if output.is_empty() {
            return None;
        }
        let pixels = output.len() / channels[1];
        let output = Output { values: output, row_stride: channels[1], bias, epilogue };
        Some(Checked { batch, windows, input, sink: Sink::new(output, pixels, channels[1]) })
    }
}

/// The weights of a convolution, packed for one instruction set.
#[derive(Debug)]
pub struct Convolution {
    geometry: Geometry,
    direct: Direct,
}

impl Convolution {
    /// Packs `filters`, of shape `[output channels, input channels / groups, ...kernel]`, on all threads.
    ///
    /// `expected_output` is the batch size followed by the output's spatial sizes, if they are known. It guides
    /// the choice of algorithm; any size can be run.
    ///
    /// # Panics
    /// If the fields of `filters` do not agree.
    pub fn new(cpu: &Cpu, filters: Filters, _expected_output: Option<&[usize]>) -> Result<Self, OutOfMemory> {
        let mut geometry = filters.geometry();
        geometry.channels.reverse();
        let ([inputs, outputs], taps) = (geometry.channels, geometry.taps());
        let depth = inputs * taps;
        let piece = |group| {
            let source = filters.matrix(group * outputs * depth, [depth, outputs], [1, depth]);
            Piece { matrix: group, taps, ..Piece::whole(source) }
        };
        let pieces: Vec<Piece> = (0..geometry.groups).map(piece).collect();
        Ok(Self { direct: Direct::new(cpu, geometry, &pieces)?, geometry })
    }

    /// Convolves the input, which is zero beyond its ends.
    ///
    /// # Panics
    /// If the operands do not suit each other or the filters, or those were packed for another instruction set.
    pub fn run(&self, cpu: &Cpu, operands: Operands) {
        if let Some(operands) = operands.checked(&self.geometry) {
            // SAFETY: the operands were checked against the geometry of the weights.
            unsafe { self.direct.run(cpu, &operands) };
        }
    }
}
