//! Linear models.

use sardonyx_ir::ops::PostTransform;

use super::Samples;
use super::scores::{SCORE_COST, best, classify, pair, transform};
use crate::prelude::*;
use crate::real::Product;

/// Affine functions of the features.
pub(super) struct Affine {
    /// For each feature, its coefficient in each function.
    pub(super) by_feature: Vec<f32>,
    intercepts: Vec<f32>,
}

impl Affine {
    /// `coefficients` has a row for each function, and `intercepts` may be empty.
    pub(super) fn new(coefficients: &[f32], functions: usize, intercepts: &[f32]) -> Self {
        let features = coefficients.len() / functions;
        let of_feature = |feature: usize| coefficients[feature..].iter().step_by(features).copied();
        let mut intercepts = intercepts.to_vec();
        reserve(&mut intercepts, functions);
        intercepts.resize(functions, 0.0);
        Self { by_feature: (0..features).flat_map(of_feature).collect(), intercepts }
    }

    pub(super) fn functions(&self) -> usize {
        self.intercepts.len()
    }

    /// Computes a row of `y` for each row of `x`, and hands it to `finish`.
    pub(super) fn apply(&self, cpu: &Cpu, x: &[f32], y: &mut [f32], finish: &(dyn Fn(&mut [f32]) + Sync)) {
        let columns = self.functions();
        let (rows, depth) = (y.len() / columns, self.by_feature.len() / columns);
        Product { rows, depth, columns, b_strides: [columns, 1], y_stride: columns }.run(
            cpu,
            x,
            &self.by_feature,
            y,
        );
        cpu.pool.for_each_rows(y, columns, columns * SCORE_COST, |_, rows| {
            for row in rows.chunks_exact_mut(columns) {
                row.iter_mut().zip(&self.intercepts).for_each(|(y, intercept)| *y += intercept);
                finish(row);
            }
        });
    }
}

pub(super) fn regressor(op: &ops::LinearRegressor, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    Ok(Box::new(LinearRegressor(
        Affine::new(&op.coefficients, op.targets, &op.intercepts),
        op.post_transform,
    )))
}

struct LinearRegressor(Affine, PostTransform);

impl Compute for LinearRegressor {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = Samples::<f32>::of(inputs.tensor(0)?)?;
        self.0.apply(cpu, &x.values, outputs.slice(0)?, &|row| transform(self.1, row));
        Ok(())
    }
}

pub(super) fn classifier(op: &ops::LinearClassifier, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let affine = Affine::new(&op.coefficients, op.functions(), &op.intercepts);
    Ok(Box::new(LinearClassifier {
        affine,
        labels: op.labels.tensor()?,
        transform: op.post_transform,
        second_wins_from: None,
    }))
}

pub(super) struct LinearClassifier {
    pub(super) affine: Affine,
    pub(super) labels: Tensor,
    pub(super) transform: PostTransform,
    /// A score that gives the second class, whichever class reaches it.
    pub(super) second_wins_from: Option<f32>,
}

impl Compute for LinearClassifier {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, functions) = (Samples::<f32>::of(inputs.tensor(0)?)?, self.affine.functions());
        let mut raw = Tensor::recycle(None, DType::F32, &[x.rows, functions])?;
        self.affine.apply(cpu, &x.values, raw.as_mut_slice()?, &|_| {});
        let raw = raw.as_slice::<f32>()?;
        classify(cpu, &self.labels, 0, outputs, &|index, scores| {
            let raw = &raw[index * functions..][..functions];
            if functions < scores.len() {
                scores.copy_from_slice(&pair(self.transform, raw[0], true));
                return usize::from(raw[0] > 0.0);
            }
            scores.copy_from_slice(raw);
            transform(self.transform, scores);
            let class = best(raw.iter().copied().enumerate());
            if self.second_wins_from.is_some_and(|least| raw[class] >= least) { 1 } else { class }
        })
    }
}
