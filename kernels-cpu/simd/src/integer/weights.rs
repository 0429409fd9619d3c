//! The right-hand side of integer products, packed once.

use super::Bytes;
use super::microkernel::Arithmetic;
use crate::Cpu;
use crate::gemm::microkernel::panel_width;
use crate::gemm::panels::Piece;
use crate::gemm::{Format, MatrixBytes, OutOfMemory, PackedMatrix};

/// A matrix or filters of bytes with their zero points, laid out for this processor and one instruction set.
#[derive(Debug)]
pub struct IntegerWeights {
    pub(super) arithmetic: Arithmetic,
    pub(super) groups: usize,
    /// The input and the output channels of one group.
    pub(super) channels: [usize; 2],
    pub(super) taps: usize,
    /// For each group, words of four `i8`, in whole panels. The depth runs through the channels for each tap.
    pub(super) words: PackedMatrix,
    pub(super) column_sums: Vec<i32>,
    /// Of the values as stored, unless all are zero.
    pub(super) zero_points: Option<Vec<i32>>,
}

impl IntegerWeights {
    /// Packs a row-major matrix of `[rows, columns]`, which has one zero point, or one for each column.
    ///
    /// # Panics
    /// If a length does not suit the shape.
    pub fn matrix(
        cpu: &Cpu,
        bytes: Bytes,
        shape: [usize; 2],
        zero_points: &[i32],
    ) -> Result<Self, OutOfMemory> {
        Self::pack(cpu, bytes, 1, [shape[1], shape[0], 1], [1, shape[1]], zero_points)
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
        let [columns, inputs, ref kernel @ ..] = *shape else {
            panic!("filters of shape {shape:?} lack channels")
        };
        let taps = crate::element_count(kernel).expect("the taps can be counted");
        Self::pack(
            cpu,
            bytes,
            groups,
            [columns, inputs, taps],
            [inputs.saturating_mul(taps), taps],
            zero_points,
        )
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.words.bytes()
    }

    /// The words in a row of the left-hand side.
    pub(super) fn row_words(&self) -> usize {
        self.words.rows() * if self.arithmetic == Arithmetic::Pairs { 2 } else { 1 }
    }

    fn pack(
        cpu: &Cpu,
        bytes: Bytes,
        groups: usize,
        shape @ [columns, inputs, taps]: [usize; 3],
        [column_stride, input_stride]: [usize; 2],
        zero_points: &[i32],
    ) -> Result<Self, OutOfMemory> {
        assert_eq!(
            Some(bytes.values.len()),
            crate::element_count(&shape),
            "the weights are not of shape {shape:?}"
        );
        assert!(groups > 0 && columns.is_multiple_of(groups), "{columns} channels are not {groups} groups");
        assert!(
            [1, columns].contains(&zero_points.len()),
            "{} zero points for {columns} columns",
            zero_points.len()
        );
        let (arithmetic, outputs, depth) =
            (Arithmetic::of(cpu.isa), columns / groups, (inputs * taps).div_ceil(4));
        let shift: u8 = if bytes.signed { 0 } else { 128 };

        // Each column's words, followed by its sum.
        let refused = |()| OutOfMemory { bytes: bytes.values.len() };
        let mut staged: Vec<i32> = bytemuck::try_zeroed_vec(columns * (depth + 1)).map_err(refused)?;
        cpu.pool.for_each_rows(&mut staged, depth + 1, 4 * depth, |first, staged| {
            for (column, staged) in (first..).zip(staged.chunks_exact_mut(depth + 1)) {
                let values: &mut [u8] = bytemuck::cast_slice_mut(&mut staged[..depth]);
                for (tap, values) in values.chunks_exact_mut(inputs.max(1)).take(taps).enumerate() {
                    let from = &bytes.values[column * column_stride + tap..];
                    if input_stride == 1 {
                        values.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ shift);
                    } else {
                        values
                            .iter_mut()
                            .zip(from.chunks(input_stride))
                            .for_each(|(to, from)| *to = from[0] ^ shift);
                    }
                }
                staged[depth] = values.iter().fold(0, |sum: i32, x| sum.wrapping_add(x.cast_signed().into()));
                // Widening takes the even bytes first.
                if arithmetic == Arithmetic::Pairs {
                    for word in &mut staged[..depth] {
                        *word =
                            (*word & !0x00ff_ff00) | ((*word >> 8) & 0xff00) | ((*word << 8) & 0x00ff_0000);
                    }
                }
            }
        });
        let piece = |group| {
            let bytes = bytemuck::cast_slice(&staged[group * outputs * (depth + 1)..]);
            Piece {
                matrix: group,
                ..Piece::whole(MatrixBytes::strided(bytes, Format::F32, [depth, outputs], [1, depth + 1]))
            }
        };
        let pieces: Vec<Piece> = (0..groups).map(piece).collect();
        let zero_points: Vec<i32> =
            zero_points.iter().cycle().take(columns).map(|zero| zero.wrapping_sub(shift.into())).collect();
        Ok(Self {
            arithmetic,
            groups,
            channels: [inputs, outputs],
            taps,
            words: PackedMatrix::from_words(
                cpu,
                groups,
                [depth, outputs.next_multiple_of(panel_width(cpu.isa))],
                &pieces,
            )?,
            column_sums: staged.iter().skip(depth).step_by(depth + 1).copied().collect(),
            zero_points: zero_points.iter().any(|&zero| zero != 0).then_some(zero_points),
        })
    }
}
