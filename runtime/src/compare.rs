//! Whether two runs gave the same results.

use crate::{DType, Outputs, Result, Tensor, Value};

/// How far a float may be from the expected one: `absolute + relative * |expected|`.
///
/// Unless they are set, these are 1e-4 and 1e-3, and 1e-2 each for floats of 16 bits or fewer. Other elements must be
/// equal, and so must infinities; a NaN matches only a NaN.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Tolerance {
    /// The part that is the same for every element.
    pub absolute: Option<f64>,
    /// The part that grows with the expected element.
    pub relative: Option<f64>,
}

/// How an output differs from the expected one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The output's name.
    pub name: String,
    /// The largest absolute difference between two elements. It is infinite if the types or shapes differ.
    pub error: f64,
    /// What is wrong, if the outputs do not match.
    pub mismatch: Option<String>,
}

impl Tolerance {
    /// With these parts, or the default for one that is `None`.
    pub fn new(absolute: impl Into<Option<f64>>, relative: impl Into<Option<f64>>) -> Self {
        Self { absolute: absolute.into(), relative: relative.into() }
    }

    /// Compares two values, which `name` labels in the result.
    pub fn compare(self, name: &str, actual: &Value, expected: &Value) -> Result<Comparison> {
        let mut comparison = Comparison { name: name.to_owned(), error: 0.0, mismatch: None };
        comparison.values(actual, expected, self)?;
        Ok(comparison)
    }
}

impl Outputs {
    /// Compares each of the `expected` outputs with the one of its name, which must exist.
    pub fn compare(&self, expected: &Self, tolerance: Tolerance) -> Result<Vec<Comparison>> {
        expected.iter().map(|(name, expected)| tolerance.compare(name, self.value(name)?, expected)).collect()
    }
}

impl Comparison {
    fn values(&mut self, actual: &Value, expected: &Value, tolerance: Tolerance) -> Result<()> {
        match (actual, expected) {
            (Value::None, Value::None) => {}
            (Value::Tensor(actual), Value::Tensor(expected)) => self.tensors(actual, expected, tolerance)?,
            (Value::Sequence(actual), Value::Sequence(expected)) if actual.len() == expected.len() => {
                for (actual, expected) in actual.iter().zip(expected) {
                    self.values(actual, expected, tolerance)?;
                }
            }
            (Value::Map(actual), Value::Map(expected)) => {
                self.tensors(actual.keys(), expected.keys(), tolerance)?;
                self.tensors(actual.values(), expected.values(), tolerance)?;
            }
            _ => self.unlike(format!("it is {actual} instead of {expected}")),
        }
        Ok(())
    }

    fn tensors(&mut self, actual: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Result<()> {
        let dtype = expected.dtype();
        match dtype {
            _ if actual == expected => {}
            _ if (actual.dtype(), actual.shape()) != (dtype, expected.shape()) => {
                self.unlike(format!("it is {actual} instead of {expected}"));
            }
            DType::String => self.unlike(format!("it is {actual:?} instead of {expected:?}")),
            DType::Complex64 | DType::Complex128 => {
                self.tensors(&parts(actual)?, &parts(expected)?, tolerance)?;
            }
            _ if dtype.is_float() => {
                let (absolute, relative) = if dtype.bits() <= 16 { (1e-2, 1e-2) } else { (1e-4, 1e-3) };
                let absolute = tolerance.absolute.unwrap_or(absolute);
                let relative = tolerance.relative.unwrap_or(relative);
                self.numbers(actual, expected, &|expected| absolute + relative * expected.abs())?;
            }
            _ => {
                self.numbers(actual, expected, &|_| 0.0)?;
                // Integers past 2^53 can differ although they are equal as floats.
                self.mismatch.get_or_insert_with(|| format!("it is {actual:?} instead of {expected:?}"));
            }
        }
        Ok(())
    }

    fn numbers(&mut self, actual: &Tensor, expected: &Tensor, allowed: &dyn Fn(f64) -> f64) -> Result<()> {
        let is_single = expected.dtype().is_float() && expected.dtype() != DType::F64;
        let shown =
            |number: f64| if is_single { format!("{:?}", number as f32) } else { format!("{number:?}") };
        let (actual, expected) = (actual.to_f64s()?, expected.to_f64s()?);
        let (mut wrong, mut worst) = (0, (0.0, 0));
        for (position, (&a, &b)) in actual.iter().zip(&expected).enumerate() {
            if a == b || (a.is_nan() && b.is_nan()) {
                continue;
            }
            let error = if a.is_finite() && b.is_finite() { (a - b).abs() } else { f64::INFINITY };
            self.error = self.error.max(error);
            if error.is_infinite() || error > allowed(b) {
                wrong += 1;
                worst = if error > worst.0 { (error, position) } else { worst };
            }
        }
        if let (1.., (error, at)) = (wrong, worst) {
            self.mismatch.get_or_insert(format!(
                "{wrong} of {} elements differ; element {at} is {} instead of {}, an error of {error:.2e}",
                actual.len(),
                shown(actual[at]),
                shown(expected[at]),
            ));
        }
        Ok(())
    }

    fn unlike(&mut self, mismatch: String) {
        self.error = f64::INFINITY;
        self.mismatch.get_or_insert(mismatch);
    }
}

/// The real and imaginary parts of complex numbers.
fn parts(complex: &Tensor) -> Result<Tensor> {
    let part = if complex.dtype() == DType::Complex64 { DType::F32 } else { DType::F64 };
    Tensor::from_raw_data(part, &[complex.len(), 2], complex.to_raw_data()?)
}
