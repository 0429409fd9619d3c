//! How long to measure for, and what to make of the times.

use std::time::Duration;

use crate::engine::{positive, seconds};

/// However slow the model, a time budget allows this many runs.
const FEWEST_RUNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Budget {
    /// Keep running for this long, and at least 5 times
    #[arg(long, value_name = "S", value_parser = seconds, default_value = "2")]
    seconds: Duration,
    /// Run exactly this many times, after the first
    #[arg(long, value_name = "N", value_parser = positive(), conflicts_with = "seconds")]
    runs: Option<usize>,
}

impl Budget {
    /// How much of the budget so many runs in so much time are. It is spent at 1.
    pub(crate) fn share(&self, runs: usize, time: Duration) -> f64 {
        match self.runs {
            Some(wanted) => runs as f64 / wanted as f64,
            None => (runs as f64 / FEWEST_RUNS as f64).min(time.div_duration_f64(self.seconds)),
        }
    }
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Interpolates between the two nearest of some sorted values.
pub(crate) fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let position = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

#[cfg(test)]
mod tests {
    use super::quantile;

    #[test]
    fn quantiles_interpolate() {
        let sorted = [1.0, 2.0, 4.0, 8.0];
        assert_eq!([0.0, 0.5, 1.0].map(|fraction| quantile(&sorted, fraction)), [1.0, 3.0, 8.0]);
        assert_eq!(quantile(&[5.0], 0.99), 5.0);
    }
}
