//! Matrix products.

mod batch;

use std::borrow::Cow;

use batch::Batch;
use sardonyx_simd::bfloat::Bf16Weights;
use sardonyx_simd::conv::Operands;
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::{
    Format, Matrix, MatrixBytes, OutOfMemory, Output, PackedMatrix, batched_gemm, gemm,
};

use crate::arrange::combine_into;
use crate::elementwise::Number;
use crate::lowered::{name_suffix, stages};
use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(|op: &ops::Product, node, cpu| Ok(Box::new(Product::new(op.clone(), node, cpu)?)));
    table.compiled(|_: &ops::MatMul, node, cpu| {
        Ok(Box::new(Product::new(ops::Product::default(), node, cpu)?))
    });
    table.compiled(|op: &ops::Gemm, node, cpu| {
        let product = ops::Product { transpose_a: op.transA, transpose_b: op.transB, ..Default::default() };
        Ok(Box::new(Gemm { product: Product::new(product, node, cpu)?, alpha: op.alpha, beta: op.beta }))
    });
}

/// How the tuned kernels read weights of this type, if they do.
pub(crate) fn weight_format(dtype: DType) -> Option<Format> {
    match dtype {
        DType::F32 => Some(Format::F32),
        DType::F16 => Some(Format::F16),
        DType::BF16 => Some(Format::Bf16),
        _ => None,
    }
}

pub(crate) fn out_of_memory(cause: OutOfMemory) -> sardonyx_ir::Error {
    error!(OutOfMemory, "{cause}")
}

enum Packed {
    Exact(PackedMatrix),
    Rounded(Bf16Weights),
}

impl Packed {
    fn shape(&self) -> [usize; 2] {
        match self {
            Self::Exact(b) => [b.rows(), b.columns()],
            Self::Rounded(b) => b.shape(),
        }
    }
}

struct Product {
    op: ops::Product,
    is_tuned: bool,
    /// The right operand, if it is one constant matrix.
    packed: Option<Packed>,
}

impl Product {
    fn new(op: ops::Product, node: NodeRef<'_>, cpu: &Cpu) -> Result<Self> {
        let format = node.dtype(1).and_then(weight_format);
        // A batch of transposed matrices is not one tall matrix.
        let is_one_product = !op.transpose_a || node.fact(0).is_some_and(|a| a.rank() == Some(2));
        let mut packed = None;
        if let (Some(format), Some(b), true) = (format, node.constant(1), is_one_product)
            && let [ref batch @ .., rows, columns] = *b.shape()
            && batch.iter().all(|&length| length == 1)
        {
            let b = MatrixBytes::row_major(b.as_bytes()?, format, rows, columns);
            let b = if op.transpose_b { b.transposed() } else { b };
            let shape = if op.transpose_b { [columns, rows] } else { [rows, columns] };
            // A product of constants is computed once, so it need not be rounded.
            let rounds = Bf16Weights::suits(cpu.isa, shape) && !op.transpose_a && node.constant(0).is_none();
            let made = if rounds {
                Bf16Weights::matrix(cpu, b).map(Packed::Rounded)
            } else {
                PackedMatrix::pack(cpu, b).map(Packed::Exact)
            };
            packed = Some(made.map_err(out_of_memory)?);
        }
        Ok(Self { op, is_tuned: format.is_some(), packed })
    }
}

impl Compute for Product {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (a, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let transposes = [self.op.transpose_a, self.op.transpose_b];
        let batch = match &self.packed {
            Some(b) => Batch::new(a.shape(), &b.shape(), [transposes[0], false]),
            None => Batch::new(a.shape(), inputs.tensor(1)?.shape(), transposes),
        };
        if !self.is_tuned {
            return dispatch!(a.dtype(), T in numbers => {
                batch.multiply::<T>(cpu, a.as_slice()?, inputs.slice(1)?, y.as_mut_slice()?);
                Ok(())
            });
        }
        let stages = stages(&self.op.epilogue, inputs, y.len())?;
        let (bias, epilogue) = (inputs.optional_slice(2)?, Epilogue::new(&stages));
        if let Some(Packed::Rounded(b)) = &self.packed {
            let (input, output) = (a.as_slice()?, y.as_mut_slice()?);
            b.run(cpu, Operands { batch: batch.rows, windows: &[], input, bias, epilogue, output });
            return Ok(());
        }
        let output = Output { values: y.as_mut_slice()?, row_stride: batch.columns, bias, epilogue };
        let a = Matrix::strided(a.as_slice()?, [batch.rows, batch.depth], batch.a_strides);
        if let Some(Packed::Exact(b)) = &self.packed {
            gemm(cpu, a, b, output);
        } else {
            let b = Matrix::strided(inputs.slice(1)?, [batch.depth, batch.columns], batch.b_strides);
            batched_gemm(cpu, &batch.axes, a, b, output);
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        let algorithm = match &self.packed {
            Some(Packed::Exact(b)) => match b.format() {
                Format::F32 => "packed GEMM",
                Format::F16 => "packed GEMM (f16 weights)",
                Format::Bf16 => "packed GEMM (bf16 weights)",
            },
            Some(Packed::Rounded(_)) => "bf16 GEMM",
            None if self.is_tuned => "batched GEMM",
            None => "plain product",
        };
        format!("{algorithm}{}", name_suffix(&self.op.epilogue)).into()
    }

    fn absorbs(&self, input: usize) -> bool {
        input == 1 && self.packed.is_some()
    }

    fn weight_bytes(&self) -> usize {
        match &self.packed {
            Some(Packed::Exact(b)) => b.bytes(),
            Some(Packed::Rounded(b)) => b.bytes(),
            None => 0,
        }
    }
}

struct Gemm {
    product: Product,
    alpha: f32,
    beta: f32,
}

impl Gemm {
    fn scale_and_add<T: Number>(&self, cpu: &Cpu, y: &mut Tensor, c: Option<&Tensor>) -> Result<()> {
        let zero = Tensor::scalar(T::ZERO);
        let (alpha, beta, c) = (f64::from(self.alpha), f64::from(self.beta), c.unwrap_or(&zero));
        // Integers stay exact unless a factor is a fraction.
        let [a, b] = [alpha, beta].map(T::from_f64);
        if [a, b].map(T::to_f64) == [alpha, beta] {
            combine_into(cpu, y, c, |y: T, c| a.times(y).plus(b.times(c)))
        } else {
            combine_into(cpu, y, c, |y: T, c| T::from_f64(alpha * y.to_f64() + beta * c.to_f64()))
        }
    }
}

impl Compute for Gemm {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        self.product.compute(cpu, Inputs(&inputs.0[..inputs.count().min(2)]), outputs)?;
        // As in BLAS, a factor of zero keeps even a NaN out of the result.
        let (y, c) = (outputs.tensor(0)?, inputs.optional(2).filter(|_| self.beta != 0.0));
        if self.alpha == 1.0 && c.is_none() {
            return Ok(());
        }
        dispatch!(y.dtype(), T in numbers => self.scale_and_add::<T>(cpu, y, c))
    }

    fn name(&self) -> Cow<'static, str> {
        self.product.name()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.product.absorbs(input)
    }

    fn weight_bytes(&self) -> usize {
        self.product.weight_bytes()
    }
}
