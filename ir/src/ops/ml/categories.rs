//! Operators on categories and on maps.

use super::{ints_or_strings, matrix, numeric, samples};
use crate::ops::prelude::*;

/// A function from keys to values.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// The keys. Of those that are equal, the last counts.
    pub keys: Tensor,
    /// The value of each key.
    pub values: Tensor,
    /// The value of anything else.
    pub default: Tensor,
}

impl Mapping {
    fn types(&self, input: DType) -> Result<Types> {
        let Self { keys, values, default } = self;
        ensure!(keys.len() == values.len(), Model, "keys {keys} do not pair with values {values}");
        let is_a_value = default.len() == 1 && default.dtype() == values.dtype();
        ensure!(is_a_value, Model, "the default is {default}, but must be one {}", values.dtype());
        ensure!(keys.dtype() == input, "the input is {input}, but the keys are {}", keys.dtype());
        Ok(smallvec![values.dtype().into()])
    }
}

operator! {
    /// Turns strings into integers, or integers into strings.
    CategoryMapper(ML, since 1, inputs 1..=1) {
        cats_int64s: Vec<i64>,
        cats_strings: Vec<String>,
        default_int64: i64 = -1,
        default_string: String = "_Unused".to_owned(),
    }
}

impl CategoryMapper {
    /// What it does to an input of this type.
    pub fn mapping(&self, input: DType) -> Mapping {
        let (ints, strings) = (Tensor::vector(&self.cats_int64s[..]), Tensor::vector(&self.cats_strings[..]));
        match input {
            DType::String => {
                Mapping { keys: strings, values: ints, default: Tensor::scalar(self.default_int64) }
            }
            _ => {
                Mapping { keys: ints, values: strings, default: Tensor::scalar(self.default_string.clone()) }
            }
        }
    }
}

impl Operator for CategoryMapper {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.mapping(operands.dtype(0)?).types(operands.dtype(0)?)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

operator! {
    /// Looks each element up in a table. A key that is NaN matches every NaN.
    LabelEncoder(ML, since 1, inputs 1..=1) {
        /// The first version's table, between strings and their positions. No later version can express it.
        classes_strings: Option<Vec<String>> = None,
        keys_floats: Option<Vec<f32>> = None,
        keys_int64s: Option<Vec<i64>> = None,
        keys_strings: Option<Vec<String>> = None,
        keys_tensor: Option<Tensor> = None,
        values_floats: Option<Vec<f32>> = None,
        values_int64s: Option<Vec<i64>> = None,
        values_strings: Option<Vec<String>> = None,
        values_tensor: Option<Tensor> = None,
        default_float: Option<f32> = None,
        default_int64: i64 = -1,
        default_string: String = "_Unused".to_owned(),
        default_tensor: Option<Tensor> = None,
    }
}

impl LabelEncoder {
    /// What it does to an input of this type.
    pub fn mapping(&self, input: DType) -> Result<Mapping> {
        fn list<T: crate::Element>(list: &Option<Vec<T>>) -> Option<Tensor> {
            list.clone().map(Tensor::vector)
        }
        let only = |what: &str, forms: [Option<Tensor>; 4]| {
            let mut given: Vec<_> = forms.into_iter().flatten().collect();
            ensure!(
                given.len() == 1,
                Model,
                "one `{what}_*` attribute is needed, but {} are given",
                given.len()
            );
            Ok(given.remove(0))
        };
        let (default_int64, default_string) = (self.default_int64, self.default_string.clone());
        if let Some(cats_strings) = self.classes_strings.clone() {
            let cats_int64s = (0..cats_strings.len() as i64).collect();
            return Ok(
                CategoryMapper { cats_int64s, cats_strings, default_int64, default_string }.mapping(input)
            );
        }
        let keys = [
            list(&self.keys_floats),
            list(&self.keys_int64s),
            list(&self.keys_strings),
            self.keys_tensor.clone(),
        ];
        let values = [
            list(&self.values_floats),
            list(&self.values_int64s),
            list(&self.values_strings),
            self.values_tensor.clone(),
        ];
        let [keys, values]: [Result<Tensor>; 2] = [only("keys", keys), only("values", values)];
        let (keys, values) = (keys?, values?);
        let default = match (&self.default_tensor, values.dtype()) {
            (Some(default), _) => default.clone(),
            (None, DType::String) => Tensor::scalar(default_string),
            (None, dtype) if dtype.is_float() => {
                Tensor::from_f64s(dtype, &[], &[self.default_float.unwrap_or(-0.0).into()])?
            }
            (None, dtype) => Tensor::from_i64s(dtype, &[], &[default_int64])?,
        };
        Ok(Mapping { keys, values, default })
    }
}

impl Operator for LabelEncoder {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.mapping(operands.dtype(0)?)?.types(operands.dtype(0)?)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

operator! {
    /// Adds an axis that has a one at each element's category. Floats are truncated to integers.
    OneHotEncoder(ML, since 1, inputs 1..=1) {
        cats_int64s: Vec<i64> = Vec::new(),
        cats_strings: Vec<String> = Vec::new(),
        /// Whether an element of no category gives zeros, rather than an error.
        zeros: bool = true,
    }
}

impl OneHotEncoder {
    /// The categories.
    pub fn categories(&self) -> Result<Tensor> {
        ints_or_strings("the categories", &self.cats_int64s, &self.cats_strings)
    }
}

impl Operator for OneHotEncoder {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        if self.categories()?.dtype() == DType::String {
            ensure!(
                operands.dtype(0)? == DType::String,
                "the categories are strings, but the input is {}",
                operands.fact(0)?
            );
        } else {
            numeric(operands, 0)?;
        }
        Ok(smallvec![DType::F32.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        shape.push((self.cats_int64s.len() + self.cats_strings.len()).into());
        Ok(shape.into())
    }
}

/// The type of the values of the operand, which must be a map with such keys.
fn map_values(operands: &Operands<'_>, keys: DType) -> Result<DType> {
    match &operands.fact(0)?.ty {
        Type::Map(own, values) if *own == keys => Ok(*values),
        other => bail!("expected a map with keys of type {keys}, but got {other}"),
    }
}

keywords! {
    /// The type that a [`CastMap`] gives.
    MapCast { Float = "TO_FLOAT", String = "TO_STRING", Int64 = "TO_INT64" }
}

keywords! {
    /// Whether a [`CastMap`] lists the values in the order of their keys, or puts each at its key.
    MapForm { Dense = "DENSE", Sparse = "SPARSE" }
}

operator! {
    /// The values of a map with integer keys, as one row.
    CastMap(ML, since 1, inputs 1..=1) {
        cast_to: MapCast = MapCast::Float,
        map_form: MapForm = MapForm::Dense,
        max_map: usize = 1,
    }
}

impl CastMap {
    /// The result's element type.
    pub fn dtype(&self) -> DType {
        match self.cast_to {
            MapCast::Float => DType::F32,
            MapCast::String => DType::String,
            MapCast::Int64 => DType::I64,
        }
    }
}

impl Operator for CastMap {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let values = map_values(operands, DType::I64)?;
        ensure!(
            matches!(values, DType::F32 | DType::String),
            "the map's values must be f32 or string, not {values}"
        );
        Ok(smallvec![self.dtype().into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        let width = if self.map_form == MapForm::Sparse { self.max_map.into() } else { Dim::UNKNOWN };
        Ok([Dim::ONE, width][..].into())
    }
}

operator! {
    /// One row with a map's value for each word of a vocabulary, or zero if it has none.
    DictVectorizer(ML, since 1, inputs 1..=1) {
        int64_vocabulary: Vec<i64> = Vec::new(),
        string_vocabulary: Vec<String> = Vec::new(),
    }
}

impl DictVectorizer {
    /// The vocabulary.
    pub fn vocabulary(&self) -> Result<Tensor> {
        ints_or_strings("the vocabulary's words", &self.int64_vocabulary, &self.string_vocabulary)
    }
}

impl Operator for DictVectorizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![map_values(operands, self.vocabulary()?.dtype())?.into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Ok(matrix(Dim::ONE, self.int64_vocabulary.len() + self.string_vocabulary.len()).into())
    }
}

operator! {
    /// For each row of scores, a map from labels to them.
    ZipMap(ML, since 1, inputs 1..=1) {
        classlabels_int64s: Vec<i64> = Vec::new(),
        classlabels_strings: Vec<String> = Vec::new(),
    }
}

impl ZipMap {
    /// The keys of every map.
    pub fn labels(&self) -> Result<Tensor> {
        ints_or_strings("the labels", &self.classlabels_int64s, &self.classlabels_strings)
    }
}

impl Operator for ZipMap {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(0)? == DType::F32, "scores must be f32, not {}", operands.fact(0)?);
        Ok(smallvec![Type::Sequence(Box::new(Type::Map(self.labels()?.dtype(), DType::F32)))])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        samples(operands, Some(self.classlabels_int64s.len() + self.classlabels_strings.len()))?;
        Err(Stop::Unknown)
    }
}
