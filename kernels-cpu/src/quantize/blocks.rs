//! Decoding the block formats of GGUF files.

use half::f16;
use sardonyx_ir::Minifloat;
use sardonyx_ir::ops::BlockFormat;

use crate::elementwise::cast_into;
use crate::prelude::*;

/// The levels of the non-linear 4-bit formats.
const NON_LINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of the 4-bit floats.
const DOUBLED_FLOATS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

#[derive(Clone, Copy)]
struct Block<'a>(&'a [u8]);

impl Block<'_> {
    fn half(self, at: usize) -> f32 {
        f16::from_le_bytes([self.0[at], self.0[at + 1]]).to_f32()
    }

    fn signed(self, at: usize) -> f32 {
        (self.0[at] as i8).into()
    }

    /// One of the fields of `bits` bits that start at byte `at`. They fill the lowest bits of `span` bytes, then the
    /// next bits of the same bytes, and so on before the next `span` bytes.
    fn field(self, at: usize, bits: usize, span: usize, index: usize) -> u8 {
        let (plane, planes) = (index / span, 8 / bits);
        self.0[at + plane / planes * span + index % span] >> (plane % planes * bits) & ((1 << bits) - 1)
    }

    /// A level of the 4-bit formats, or with `high` of the 5-bit ones, whose fifth bits start there.
    fn level(self, at: usize, high: Option<usize>, index: usize) -> f32 {
        f32::from(self.field(at, 4, 16, index) | high.map_or(0, |at| self.field(at, 1, 1, index) << 4))
    }

    /// A value of `q4_k` or `q5_k`, whose groups of 32 each have a 6-bit scale and a 6-bit offset.
    fn grouped(self, level: u8, index: usize) -> f32 {
        let group = index / 32;
        let six_bits = |side: usize| match group {
            ..4 => self.0[4 + 4 * side + group] & 63,
            _ => self.0[8 + group] >> (4 * side) & 15 | self.0[4 * side + group] >> 6 << 4,
        };
        self.half(0) * f32::from(six_bits(0)) * f32::from(level) - self.half(2) * f32::from(six_bits(1))
    }

    /// A digit of `tq1_0`, which keeps several in a byte as a fraction in base 3.
    fn ternary(self, index: usize) -> f32 {
        let (at, span, index) = match index {
            ..160 => (0, 32, index),
            160..240 => (32, 16, index - 160),
            _ => (48, 4, index - 240),
        };
        let fraction = self.0[at + index % span].wrapping_mul(3u8.pow((index / span) as u32));
        f32::from((u16::from(fraction) * 3) >> 8) - 1.0
    }
}

/// Half the value of an unsigned 8-bit float, with 0 for NaN.
fn halved_scale(code: u8) -> f32 {
    match code {
        0x7f => 0.0,
        0xff => 240.0,
        _ => Minifloat::of(DType::F8E4M3FN).map_or(0.0, |format| format.decode(code & 0x7f) as f32 / 2.0),
    }
}

fn decode(format: BlockFormat, b: Block<'_>, values: &mut [f32]) {
    use BlockFormat::*;
    let from = |table: &[i8; 16], code: u8| f32::from(table[usize::from(code)]);
    let less = |code: u8, middle: f32| f32::from(code) - middle;
    macro_rules! elements {
        (|$i:ident| $($format:ident => $value:expr,)*) => {
            match format {
                $($format => values.iter_mut().enumerate().for_each(|($i, value)| *value = $value),)*
            }
        };
    }
    elements! { |i|
        Q1_0 => b.half(0) * less(2 * b.field(2, 1, 1, i), 1.0),
        Q2_0 => b.half(0) * less(b.field(2, 2, 1, i), 1.0),
        Q4_0 => b.half(0) * (b.level(2, None, i) - 8.0),
        Q4_1 => b.half(0) * b.level(4, None, i) + b.half(2),
        Q5_0 => b.half(0) * (b.level(6, Some(2), i) - 16.0),
        Q5_1 => b.half(0) * b.level(8, Some(4), i) + b.half(2),
        Q8_0 => b.half(0) * b.signed(2 + i),
        Q8_1 => b.half(0) * b.signed(4 + i),
        Q2K => b.half(80) * f32::from(b.0[i / 16] & 15) * f32::from(b.field(16, 2, 32, i))
            - b.half(82) * f32::from(b.0[i / 16] >> 4),
        Q3K => b.half(108) * less(b.field(96, 4, 8, i / 16) | b.field(104, 2, 4, i / 16) << 4, 32.0)
            * less(b.field(32, 2, 32, i) | b.field(0, 1, 32, i) << 2, 4.0),
        Q4K => b.grouped(b.field(16, 4, 32, i), i),
        Q5K => b.grouped(b.field(48, 4, 32, i) | b.field(16, 1, 32, i) << 4, i),
        Q6K => b.half(208) * b.signed(192 + i / 16) * less(b.field(0, 4, 64, i) | b.field(128, 2, 32, i) << 4, 32.0),
        Q8K => f32::from_le_bytes([b.0[0], b.0[1], b.0[2], b.0[3]]) * b.signed(4 + i),
        Iq4Nl => b.half(0) * from(&NON_LINEAR, b.field(2, 4, 16, i)),
        Iq4Xs => b.half(0) * less(b.field(4, 4, 1, i / 32) | b.field(2, 2, 1, i / 32) << 4, 32.0)
            * from(&NON_LINEAR, b.field(8, 4, 16, i)),
        Tq1_0 => b.half(52) * b.ternary(i),
        Tq2_0 => b.half(64) * less(b.field(0, 2, 32, i), 1.0),
        MxFp4 => 2f64.powi(i32::from(b.0[0]) - 128) as f32 * from(&DOUBLED_FLOATS, b.field(1, 4, 16, i)),
        NvFp4 => halved_scale(b.0[i / 16]) * from(&DOUBLED_FLOATS, b.field(4, 4, 8, i)),
    }
}

impl Compute for ops::DequantizePacked {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let ((elements, bytes), input, output) =
            (self.format.block(), inputs.slice::<u8>(0)?, outputs.tensor(0)?);
        let decode_all = |values: &mut [f32]| {
            cpu.pool.for_each_rows(values, elements, 8 * elements, |first, values| {
                let blocks = input[first * bytes..].chunks_exact(bytes).map(Block);
                blocks
                    .zip(values.chunks_exact_mut(elements))
                    .for_each(|(block, values)| decode(self.format, block, values));
            });
        };
        if output.dtype() == DType::F32 {
            return output.as_mut_slice().map(decode_all);
        }
        let mut single = Tensor::zeros(DType::F32, output.shape())?;
        decode_all(single.as_mut_slice()?);
        cast_into(cpu, &ops::Cast::to(output.dtype()), &single, output)
    }
}
