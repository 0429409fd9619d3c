//! Support-vector machines.

use std::ops::Range;

use sardonyx_ir::ops::{Machine, PostTransform, SvmKernel};

use super::Samples;
use super::linear::{Affine, LinearClassifier};
use super::scores::{SCORE_COST, best, classify, logistic, pair, transform};
use crate::prelude::*;

/// How many comparisons with support vectors are held at once.
const BLOCK_ELEMENTS: usize = 1 << 18;

/// A decision function: a constant, and weights for some ranges of the support vectors.
struct Decision {
    rho: f32,
    terms: Vec<(Range<usize>, Vec<f32>)>,
}

impl Decision {
    fn of(&self, likeness: &[f32]) -> f32 {
        let mut sum = f64::from(self.rho);
        for (vectors, weights) in &self.terms {
            sum += likeness[vectors.clone()].iter().zip(weights).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        }
        sum as f32
    }
}

struct Machines {
    vectors: Affine,
    kernel: SvmKernel,
    parameters: [f32; 3],
    decisions: Vec<Decision>,
}

impl Machines {
    fn new(machine: &Machine, vectors: usize, decisions: Vec<Decision>) -> Self {
        let parameters = machine.kernel_params[..].try_into().unwrap_or_default();
        Self {
            vectors: Affine::new(&machine.support_vectors, vectors, &[]),
            kernel: machine.kernel_type,
            parameters,
            decisions,
        }
    }

    /// Compares each sample with each support vector.
    fn compare(&self, cpu: &Cpu, x: &[f32], likeness: &mut [f32]) {
        let ([gamma, constant, degree], count) = (self.parameters, self.vectors.functions());
        let mut of_products = |map: &(dyn Fn(f32) -> f32 + Sync)| {
            self.vectors
                .apply(cpu, x, likeness, &|row| row.iter_mut().for_each(|y| *y = map(gamma * *y + constant)));
        };
        match self.kernel {
            SvmKernel::Polynomial if degree.fract() == 0.0 => of_products(&|y| y.powi(degree as i32)),
            SvmKernel::Polynomial => of_products(&|y| y.powf(degree)),
            SvmKernel::Sigmoid => of_products(&f32::tanh),
            SvmKernel::Linear => self.vectors.apply(cpu, x, likeness, &|_| {}),
            // Differences are taken directly: distances from a matrix product would cancel badly.
            SvmKernel::Radial => {
                let (vectors, features) = (&self.vectors.by_feature, self.vectors.by_feature.len() / count);
                cpu.pool.for_each_rows(likeness, count, count * (features + SCORE_COST), |first, rows| {
                    for (row, sample) in
                        rows.chunks_exact_mut(count).zip(x.chunks_exact(features).skip(first))
                    {
                        row.fill(0.0);
                        for (&own, others) in sample.iter().zip(vectors.chunks_exact(count)) {
                            row.iter_mut()
                                .zip(others)
                                .for_each(|(sum, other)| *sum += (own - other) * (own - other));
                        }
                        row.iter_mut().for_each(|sum| *sum = (-gamma * *sum).exp());
                    }
                });
            }
        }
    }

    /// Writes each decision function's value for each sample.
    fn decide(&self, cpu: &Cpu, x: &Samples<'_, f32>, values: &mut [f32]) {
        let (count, width) = (self.vectors.functions(), self.decisions.len());
        let block = (BLOCK_ELEMENTS / count).min(x.rows).max(1);
        let mut likeness = filled(0.0, block * count);
        for (samples, values) in x.values.chunks(block * x.width).zip(values.chunks_mut(block * width)) {
            let likeness = &mut likeness[..values.len() / width * count];
            self.compare(cpu, samples, likeness);
            cpu.pool.for_each_rows(values, width, 4 * count, |first, rows| {
                for (row, likeness) in
                    rows.chunks_exact_mut(width).zip(likeness.chunks_exact(count).skip(first))
                {
                    row.iter_mut()
                        .zip(&self.decisions)
                        .for_each(|(value, decision)| *value = decision.of(likeness));
                }
            });
        }
    }
}

pub(super) fn regressor(op: &ops::SVMRegressor, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let (machine, rho) = (&op.machine, op.machine.rho[0]);
    let machines = match op.n_supports {
        0 => Machines {
            vectors: Affine::new(&machine.coefficients, 1, &[]),
            kernel: SvmKernel::Linear,
            parameters: [0.0; 3],
            decisions: vec![Decision { rho, terms: vec![(0..1, vec![1.0])] }],
        },
        count => Machines::new(
            machine,
            count,
            vec![Decision { rho, terms: vec![(0..count, machine.coefficients.clone())] }],
        ),
    };
    Ok(Box::new(SvmRegressor { machines, gives_sign: op.one_class, transform: machine.post_transform }))
}

struct SvmRegressor {
    machines: Machines,
    gives_sign: bool,
    transform: PostTransform,
}

impl Compute for SvmRegressor {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let y = outputs.slice::<f32>(0)?;
        self.machines.decide(cpu, &Samples::of(inputs.tensor(0)?)?, y);
        if self.gives_sign {
            y.iter_mut().for_each(|y| *y = if *y > 0.0 { 1.0 } else { -1.0 });
        }
        y.chunks_exact_mut(1).for_each(|row| transform(self.transform, row));
        Ok(())
    }
}

fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |i| (i + 1..classes).map(move |j| (i, j)))
}

pub(super) fn classifier(op: &ops::SVMClassifier, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let (machine, labels, count) = (&op.machine, op.labels.tensor()?, op.vectors());
    let (classes, transform) = (labels.len(), machine.post_transform);
    if count == 0 {
        let affine = Affine::new(&machine.coefficients, classes, &vec![machine.rho[0]; classes]);
        let least =
            if machine.coefficients.iter().all(|&weight| weight >= 0.0) { 0.5 } else { 0f32.next_up() };
        let second_wins_from = (classes == 2).then_some(least);
        return Ok(Box::new(LinearClassifier { affine, labels, transform, second_wins_from }));
    }
    // A class's vectors have a row of coefficients for each other class.
    let term = |class: usize, row: usize| {
        let (start, length): (usize, _) =
            (op.vectors_per_class[..class].iter().sum(), op.vectors_per_class[class]);
        (start..start + length, machine.coefficients[row * count + start..][..length].to_vec())
    };
    let decision =
        |((i, j), &rho): ((usize, usize), &f32)| Decision { rho, terms: vec![term(i, j - 1), term(j, i)] };
    let machines = Machines::new(machine, count, pairs(classes).zip(&machine.rho).map(decision).collect());
    let calibration = op.prob_a.iter().copied().zip(op.prob_b.iter().copied()).collect();
    Ok(Box::new(SvmClassifier { machines, labels, transform, calibration }))
}

struct SvmClassifier {
    machines: Machines,
    labels: Tensor,
    transform: PostTransform,
    /// The slope and offset that turn each decision into a probability; empty if the decisions are the scores.
    calibration: Vec<(f32, f32)>,
}

impl Compute for SvmClassifier {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, width, classes) =
            (Samples::of(inputs.tensor(0)?)?, self.machines.decisions.len(), self.labels.len());
        let mut values = Tensor::recycle(None, DType::F32, &[x.rows, width])?;
        self.machines.decide(cpu, &x, values.as_mut_slice()?);
        let values = values.as_slice::<f32>()?;
        classify(
            cpu,
            &self.labels,
            (width + self.calibration.len() * 8) * SCORE_COST,
            outputs,
            &|index, scores| {
                let values = &values[index * width..][..width];
                if !self.calibration.is_empty() {
                    let win =
                        |(value, &(slope, offset)): (&f32, &(f32, f32))| logistic(-(value * slope + offset));
                    couple(values.iter().zip(&self.calibration).map(win), scores);
                    transform(self.transform, scores);
                } else if let &[value] = values {
                    scores.copy_from_slice(&pair(
                        self.transform,
                        value,
                        self.transform != PostTransform::None,
                    ));
                } else {
                    scores.copy_from_slice(values);
                    transform(self.transform, scores);
                }
                let mut votes: Lengths = smallvec::smallvec![0; classes];
                pairs(classes)
                    .zip(values)
                    .for_each(|((i, j), &value)| votes[if value > 0.0 { i } else { j }] += 1);
                best(votes.into_iter().enumerate())
            },
        )
    }
}

/// The classes' probabilities `p`, from the chance that the first of each pair beats the second.
///
/// This is the second method of Wu, Lin and Weng (2004): minimize `pᵀQp` over the simplex, one coordinate at a
/// time. It stops as early as LIBSVM does, since exported models are expected to give its numbers.
fn couple(wins: impl Iterator<Item = f32>, p: &mut [f32]) {
    const MARGIN: f32 = 1e-7;
    const MOST_SWEEPS: usize = 100;
    let classes = p.len();
    let mut q = filled(0.0, classes * classes);
    for ((i, j), win) in pairs(classes).zip(wins) {
        let win = win.clamp(MARGIN, 1.0 - MARGIN);
        let loss = 1.0 - win;
        q[i * classes + i] += loss * loss;
        q[j * classes + j] += win * win;
        (q[i * classes + j], q[j * classes + i]) = (-win * loss, -win * loss);
    }
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    p.fill(1.0 / classes as f32);
    for _ in 0..MOST_SWEEPS {
        let mut gradient: Vec<f32> = q.chunks_exact(classes).map(|row| dot(row, p)).collect();
        let objective = dot(&gradient, p);
        if gradient.iter().all(|slope| (slope - objective).abs() < 0.005 / classes as f32) {
            return;
        }
        for (class, row) in q.chunks_exact(classes).enumerate() {
            let step = (dot(&gradient, p) - gradient[class]) / row[class];
            p[class] += step;
            p.iter_mut().for_each(|p| *p /= 1.0 + step);
            gradient.iter_mut().zip(row).for_each(|(slope, q)| *slope = (*slope + step * q) / (1.0 + step));
        }
    }
}
