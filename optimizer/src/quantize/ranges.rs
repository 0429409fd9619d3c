//! Choosing the range over which an activation is quantized.

use super::{Method, Options};

const BINS: usize = 2048;
/// The steps between the 256 values of a byte.
const STEPS: f32 = 255.0;
/// Products of two scales must not underflow.
pub(super) const LEAST_SCALE: f32 = 1e-15;

/// An interval that holds zero.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Range {
    low: f32,
    high: f32,
}

impl Range {
    /// Widens the range to hold these values. A NaN makes it infinite.
    pub(super) fn extend(&mut self, values: &[f32]) {
        for &x in values {
            if !(self.low..=self.high).contains(&x) {
                self.low = self.low.min(x);
                self.high = if x.is_nan() { f32::INFINITY } else { self.high.max(x) };
            }
        }
    }

    pub(super) fn span(&self) -> f32 {
        self.high - self.low
    }

    pub(super) fn peak(&self) -> f32 {
        self.high.max(-self.low)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.span().is_finite()
    }

    /// The scale and the zero point that spread an unsigned byte over the range.
    pub(super) fn byte_parameters(&self) -> (f32, u8) {
        let scale = if self.span() > 0.0 { (self.span() / STEPS).max(LEAST_SCALE) } else { 1.0 / STEPS };
        (scale, (-self.low / scale).round_ties_even() as u8)
    }
}

/// How often values fall in each part of a range. Zeros are exact at any scale, so they do not count.
pub(super) struct Histogram {
    range: Range,
    counts: Vec<u64>,
}

impl Histogram {
    pub(super) fn new(range: Range) -> Self {
        Self { range, counts: vec![0; BINS] }
    }

    pub(super) fn add(&mut self, values: &[f32]) {
        let density = BINS as f32 / self.range.span();
        for &x in values {
            self.counts[(((x - self.range.low) * density) as usize).min(BINS - 1)] += u64::from(x != 0.0);
        }
    }

    fn at(&self, bin: f32) -> f32 {
        self.range.low + self.range.span() * bin / BINS as f32
    }

    pub(super) fn choose(&self, options: &Options) -> Range {
        match options.method() {
            Method::MinMax => self.range,
            Method::Percentile => self.percentile(options.percentile.unwrap_or(99.999)),
            Method::Mse => self.least_error(),
        }
    }

    fn percentile(&self, kept: f64) -> Range {
        let spare = (self.counts.iter().sum::<u64>() as f64 * (100.0 - kept) / 200.0) as u64;
        let clipped = |counts: &mut dyn Iterator<Item = &u64>| {
            let mut total = 0;
            let fits = |count: &&u64| {
                total += **count;
                total <= spare
            };
            counts.take_while(fits).count() as f32
        };
        let (below, above) = (clipped(&mut self.counts.iter()), clipped(&mut self.counts.iter().rev()));
        Range { low: self.at(below).min(0.0), high: self.at(BINS as f32 - above).max(0.0) }
    }

    fn squared_error(&self, range: Range) -> f64 {
        let rounding = f64::from(range.span() / STEPS).powi(2) / 12.0;
        let error = |(bin, &count): (usize, &u64)| {
            let x = self.at(bin as f32 + 0.5);
            count as f64 * (f64::from(x - x.clamp(range.low, range.high)).powi(2) + rounding)
        };
        self.counts.iter().enumerate().filter(|(_, count)| **count > 0).map(error).sum()
    }

    /// Moves each end in turn to where it is best.
    fn least_error(&self) -> Range {
        let mut best = (self.squared_error(self.range), self.range);
        for moves_high in [true, false, true] {
            for share in (1..=100).map(|percent| percent as f32 / 100.0) {
                let mut range = best.1;
                if moves_high {
                    range.high = self.range.high * share
                } else {
                    range.low = self.range.low * share
                }
                let error = self.squared_error(range);
                if error < best.0 {
                    best = (error, range);
                }
            }
        }
        best.1
    }
}
