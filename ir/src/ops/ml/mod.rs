//! Classical machine learning: the domain `ai.onnx.ml`.
//!
//! A model's parameters are attributes, often very long ones. The rules here check what the result's type and shape
//! rest on; a back end checks the rest once, when it lays the parameters out.

mod categories;
mod features;
mod linear;
mod trees;

pub use categories::*;
pub use features::*;
pub use linear::*;
pub use trees::*;

use crate::ops::prelude::*;

keywords! {
    /// What is done to a row of scores at the end.
    PostTransform {
        None = "NONE", Softmax = "SOFTMAX", Logistic = "LOGISTIC", SoftmaxZero = "SOFTMAX_ZERO", Probit = "PROBIT"
    }
}

/// The list that is given, of two attributes of which only one may be.
pub fn ints_or_strings(what: &str, ints: &[i64], strings: &[String]) -> Result<Tensor> {
    ensure!(ints.is_empty() || strings.is_empty(), Model, "{what} are given both as integers and as strings");
    ensure!(ints.len() + strings.len() > 0, Model, "{what} are missing");
    Ok(if strings.is_empty() { Tensor::vector(ints) } else { Tensor::vector(strings) })
}

fn numeric(operands: &Operands<'_>, index: usize) -> Result<DType> {
    let dtype = operands.dtype(index)?;
    let is_allowed = matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64);
    ensure!(is_allowed, "features must be f32, f64, i32 or i64, not {dtype}");
    Ok(dtype)
}

fn float_result(operands: &Operands<'_>) -> Result<Types> {
    numeric(operands, 0)?;
    Ok(smallvec![DType::F32.into()])
}

fn classifier_types(operands: &Operands<'_>, labels: &Tensor) -> Result<Types> {
    numeric(operands, 0)?;
    Ok(smallvec![labels.dtype().into(), DType::F32.into()])
}

/// The number of samples in the first operand, each of which must have `features` elements if that is given.
fn samples(operands: &Operands<'_>, features: Option<usize>) -> Result<Dim> {
    let (rows, width) = match operands.fact(0)?.dims() {
        None => return Ok(Dim::UNKNOWN),
        Some([width]) => (Dim::ONE, width),
        Some([rows, width]) => (rows.clone(), width),
        Some(dims) => bail!("samples must have shape [C] or [N, C], not {dims:?}"),
    };
    if let Some(features) = features {
        ensure!(
            !width.differs_from(&features.into()),
            "a sample has {width} features, but must have {features}"
        );
    }
    Ok(rows)
}

fn matrix(rows: Dim, columns: usize) -> Shape {
    smallvec![rows, columns.into()]
}

fn labels_and_scores(rows: Dim, scores: usize) -> Shapes {
    let labels: Shape = smallvec![rows.clone()];
    [labels, matrix(rows, scores)].into_iter().collect()
}
