//! The cosine windows and the mel filter bank.

use std::f64::consts::TAU;

use crate::prelude::*;

/// Makes the result from values that are written in `f64`, over zeros.
fn generate(outputs: &mut Outputs<'_>, write: impl FnOnce(&mut [f64], &[usize])) -> Result<()> {
    let y = outputs.tensor(0)?;
    let mut values = Tensor::zeros(DType::F64, y.shape())?;
    write(values.as_mut_slice()?, y.shape());
    *y = Tensor::from_f64s(y.dtype(), y.shape(), values.as_slice()?)?;
    Ok(())
}

/// `a - b cos(t) + c cos(2t)` over one period. A symmetric window of one sample is its peak.
fn cosine_sum(window: &ops::CosineWindow, [a, b, c]: [f64; 3], outputs: &mut Outputs<'_>) -> Result<()> {
    generate(outputs, |values, _| {
        let period = values.len() - usize::from(!window.periodic);
        for (n, value) in values.iter_mut().enumerate() {
            let angle = TAU * if period == 0 { 0.5 } else { n as f64 / period as f64 };
            *value = a + c * (2.0 * angle).cos() - b * angle.cos();
        }
    })
}

impl Compute for ops::HannWindow {
    fn compute(&self, _: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        cosine_sum(&self.window, [0.5, 0.5, 0.0], outputs)
    }
}

impl Compute for ops::HammingWindow {
    fn compute(&self, _: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        cosine_sum(&self.window, [self.alpha.into(), self.beta.into(), 0.0], outputs)
    }
}

impl Compute for ops::BlackmanWindow {
    fn compute(&self, _: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        cosine_sum(&self.window, [0.42, 0.5, 0.08], outputs)
    }
}

impl Compute for ops::MelWeightMatrix {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let number = |index| inputs.tensor(index)?.to_f64();
        let (length, rate, lower, upper) = (number(1)?, number(2)?, number(3)?, number(4)?);
        let bin = |hertz: f64| ((length + 1.0) * hertz / rate).floor() as usize;
        ensure!(
            0.0 <= lower && lower <= upper && bin(upper) <= outputs.shape(0)?[0],
            "the edges {lower} Hz and {upper} Hz must rise from 0 to at most half the sample rate of {rate}"
        );
        generate(outputs, |weights, shape| {
            // The mel scale is proportional to ln(1 + hertz / 700).
            let step = ((700.0 + upper) / (700.0 + lower)).ln() / (shape[1] + 2) as f64;
            let point = |k: usize| bin(lower + (700.0 + lower) * (k as f64 * step).exp_m1());
            for filter in 0..shape[1] {
                let [low, centre, high] = [0, 1, 2].map(|k| point(filter + k));
                for at in low..high.max(centre + 1).min(shape[0]) {
                    let foot = if at < centre { low } else { high };
                    let slope = at.abs_diff(foot) as f64 / centre.abs_diff(foot) as f64;
                    weights[at * shape[1] + filter] = if at == centre { 1.0 } else { slope };
                }
            }
        })
    }
}
