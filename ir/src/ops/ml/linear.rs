//! Linear models and support-vector machines.

use super::{
    PostTransform, classifier_types, float_result, ints_or_strings, labels_and_scores, matrix, samples,
};
use crate::ops::prelude::*;

/// The length of each of the `rows` that an attribute holds.
fn row_length(name: &str, values: &[f32], rows: usize) -> Result<usize> {
    let count = values.len();
    ensure!(
        count > 0 && count.is_multiple_of(rows),
        Model,
        "`{name}` has {count} values, which are not {rows} rows"
    );
    Ok(count / rows)
}

fn expect_length(name: &str, values: &[f32], expected: usize) -> Result<()> {
    ensure!(
        values.len() == expected,
        Model,
        "`{name}` has {} values, but must have {expected}",
        values.len()
    );
    Ok(())
}

attributes! {
    /// The labels of a linear or support-vector classifier.
    ClassLabels { classlabels_ints: Vec<i64> = Vec::new(), classlabels_strings: Vec<String> = Vec::new() }
}

impl ClassLabels {
    /// The labels.
    pub fn tensor(&self) -> Result<Tensor> {
        ints_or_strings("the labels", &self.classlabels_ints, &self.classlabels_strings)
    }

    /// The number of classes.
    pub fn count(&self) -> usize {
        self.classlabels_ints.len() + self.classlabels_strings.len()
    }
}

operator! {
    /// Scores each class by an affine function, and picks the best. Two classes may share one function.
    LinearClassifier(ML, since 1, inputs 1..=1) {
        labels: ClassLabels,
        coefficients: Vec<f32>,
        intercepts: Vec<f32> = Vec::new(),
        /// How the model was trained, which does not change what it computes.
        multi_class: i64 = 0,
        post_transform: PostTransform = PostTransform::None,
    }
}

impl LinearClassifier {
    /// The number of affine functions.
    pub fn functions(&self) -> usize {
        if self.intercepts.is_empty() { self.labels.count() } else { self.intercepts.len() }
    }
}

impl Operator for LinearClassifier {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (functions, classes) = (self.functions(), self.labels.count());
        let agree = functions == classes || (functions, classes) == (1, 2);
        ensure!(agree, Model, "there are {functions} intercepts for {classes} labels");
        classifier_types(operands, &self.labels.tensor()?)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let features = row_length("coefficients", &self.coefficients, self.functions())?;
        Ok(labels_and_scores(samples(operands, Some(features))?, self.labels.count()))
    }
}

operator! {
    /// An affine function for each target.
    LinearRegressor(ML, since 1, inputs 1..=1) {
        coefficients: Vec<f32>,
        intercepts: Vec<f32> = Vec::new(),
        post_transform: PostTransform = PostTransform::None,
        targets: usize = 1,
    }
}

impl Operator for LinearRegressor {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        if !self.intercepts.is_empty() {
            expect_length("intercepts", &self.intercepts, self.targets)?;
        }
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let features = row_length("coefficients", &self.coefficients, self.targets)?;
        Ok(matrix(samples(operands, Some(features))?, self.targets).into())
    }
}

keywords! {
    /// How a support-vector machine compares two samples.
    SvmKernel { Linear = "LINEAR", Polynomial = "POLY", Radial = "RBF", Sigmoid = "SIGMOID" }
}

attributes! {
    /// What both support-vector machines have. Without support vectors, the coefficients weigh the features.
    Machine {
        coefficients: Vec<f32>,
        /// Gamma, the constant term and the degree.
        kernel_params: Vec<f32> = Vec::new(),
        kernel_type: SvmKernel = SvmKernel::Linear,
        post_transform: PostTransform = PostTransform::None,
        rho: Vec<f32>,
        support_vectors: Vec<f32> = Vec::new(),
    }
}

impl Machine {
    /// The number of features, with this many support vectors, or else this many linear functions.
    fn features(&self, vectors: usize, functions: usize) -> Result<usize> {
        if !self.kernel_params.is_empty() {
            expect_length("kernel_params", &self.kernel_params, 3)?;
        }
        ensure!(!self.rho.is_empty(), Model, "`rho` is empty");
        match vectors {
            0 => row_length("coefficients", &self.coefficients, functions),
            _ => row_length("support_vectors", &self.support_vectors, vectors),
        }
    }
}

operator! {
    /// Lets a machine for each pair of classes vote. The scores are theirs, or probabilities if `prob_a` is given.
    SVMClassifier(ML, since 1, inputs 1..=1) {
        labels: ClassLabels,
        machine: Machine,
        prob_a: Vec<f32> = Vec::new(),
        prob_b: Vec<f32> = Vec::new(),
        vectors_per_class: Vec<usize> = Vec::new(),
    }
}

impl SVMClassifier {
    /// The number of support vectors.
    pub fn vectors(&self) -> usize {
        self.vectors_per_class.iter().fold(0, |sum, &count| sum.saturating_add(count))
    }
}

impl Operator for SVMClassifier {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        classifier_types(operands, &self.labels.tensor()?)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (classes, vectors, counts) = (self.labels.count(), self.vectors(), &self.vectors_per_class);
        let rows = samples(operands, Some(self.machine.features(vectors, classes)?))?;
        if vectors == 0 {
            return Ok(labels_and_scores(rows, classes));
        }
        ensure!(
            counts.len() == classes,
            Model,
            "`vectors_per_class` is {counts:?}, but there are {classes} labels"
        );
        let pairs = classes * (classes - 1) / 2;
        expect_length("coefficients", &self.machine.coefficients, (classes - 1) * vectors)?;
        expect_length("rho", &self.machine.rho, pairs)?;
        if self.prob_a.is_empty() && self.prob_b.is_empty() {
            return Ok(labels_and_scores(rows, pairs.max(2)));
        }
        expect_length("prob_a", &self.prob_a, pairs)?;
        expect_length("prob_b", &self.prob_b, pairs)?;
        Ok(labels_and_scores(rows, classes))
    }
}

operator! {
    /// A weighted sum of a sample's likeness to each support vector.
    SVMRegressor(ML, since 1, inputs 1..=1) {
        machine: Machine,
        n_supports: usize = 0,
        /// Whether to give 1 for a positive sum, and -1 for any other.
        one_class: bool = false,
    }
}

impl Operator for SVMRegressor {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        if self.n_supports > 0 {
            expect_length("coefficients", &self.machine.coefficients, self.n_supports)?;
        }
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(matrix(samples(operands, Some(self.machine.features(self.n_supports, 1)?))?, 1).into())
    }
}
