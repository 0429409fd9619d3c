//! The right-hand side of integer products, packed once.

use super::depthwise::Depthwise;
use super::output::Target;
use super::product::Dense;
use super::{Activations, Bytes, IntegerOutput};
use crate::gemm::OutOfMemory;
use crate::words::{Dimensions, Patches};
use crate::{Cpu, Window};

/// A matrix or filters of bytes with their zero points, laid out for this processor and one instruction set.
#[derive(Debug)]
pub struct IntegerWeights {
    dimensions: Dimensions,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Dense(Dense),
    Depthwise(Depthwise),
}

/// Weights as a model holds them, of a length that suits their dimensions.
pub(super) struct Source<'a> {
    pub(super) dimensions: Dimensions,
    pub(super) bytes: &'a [u8],
    /// Makes a byte signed by exclusive or.
    pub(super) flip: u8,
    /// Between columns and between input channels. Taps are adjacent.
    pub(super) strides: [usize; 2],
    /// Of the signed values, for each column.
    pub(super) zero_points: Vec<i32>,
}

impl IntegerWeights {
    /// Packs a row-major matrix of `[rows, columns]`, which has one zero point, or one for each column.
    ///
    /// # Panics
    /// If a length does not suit the shape.
    pub fn matrix(
        cpu: &Cpu,
        bytes: Bytes,
        [rows, columns]: [usize; 2],
        zero_points: &[i32],
    ) -> Result<Self, OutOfMemory> {
        let dimensions = Dimensions::of_filters(&[columns, rows], 1, bytes.values.len());
        Self::pack(cpu, bytes, dimensions, [1, columns], zero_points)
    }

    /// Packs filters of `shape`, `[output channels, input channels / groups, ...kernel]`, which have one zero
    /// point, or one for each output channel. Without a kernel, they are a transposed matrix.
    ///
    /// # Panics
    /// If a length or the groups do not suit the shape.
    pub fn filters(
        cpu: &Cpu,
        bytes: Bytes,
        shape: &[usize],
        groups: usize,
        zero_points: &[i32],
    ) -> Result<Self, OutOfMemory> {
        let dimensions = Dimensions::of_filters(shape, groups, bytes.values.len());
        let strides = [dimensions.channels[0].saturating_mul(dimensions.taps), dimensions.taps];
        Self::pack(cpu, bytes, dimensions, strides, zero_points)
    }

    /// Whether each channel has a filter of its own.
    pub fn is_depthwise(&self) -> bool {
        matches!(self.method, Method::Depthwise(_))
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        match &self.method {
            Method::Dense(dense) => dense.bytes(),
            Method::Depthwise(depthwise) => depthwise.bytes(),
        }
    }

    /// Multiplies `rows` rows of `a` by weights that have one tap.
    ///
    /// # Panics
    /// As [`convolve`](Self::convolve) does.
    pub fn multiply(&self, cpu: &Cpu, rows: usize, a: Activations, output: IntegerOutput) {
        self.convolve(cpu, rows, &[], a, output);
    }

    /// Convolves `input`, of shape `[batch, ..., channels]`. The padding holds the zero point.
    ///
    /// # Panics
    /// If the sizes do not agree, the zero point is out of range, or the weights were packed for another
    /// instruction set.
    pub fn convolve(
        &self,
        cpu: &Cpu,
        batch: usize,
        windows: &[Window],
        input: Activations,
        output: IntegerOutput,
    ) {
        let (Dimensions { groups, channels: [group_len, _], .. }, bytes) =
            (self.dimensions, input.bytes.values);
        let windows = self.dimensions.checked(batch, windows, [bytes.len(), output.len()]);
        if output.len() == 0 {
            return;
        }
        let (unsigned, columns) = (input.unsigned(), self.dimensions.columns());
        let patches = Patches {
            bytes,
            rounds: false,
            windows,
            groups,
            group_len,
            padding: unsigned.zero_point ^ unsigned.flip,
        };
        let target = Target::new(output, columns);
        // SAFETY: the patches and the target were checked against the dimensions.
        unsafe {
            match &self.method {
                Method::Dense(dense) => dense.run(cpu, &patches, unsigned, &target),
                Method::Depthwise(depthwise) => depthwise.run(cpu, &patches, unsigned, &target),
            }
        }
    }

    fn pack(
        cpu: &Cpu,
        bytes: Bytes,
        dimensions: Dimensions,
        strides: [usize; 2],
        zero_points: &[i32],
    ) -> Result<Self, OutOfMemory> {
        let (columns, flip) = (dimensions.columns(), if bytes.signed { 0u8 } else { 128 });
        assert!(
            [1, columns].contains(&zero_points.len()),
            "{} zero points for {columns} columns",
            zero_points.len()
        );
        let zero_points: Vec<_> =
            zero_points.iter().cycle().take(columns).map(|zero| zero.wrapping_sub(flip.into())).collect();
        let source = Source { dimensions, bytes: bytes.values, flip, strides, zero_points };
        let method = if Depthwise::takes(&source) {
            Method::Depthwise(Depthwise::new(&source)?)
        } else {
            Method::Dense(Dense::new(cpu, source)?)
        };
        Ok(Self { dimensions, method })
    }
}
