//! Convolution and transposed convolution, channels last, along up to three axes.
//!
//! Both are matrix products whose left-hand rows are read in place from the input, one for each output pixel.
//! Small filters over many channels use Winograd's method instead, where an estimate of the costs favours it.

mod direct;
mod filters;
mod patches;
mod transposed;
mod winograd;

use direct::Direct;
pub use filters::Filters;
use filters::Geometry;
pub use transposed::TransposedConvolution;
use winograd::{Scheme, Winograd};

use crate::epilogue::Epilogue;
use crate::gemm::panels::Piece;
use crate::gemm::sink::Sink;
use crate::gemm::{OutOfMemory, Output};
use crate::{Cpu, Window};

/// The most spatial axes.
pub const MAX_AXES: usize = 3;
/// An output of unknown size is planned for as if it had the pixels of a square with this side.
const ASSUMED_SIDE: usize = 24;
/// A sequence of unknown length may well be short, so its filters grow by no more than these bytes.
const SEQUENCE_ROOM: usize = 1 << 20;
/// Up to these bytes, such a sequence's filters are also kept as they are, for when it is short.
const MOST_BYTES_KEPT_TWICE: usize = 256 << 10;
/// So few pixels take the time of reading the weights, which are larger in Winograd's form.
const SHORT_SEQUENCE: usize = 8;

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
#[derive(Clone, Copy)]
struct Checked<'a> {
    batch: usize,
    windows: [Window; MAX_AXES],
    input: &'a [f32],
    sink: Sink<'a>,
}

impl Checked<'_> {
    /// The number of output pixels.
    fn pixels(&self) -> usize {
        self.windows.iter().fold(self.batch, |pixels, window| pixels * window.output)
    }
}

impl<'a> Operands<'a> {
    /// Panics unless these suit `geometry`. Gives `None` for an empty output.
    fn checked(self, geometry: &Geometry) -> Option<Checked<'a>> {
        let Self { batch, windows, input, bias, epilogue, output } = self;
        assert_eq!(windows.len(), geometry.axes, "the filters have another number of axes than {windows:?}");
        let channels = geometry.channels.map(|channels| channels * geometry.groups);
        let windows = Window::checked_between(windows, batch, channels, [input.len(), output.len()]);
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
    method: Method,
}

#[derive(Debug)]
enum Method {
    Direct(Direct),
    Winograd { long: Winograd, short: Option<Direct> },
}

impl Convolution {
    /// Packs `filters`, of shape `[output channels, input channels / groups, ...kernel]`, on all threads.
    ///
    /// `expected_output` is the batch size followed by the output's spatial sizes, if they are known. It guides
    /// the choice of algorithm; any size can be run.
    ///
    /// # Panics
    /// If the fields of `filters` do not agree.
    pub fn new(cpu: &Cpu, filters: Filters, expected_output: Option<&[usize]>) -> Result<Self, OutOfMemory> {
        let mut geometry = filters.geometry();
        geometry.channels.reverse();
        let ([inputs, outputs], taps) = (geometry.channels, geometry.taps());
        let depth = inputs * taps;
        let piece = |group| {
            let source = filters.matrix(group * outputs * depth, [depth, outputs], [1, depth]);
            Piece { matrix: group, taps, ..Piece::whole(source) }
        };
        let (images, size) = match expected_output {
            Some(&[batch, width]) => (batch, [1, width]),
            Some(&[batch, height, width]) => (batch, [height, width]),
            _ if geometry.axes == 1 => (1, [1, ASSUMED_SIDE * ASSUMED_SIDE]),
            _ => (1, [ASSUMED_SIDE; 2]),
        };
        let may_be_short = expected_output.is_none() && geometry.axes == 1;
        let room = if may_be_short { SEQUENCE_ROOM } else { usize::MAX };
        let direct = || Direct::new(cpu, geometry, &Vec::from_iter((0..geometry.groups).map(piece)));
        let method = match Scheme::choose(cpu.isa, &geometry, images, size, room) {
            Some(scheme) => {
                let is_small = depth * outputs * size_of::<f32>() <= MOST_BYTES_KEPT_TWICE;
                let short = (may_be_short && is_small).then(direct).transpose()?;
                Method::Winograd { long: Winograd::new(cpu, scheme, piece(0).source)?, short }
            }
            None => Method::Direct(direct()?),
        };
        Ok(Self { geometry, method })
    }

    /// Whether Winograd's method was chosen, if only for long sequences. Its rounding errors are a few times those of a plain sum, and
    /// an infinite or NaN input can also make NaN of the outputs next to those that it reaches.
    pub fn is_winograd(&self) -> bool {
        matches!(self.method, Method::Winograd { .. })
    }

    /// Convolves the input, which is zero beyond its ends.
    ///
    /// # Panics
    /// If the operands do not suit each other or the filters, or those were packed for another instruction set.
    pub fn run(&self, cpu: &Cpu, operands: Operands) {
        if let Some(operands) = operands.checked(&self.geometry) {
            // SAFETY: the operands were checked against the geometry of the weights.
            unsafe {
                match &self.method {
                    Method::Direct(direct) => direct.run(cpu, &operands, 0..operands.pixels()),
                    Method::Winograd { short: Some(direct), .. }
                        if operands.windows[2].output <= SHORT_SEQUENCE =>
                    {
                        direct.run(cpu, &operands, 0..operands.pixels());
                    }
                    Method::Winograd { long, .. } => long.run(cpu, &operands),
                }
            }
        }
    }
}
