//! Gathering from a table that is quantized in blocks, and stays packed.

use std::borrow::Cow;

use sardonyx_ir::Minifloat;
use sardonyx_ir::ops::GatherBlockQuantized;

use super::blockwise::field;
use crate::elementwise::cast;
use crate::movement::cells::{around, integers};
use crate::prelude::*;

const TABLE: [usize; 3] = [0, 2, 3];

struct QuantizedTable {
    /// In values, of which a byte may hold several.
    shape: Lengths,
    bits: usize,
    /// The number that each code stands for.
    levels: [f32; 256],
    codes: Tensor,
    scales: Tensor,
    /// Codes, whose rows start at a multiple of `packed`.
    zero_points: Option<Tensor>,
    default_zero_point: f32,
    packed: usize,
}

/// A tensor's bytes as a file holds them.
fn raw(tensor: &Tensor) -> Result<Tensor> {
    let bytes = tensor.to_raw_data()?;
    Tensor::from_raw_data(DType::U8, &[bytes.len()], bytes)
}

impl QuantizedTable {
    fn new(cpu: &Cpu, op: &GatherBlockQuantized, operands: [Option<&Tensor>; 3]) -> Result<Self> {
        let [Some(data), Some(scales), zero_points] = operands else {
            bail!(Internal, "the table is missing")
        };
        let (dtype, mut shape) = (data.dtype(), Lengths::from(data.shape()));
        let packed = op.values_per_element(dtype);
        let bits = dtype.bits() / packed;
        shape.last_mut().into_iter().for_each(|length| *length *= packed);
        let level = |code: u8| match Minifloat::of(dtype) {
            Some(format) => format.decode(code & (u8::MAX >> (8 - bits))) as f32,
            None if dtype == DType::I4 => ((code << 4).cast_signed() >> 4).into(),
            None => code.into(),
        };
        Ok(Self {
            shape,
            bits,
            levels: std::array::from_fn(|code| level(code as u8)),
            codes: raw(data)?,
            scales: cast(cpu, scales, DType::F32)?,
            zero_points: zero_points.map(raw).transpose()?,
            default_zero_point: if dtype == DType::U8 { (1u8 << (bits - 1)).into() } else { 0.0 },
            packed,
        })
    }

    fn gather(
        &self,
        cpu: &Cpu,
        op: &GatherBlockQuantized,
        indices: &[i64],
        output: &mut [f32],
    ) -> Result<()> {
        let (rank, scale_shape) = (self.shape.len(), self.scales.shape());
        let (gathered, quantized) =
            (ops::resolve_axis(op.gather_axis, rank)?, ops::resolve_axis(op.quantize_axis, rank)?);
        let [_, length, inner] = around(&self.shape, gathered);
        // The positions along an axis that share a scale.
        let sharing = |axis: usize| match scale_shape[axis] {
            1 => usize::MAX,
            _ if axis == quantized => op.block_size,
            _ => 1,
        };
        let (codes, scales) = (self.codes.as_bytes()?, self.scales.as_slice::<f32>()?);
        let zero_points = self.zero_points.as_ref().map(Tensor::as_bytes).transpose()?;
        let (width, scale_width) = (self.shape[rank - 1], scale_shape[rank - 1]);
        let level = |codes: &[u8], at: usize| self.levels[usize::from(field(codes, self.bits, at))];

        let decode = |start: usize, values: &mut [f32]| {
            let (mut rest, mut scale_row, mut stride) = (start / width, 0, 1);
            for axis in (0..rank - 1).rev() {
                scale_row += rest % self.shape[axis] / sharing(axis) * stride;
                (rest, stride) = (rest / self.shape[axis], stride * scale_shape[axis]);
            }
            let shared = sharing(rank - 1);
            for (k, values) in values.chunks_mut(shared).enumerate() {
                let block = start % width / shared + k;
                let scale = scales[scale_row * scale_width + block];
                let at = scale_row * scale_width.next_multiple_of(self.packed) + block;
                let zero_point = zero_points.map_or(self.default_zero_point, |codes| level(codes, at));
                for (at, value) in (start + k * shared..).zip(values) {
                    *value = (level(codes, at) - zero_point) * scale;
                }
            }
        };
        let run = if gathered == rank - 1 { 1 } else { width };
        cpu.pool.for_each_rows(output, run, 4 * run + 32, |first, output| {
            for (k, values) in (first..).zip(output.chunks_exact_mut(run)) {
                let (slice, within) = (k * run / inner, k * run % inner);
                let index = indices[slice % indices.len()];
                match usize::try_from(if index < 0 { index + length as i64 } else { index }) {
                    Ok(at) if at < length => {
                        decode((slice / indices.len() * length + at) * inner + within, values)
                    }
                    _ => values.fill(0.0),
                }
            }
        });
        Ok(())
    }
}

struct Gather {
    op: GatherBlockQuantized,
    /// Unless it is known only at run time.
    table: Option<QuantizedTable>,
}

pub(super) fn compile(op: &GatherBlockQuantized, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
    let table = || QuantizedTable::new(cpu, op, TABLE.map(|index| node.constant(index)));
    Ok(Box::new(Gather { op: op.clone(), table: super::are_fixed(node, TABLE).then(table).transpose()? }))
}

impl Compute for Gather {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let table = match &self.table {
            Some(table) => table,
            None => &QuantizedTable::new(cpu, &self.op, TABLE.map(|index| inputs.optional(index)))?,
        };
        table.gather(cpu, &self.op, &integers(inputs.tensor(1)?)?, outputs.slice(0)?)
    }

    fn name(&self) -> Cow<'static, str> {
        "gather from packed blocks".into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.table.is_some() && TABLE.contains(&input)
    }

    fn weight_bytes(&self) -> usize {
        let bytes = |table: &QuantizedTable| {
            table.codes.len() + 4 * table.scales.len() + table.zero_points.as_ref().map_or(0, Tensor::len)
        };
        self.table.as_ref().map_or(0, bytes)
    }
}
