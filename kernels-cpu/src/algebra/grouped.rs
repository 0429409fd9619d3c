//! `GroupedMatMul`: the rows that select one matrix are gathered and multiplied together.

use sardonyx_simd::gemm::{Format, Matrix, MatrixBytes, Output, PackedMatrix, gemm};

use crate::prelude::*;
use crate::real::{Product, Real};

pub(super) struct Grouped {
    is_transposed: bool,
    /// The matrices, if they are constant and not `f64`.
    packed: Option<Vec<PackedMatrix>>,
}

fn strides(is_transposed: bool, [depth, columns]: [usize; 2]) -> [usize; 2] {
    if is_transposed { [1, depth] } else { [columns, 1] }
}

impl Grouped {
    pub(super) fn compile(op: &ops::GroupedMatMul, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
        let is_transposed = op.transB;
        let format = match node.dtype(1) {
            Some(DType::F32) => Some(Format::F32),
            Some(DType::F16) => Some(Format::F16),
            Some(DType::BF16) => Some(Format::Bf16),
            _ => None,
        };
        let pack = |(weights, format): (&Tensor, Format)| {
            let [groups, a, b] = [0, 1, 2].map(|axis| weights.shape()[axis]);
            let shape = if is_transposed { [b, a] } else { [a, b] };
            let matrix = |bytes| MatrixBytes::strided(bytes, format, shape, strides(is_transposed, shape));
            let bytes = weights.as_bytes()?;
            let each = bytes.chunks(bytes.len() / groups).map(|bytes| PackedMatrix::pack(cpu, matrix(bytes)));
            each.map(|packed| packed.map_err(|cause| error!(OutOfMemory, "{cause}"))).collect::<Result<_>>()
        };
        let weights = node.constant(1).filter(|weights| weights.rank() == 3 && !weights.is_empty());
        Ok(Box::new(Self { is_transposed, packed: weights.zip(format).map(pack).transpose()? }))
    }

    fn run<T: Real>(&self, cpu: &Cpu, inputs: Inputs<'_>, y: &mut Tensor) -> Result<()> {
        let (x, bias, indices) =
            (inputs.slice::<T>(0)?, inputs.optional_slice::<T>(3)?, inputs.tensor(2)?.to_i64s()?);
        let (depth, selections, columns) = (inputs.tensor(0)?.shape()[1], y.shape()[1], y.shape()[2]);
        let groups = self
            .packed
            .as_ref()
            .map_or_else(|| inputs.tensor(1).map(|w| w.shape()[0]), |packed| Ok(packed.len()))?;
        if let Some(index) = indices.iter().find(|index| !(0..groups as i64).contains(index)) {
            bail!("group {index} is selected, but there are {groups}");
        }
        let mut slots: Vec<_> = (0..indices.len()).into_vec();
        slots.sort_unstable_by_key(|&slot| (indices[slot], slot));
        let (y, mut rows, mut results) = (y.as_mut_slice::<T>()?, Vec::new(), Vec::new());
        for slots in slots.chunk_by(|&a, &b| indices[a] == indices[b]) {
            let group = indices[slots[0]] as usize;
            rows.clear();
            results.clear();
            reserve(&mut rows, slots.len() * depth);
            reserve(&mut results, slots.len() * columns);
            slots.iter().for_each(|slot| rows.extend_from_slice(&x[slot / selections * depth..][..depth]));
            results.resize(slots.len() * columns, T::zero());
            if let Some(packed) = &self.packed {
                let rows = Matrix::row_major(bytemuck::cast_slice(&rows), slots.len(), depth);
                gemm(cpu, rows, &packed[group], Output::new(bytemuck::cast_slice_mut(&mut results), columns));
            } else {
                let b_strides = strides(self.is_transposed, [depth, columns]);
                let product = Product { rows: slots.len(), depth, columns, b_strides, y_stride: columns };
                product.run(cpu, &rows, &inputs.slice(1)?[group * depth * columns..], &mut results);
            }
            for (slot, result) in slots.iter().zip(results.chunks_exact(columns)) {
                let y = &mut y[slot * columns..][..columns];
                y.copy_from_slice(result);
                y.iter_mut()
                    .zip(bias.map_or(&[][..], |bias| &bias[group * columns..]))
                    .for_each(|(y, &bias)| *y += bias);
            }
        }
        Ok(())
    }
}

impl Compute for Grouped {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => self.run::<T>(cpu, inputs, outputs.tensor(0)?))
    }

    fn absorbs(&self, input: usize) -> bool {
        input == 1 && self.packed.is_some()
    }

    fn weight_bytes(&self) -> usize {
        self.packed.iter().flatten().map(PackedMatrix::bytes).sum()
    }
}
