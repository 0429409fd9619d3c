//! Depthwise convolution, channels last, in one or two dimensions: each channel has one filter of its own.

mod strip;

use std::ops::Range;

use crate::epilogue::{Activation, Epilogue, Tile};
use crate::pool::Disjoint;
use crate::simd::{Simd, kernel};
use crate::{Cpu, Window};
use strip::Strip;

/// The most output pixels in one strip, so that a single long row is still shared between threads.
const STRIP_PIXELS: usize = 64;
/// The fewest channels that go through a band of rows together.
const MIN_CHANNEL_BLOCK: usize = 64;

/// The filters and biases of a depthwise convolution, packed for one instruction set.
#[derive(Debug)]
pub struct Depthwise {
    channels: usize,
    kernel: [usize; 2],
    lanes: usize,
    /// For each vector of channels, its bias and then its taps, from `packed_start` on.
    packed: Vec<f32>,
    packed_start: usize,
}

/// The first channel of a vector. The last vector overlaps the one before it, so that it is whole.
#[inline(always)]
fn first_channel(vector: usize, lanes: usize, channels: usize) -> usize {
    (vector * lanes).min(channels.saturating_sub(lanes))
}

impl Depthwise {
    /// Packs `weights`: little-endian `f32` of shape `[channels, 1, ...kernel]`, at any alignment.
    ///
    /// # Panics
    /// If `kernel` has more than two axes, or a length does not suit the shape.
    pub fn new(cpu: &Cpu, weights: &[u8], channels: usize, kernel: &[usize], bias: Option<&[f32]>) -> Self {
        const CACHE_LINE: usize = 64;
        let kernel = match *kernel {
            [width] => [1, width],
            [height, width] => [height, width],
            _ => panic!("a depthwise kernel has one or two axes, got {kernel:?}"),
        };
        let bytes = crate::element_count(&[channels, kernel[0], kernel[1], size_of::<f32>()]);
        assert_eq!(Some(weights.len()), bytes, "the weights are not {channels} filters of {kernel:?}");
        assert_eq!(bias.map_or(channels, <[f32]>::len), channels, "the bias is not one for each channel");

        let (lanes, taps) = (cpu.isa.lanes(), kernel[0] * kernel[1]);
        let mut packed = vec![0.0f32; channels.next_multiple_of(lanes) * (1 + taps) + CACHE_LINE / 4];
        let packed_start = packed.as_ptr().addr().wrapping_neg() % CACHE_LINE / 4;
        let weights = weights.as_chunks::<4>().0;
        let blocks = packed[packed_start..].chunks_exact_mut((1 + taps) * lanes);
        for (vector, block) in blocks.take(channels.div_ceil(lanes)).enumerate() {
            for (lane, channel) in (first_channel(vector, lanes, channels)..channels).take(lanes).enumerate()
            {
                block[lane] = bias.map_or(0.0, |bias| bias[channel]);
                for (tap, &weight) in weights[channel * taps..][..taps].iter().enumerate() {
                    block[(1 + tap) * lanes + lane] = f32::from_le_bytes(weight);
                }
            }
        }
        Self { channels, kernel, lanes, packed, packed_start }
    }

    /// Convolves `input`, of shape `[batch, ..., channels]`, and applies `epilogue`, whose columns are channels.
    ///
    /// # Panics
    /// If the windows do not have the packed kernel's size, a length does not suit them, or the weights were
    /// packed for another instruction set.
    pub fn run(
        &self,
        cpu: &Cpu,
        batch: usize,
        windows: &[Window],
        input: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) {
        let [height, width] = Window::checked(windows, batch, self.channels, input, output);
        assert_eq!([height.kernel, width.kernel], self.kernel, "the windows do not match the weights");
        assert_eq!(cpu.isa.lanes(), self.lanes, "the weights were packed for another instruction set");
        epilogue.check(self.channels, output.len());
        if output.is_empty() {
            return;
        }
        let (activation, epilogue) = match epilogue.split() {
            split if split.residual.is_none() => (split.activation, split.rest),
            _ => (Activation::NONE, epilogue),
        };
        // Where a few input rows of some channels fit in the cache, finish those channels before the next.
        let bytes_per_channel =
            size_of::<f32>() * (height.kernel + height.stride) * (width.input + width.kernel);
        let block = match cpu.caches.l1 / bytes_per_channel {
            fitting if fitting >= MIN_CHANNEL_BLOCK => fitting,
            _ => (cpu.caches.l2 / 2 / bytes_per_channel).max(MIN_CHANNEL_BLOCK),
        };
        let job = &Job {
            filters: self,
            height,
            width,
            input,
            output: Disjoint::new(output),
            activation,
            epilogue,
            channel_blocks: self.channels.div_ceil(block),
        };
        let strips = batch * height.output * width.output.div_ceil(STRIP_PIXELS);
        let cost_per_value = 1 + height.kernel * width.kernel / 4 + epilogue.cost();
        let cost = width.output.min(STRIP_PIXELS) * self.channels * cost_per_value;
        cpu.pool.for_each_range(strips, cost, &|strips| {
            cpu.isa
                .dispatch(kernel!(|s, job: &'a Job<'a>, strips: Range<usize>| { job.convolve(s, strips) }));
        });
    }
}

/// One checked run.
struct Job<'a> {
    filters: &'a Depthwise,
    height: Window,
    width: Window,
    input: &'a [f32],
    output: Disjoint<'a, f32>,
    activation: Activation,
    epilogue: Epilogue<'a>,
    channel_blocks: usize,
}

impl Job<'_> {
    #[inline(always)]
    fn convolve<S: Simd>(&self, s: S, strips: Range<usize>) {
        let Self { filters, height, width, channel_blocks, .. } = self;
        let channels = filters.channels;
        let (vectors, strips_per_row) = (channels.div_ceil(S::LANES), width.output.div_ceil(STRIP_PIXELS));
        let input_row = width.input * channels;
        for block in 0..*channel_blocks {
            // A block has two vectors or more, so the overlapping last vector stays within its own.
            let vectors = block * vectors / channel_blocks..(block + 1) * vectors / channel_blocks;
            let columns = vectors.start * S::LANES..channels.min(vectors.end * S::LANES);
            for index in strips.clone() {
                let (row, first_pixel) = (index / strips_per_row, index % strips_per_row * STRIP_PIXELS);
                let (image, y) = (row / height.output, row % height.output);
                let pixels = first_pixel..width.output.min(first_pixel + STRIP_PIXELS);
                let taps = height.taps(y);
                let first_row = (image * height.input).wrapping_add(height.position(y, taps.start));
                let strip = Strip {
                    input: self.input.as_ptr().wrapping_add(first_row.wrapping_mul(input_row)),
                    row_step: input_row.wrapping_mul(height.dilation),
                    kernel_rows: taps,
                    weights: &filters.packed[filters.packed_start..],
                    taps: height.kernel * width.kernel,
                    output: self.output.as_ptr().wrapping_add(row * width.output * channels),
                    width: *width,
                    channels,
                    pixels: pixels.clone(),
                    vectors: vectors.clone(),
                    activation: self.activation,
                };
                let tile = Tile {
                    offset: (row * width.output + first_pixel) * channels + columns.start,
                    first_column: columns.start,
                    rows: pixels.len(),
                    columns: columns.len(),
                    row_stride: channels,
                };
                // SAFETY: the sizes were checked, and each strip belongs to one task.
                unsafe {
                    strip.convolve(s);
                    self.epilogue.apply_to_tile(s, self.output.as_ptr(), tile);
                }
            }
        }
    }
}
