//! Products with weights of a few bits, which stay packed.

use std::borrow::Cow;

use half::f16;
use sardonyx_ir::ops::{Formula, MatMulNBits};
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::{
    BlockwiseMatrix, BlockwiseSource, Matrix, MatrixBytes, Output, PackedMatrix, blockwise_gemm, gemm,
    rounded_gemm,
};

use crate::elementwise::cast;
use crate::lowered::{name_suffix, stages};
use crate::prelude::*;
use crate::product::{out_of_memory, weight_format};

/// The operands that describe the weights.
const WEIGHTS: std::ops::Range<usize> = 1..5;
/// The `accuracy_level` that allows the left factor to be rounded to bytes.
const BYTE_ACCURACY: usize = 4;

/// One of the values of `bits` bits that fill `bytes`, lowest bits first.
#[inline(always)]
pub(super) fn field(bytes: &[u8], bits: usize, index: usize) -> u8 {
    bytes[index * bits / 8] >> (index * bits % 8) & (u8::MAX >> (8 - bits))
}

enum Weights {
    Packed(BlockwiseMatrix),
    /// Those whose left factor the model allows to be rounded to bytes, where that is faster.
    ForBytes(BlockwiseMatrix),
    /// Those whose blocks are scattered over the rows, or that are left out and so have no rows.
    Expanded(PackedMatrix),
}

impl Weights {
    fn new<'a>(cpu: &Cpu, op: &MatMulNBits, operand: impl Fn(usize) -> Option<&'a Tensor>) -> Result<Self> {
        let (Some(bytes), Some(scales)) = (operand(1), operand(2)) else {
            bail!(Internal, "the weights are missing")
        };
        if bytes.is_empty() {
            return Self::expanded(cpu, &[], 0, op.N);
        }
        let (bytes, blocks) = (bytes.as_bytes()?, op.blocks());
        let zero_points = operand(3).map(|given| unpacked(op, given)).transpose()?;
        let groups = operand(4).map(Tensor::to_i64s).transpose()?.unwrap_or_default();
        let groups = &groups[..groups.len().min(op.K)];
        if groups.iter().enumerate().all(|(row, &group)| group == (row / op.block_size) as i64) {
            let source = BlockwiseSource {
                bytes,
                bits: op.bits,
                block_len: op.block_size,
                rows: op.K,
                scales: by_block(op, scales)?,
                zero_points: zero_points.as_ref().map(|given| by_block(op, given)).transpose()?,
            };
            let packed = BlockwiseMatrix::pack(cpu, &[source]).map_err(out_of_memory)?;
            let rounds = op.accuracy_level == BYTE_ACCURACY && packed.suits_rounding(cpu.isa);
            return Ok(if rounds { Self::ForBytes(packed) } else { Self::Packed(packed) });
        }

        if let Some(group) = groups.iter().find(|group| !(0..blocks as i64).contains(group)) {
            bail!("`g_idx` names block {group}, but there are {blocks}");
        }
        let scales = cast(cpu, scales, DType::F32)?;
        let zero_points = zero_points.map(|given| cast(cpu, &given, DType::F32)).transpose()?;
        let (scales, zero_points) =
            (scales.as_slice::<f32>()?, zero_points.as_ref().map(Tensor::as_slice::<f32>).transpose()?);
        let mut values = Tensor::zeros(DType::F32, &[op.N, op.K])?;
        cpu.pool.for_each_rows(values.as_mut_slice::<f32>()?, op.K, 4 * op.K, |first, values| {
            for (column, values) in (first..).zip(values.chunks_exact_mut(op.K)) {
                for (row, (value, &group)) in values.iter_mut().zip(groups).enumerate() {
                    let level = field(bytes, op.bits, column * blocks * op.block_size + row);
                    let block = column * blocks + group as usize;
                    let zero_point =
                        zero_points.map_or(f32::from(1u8 << (op.bits - 1)), |given| given[block]);
                    *value = (f32::from(level) - zero_point) * scales[block];
                }
            }
        });
        Self::expanded(cpu, values.as_slice()?, op.K, op.N)
    }

    fn expanded(cpu: &Cpu, by_column: &[f32], rows: usize, columns: usize) -> Result<Self> {
        let matrix = Matrix::row_major(by_column, columns, rows).transposed();
        PackedMatrix::pack(cpu, matrix.into()).map(Self::Expanded).map_err(out_of_memory)
    }
}

/// Zero points as floats, one for each block of each column.
fn unpacked(op: &MatMulNBits, zero_points: &Tensor) -> Result<Tensor> {
    if zero_points.dtype() != DType::U8 {
        return Ok(zero_points.clone());
    }
    let columns = zero_points.as_bytes()?.chunks_exact(zero_points.len() / op.N);
    let values =
        columns.flat_map(|bytes| (0..op.blocks()).map(|block| f16::from(field(bytes, op.bits, block))));
    Ok(Tensor::vector(values.into_vec()))
}

fn by_block<'a>(op: &MatMulNBits, values: &'a Tensor) -> Result<MatrixBytes<'a>> {
    let format =
        weight_format(values.dtype()).ok_or_else(|| error!(Internal, "{values} is not of floats"))?;
    Ok(MatrixBytes::row_major(values.as_bytes()?, format, op.N, op.blocks()).transposed())
}

pub(super) struct BlockwiseProduct {
    op: MatMulNBits,
    epilogue: Formula,
    /// Unless they are known only at run time.
    weights: Option<Weights>,
}

impl BlockwiseProduct {
    pub(super) fn compile(
        op: &MatMulNBits,
        epilogue: &Formula,
        node: NodeRef<'_>,
        cpu: &Cpu,
    ) -> Result<Box<dyn Compute>> {
        let weights =
            super::are_fixed(node, WEIGHTS).then(|| Weights::new(cpu, op, |index| node.constant(index)));
        Ok(Box::new(Self { op: op.clone(), epilogue: epilogue.clone(), weights: weights.transpose()? }))
    }
}

impl Compute for BlockwiseProduct {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let weights = match &self.weights {
            Some(weights) => weights,
            None => &Weights::new(cpu, &self.op, |index| inputs.optional(index))?,
        };
        let (a, values) = (inputs.slice::<f32>(0)?, outputs.slice::<f32>(0)?);
        let (rows, stages) = (values.len() / self.op.N, stages(&self.epilogue, inputs, values.len())?);
        let (bias, epilogue) = (inputs.optional_slice(ops::BlockwiseProduct::BIAS)?, Epilogue::new(&stages));
        let output = Output { values, row_stride: self.op.N, bias, epilogue };
        match weights {
            Weights::Packed(b) => blockwise_gemm(cpu, Matrix::row_major(a, rows, self.op.K), b, output),
            Weights::ForBytes(b) => rounded_gemm(cpu, a, b, output),
            Weights::Expanded(b) => {
                gemm(cpu, Matrix::strided(a, [rows, b.rows()], [self.op.K, 1]), b, output)
            }
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        let form = match self.weights {
            Some(Weights::Packed(_)) => "packed",
            Some(Weights::ForBytes(_)) => "packed, by bytes",
            Some(Weights::Expanded(_)) => "expanded to f32",
            None => "packed at each run",
        };
        format!("GEMM ({}-bit weights, {form}){}", self.op.bits, name_suffix(&self.epilogue)).into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.weights.is_some() && WEIGHTS.contains(&input)
    }

    fn weight_bytes(&self) -> usize {
        self.weights.as_ref().map_or(0, |weights| match weights {
            Weights::Packed(b) | Weights::ForBytes(b) => b.bytes(),
            Weights::Expanded(b) => b.bytes(),
        })
    }
}
