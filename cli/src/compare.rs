//! Comparing the outputs of two models.

use anyhow::{Result, ensure};
use sardonyx::{Comparison, Outputs, Tolerance};

#[derive(clap::Args)]
pub(crate) struct Tolerances {
    /// The error allowed in any float [default: 1e-4, or 1e-2 for 16 bits or fewer]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    atol: Option<f64>,
    /// The further error allowed, as a part of the expected float [default: 1e-3, or 1e-2 for 16 bits or fewer]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    rtol: Option<f64>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite() && *x >= 0.0).ok_or("expected a number, 0 or more")
}

/// What is wrong with an output, if anything is.
pub(crate) fn describe(output: &Comparison) -> Option<String> {
    Some(format!("output {:?} does not match: {}", output.name, output.mismatch.as_ref()?))
}

impl Tolerances {
    pub(crate) fn tolerance(&self) -> Tolerance {
        Tolerance::new(self.atol, self.rtol)
    }

    /// Fails, naming each output that does not match.
    pub(crate) fn check(&self, actual: &Outputs, expected: &Outputs) -> Result<Vec<Comparison>> {
        let comparisons = actual.compare(expected, self.tolerance())?;
        let mismatches: Vec<_> = comparisons.iter().filter_map(describe).collect();
        ensure!(mismatches.is_empty(), "{}", mismatches.join("\n"));
        Ok(comparisons)
    }
}
