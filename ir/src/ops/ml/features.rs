//! Operators that prepare numeric features.

use super::{float_result, matrix, numeric, samples};
use crate::ops::prelude::*;

operator! {
    /// Picks positions along the last axis.
    ArrayFeatureExtractor(ML, since 1, inputs 2..=2)
}

impl Operator for ArrayFeatureExtractor {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(1)? == DType::I64, "positions must be i64, not {}", operands.fact(1)?);
        Ok(smallvec![operands.dtype(0)?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape: Shape = match operands.shape(0)? {
            [] => bail!("a scalar has no features to pick"),
            [_] => smallvec![Dim::ONE],
            [leading @ .., _] => leading.into(),
        };
        shape.push(operands.fact(1)?.element_count());
        Ok(shape.into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let features = node.required(0)?;
        let shape = if graph.dims(features)?.len() == 1 { graph.ints(&[1, -1]) } else { graph.ints(&[-1]) };
        let positions = graph.apply(Reshape::default(), [node.required(1)?, shape])?;
        Ok(vec![graph.apply(Gather { axis: -1 }, [features, positions])?])
    }
}

operator! {
    /// One where an element is above the threshold, and zero elsewhere.
    Binarizer(ML, since 1, inputs 1..=1) { threshold: f32 = 0.0 }
}

impl Operator for Binarizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![numeric(operands, 0)?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

operator! {
    /// Joins the operands' rows, each cut or padded with zeros to its length in `inputdimensions`.
    FeatureVectorizer(ML, since 1, inputs 1..) { inputdimensions: Vec<usize> }
}

impl Operator for FeatureVectorizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (lengths, count) = (&self.inputdimensions, operands.count());
        ensure!(
            lengths.len() == count,
            Model,
            "`inputdimensions` is {lengths:?}, but there are {count} inputs"
        );
        (1..count).try_for_each(|index| numeric(operands, index).map(drop))?;
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut rows = Dim::UNKNOWN;
        for index in 0..operands.count() {
            let own = if let [own, _, ..] = operands.shape(index)? { own.clone() } else { Dim::ONE };
            rows = unify("the numbers of samples", &rows, &own)?;
        }
        let width = self.inputdimensions.iter().try_fold(0i64, |sum, &length| sum.checked_add(length as i64));
        let width = width.ok_or_else(|| error!(Model, "the sum of {:?} overflows", self.inputdimensions))?;
        Ok(matrix(rows, width as usize).into())
    }
}

/// The shape of the operand, for an operator with attributes that have one value, or one for each feature.
fn per_feature(operands: &Operands<'_>, lists: &[(&str, usize)]) -> Inferred {
    let dims = operands.shape(0)?;
    let width = dims.last().cloned().unwrap_or(Dim::ONE);
    for &(name, length) in lists {
        let fits = length <= 1 || !width.differs_from(&length.into());
        ensure!(fits, "`{name}` has {length} values, but a sample has {width} features");
    }
    Ok(dims.into())
}

operator! {
    /// Replaces one value, which may be NaN, by another for each feature.
    Imputer(ML, since 1, inputs 1..=1) {
        imputed_value_floats: Vec<f32> = Vec::new(),
        imputed_value_int64s: Vec<i64> = Vec::new(),
        replaced_value_float: f32 = 0.0,
        replaced_value_int64: i64 = 0,
    }
}

impl Imputer {
    fn list_for(&self, dtype: DType) -> (&'static str, usize) {
        if dtype.is_float() {
            ("imputed_value_floats", self.imputed_value_floats.len())
        } else {
            ("imputed_value_int64s", self.imputed_value_int64s.len())
        }
    }
}

impl Operator for Imputer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let dtype = numeric(operands, 0)?;
        let (name, length) = self.list_for(dtype);
        ensure!(length > 0, Model, "features of type {dtype} need attribute `{name}`");
        Ok(smallvec![dtype.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        per_feature(operands, &[self.list_for(operands.dtype(0)?)])
    }
}

keywords! {
    /// What a [`Normalizer`] divides by. The maximum is that of the signed values.
    SampleNorm { Max = "MAX", L1 = "L1", L2 = "L2" }
}

operator! {
    /// Divides each sample by its norm, unless that is zero.
    Normalizer(ML, since 1, inputs 1..=1) { norm: SampleNorm = SampleNorm::Max }
}

impl Operator for Normalizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        samples(operands, None)?;
        Ok(operands.shape(0)?.into())
    }
}

operator! {
    /// `(x - offset) * scale`.
    Scaler(ML, since 1, inputs 1..=1) { offset: Vec<f32> = Vec::new(), scale: Vec<f32> = Vec::new() }
}

impl Operator for Scaler {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        per_feature(operands, &[("offset", self.offset.len()), ("scale", self.scale.len())])
    }
}
