//! Sound in WAV files.

use std::f64::consts::PI;

use anyhow::{Context, Result, ensure};
use hound::{SampleFormat, WavReader};
use sardonyx::{DType, Fact, Tensor};

use super::fit;
use crate::table::counted;

/// The zero crossings on each side of the resampling filter.
const LOBES: f64 = 16.0;

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Sound {
    /// Resample WAV files to this rate [default: keep each file's]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1000..=384_000))]
    sample_rate: Option<u32>,
}

pub(super) fn is_sound(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE")
}

impl Sound {
    /// Samples from -1 to 1, or 16-bit ones for `i16`. Channels are mixed unless the model has an axis of their number.
    pub(super) fn read(&self, bytes: &[u8], fact: &Fact, explain: &dyn Fn(String)) -> Result<Tensor> {
        let dtype = fit::dtype(fact)?;
        ensure!(
            dtype.is_float() || dtype == DType::I16,
            "it is a sound, which needs floats or i16, but the model takes {fact}"
        );
        let reader = WavReader::new(bytes).context("it is not a WAV file of integer or float samples")?;
        let spec = reader.spec();
        ensure!(spec.sample_rate >= 1000, "its sample rate is {} Hz", spec.sample_rate);
        let full_scale = 2f64.powi(i32::from(spec.bits_per_sample) - 1);
        let samples: Result<Vec<f64>, _> = match spec.sample_format {
            SampleFormat::Float => reader.into_samples::<f32>().map(|sample| sample.map(f64::from)).collect(),
            SampleFormat::Int => {
                reader.into_samples::<i32>().map(|sample| sample.map(|x| f64::from(x) / full_scale)).collect()
            }
        };
        let (samples, channels) = (samples.context("it is cut short")?, usize::from(spec.channels));
        ensure!(!samples.is_empty(), "it has no samples");

        let has_channels = |from_end| {
            fact.dims().and_then(|dims| dims.iter().nth_back(from_end)?.as_usize()) == Some(channels)
        };
        let (are_last, frames) = (has_channels(0), samples.chunks_exact(channels));
        let mut tracks: Vec<Vec<f64>> = match channels > 1 && (are_last || has_channels(1)) {
            true => {
                (0..channels).map(|channel| frames.clone().map(|frame| frame[channel]).collect()).collect()
            }
            false => vec![frames.map(|frame| frame.iter().sum::<f64>() / channels as f64).collect()],
        };
        let mut text = format!("{} at {} Hz", counted(channels, "channel"), spec.sample_rate);
        if tracks.len() < channels {
            text += ", mixed";
        }
        if let Some(rate) = self.sample_rate.filter(|&rate| rate != spec.sample_rate) {
            tracks
                .iter_mut()
                .for_each(|track| *track = resampled(track, f64::from(rate) / f64::from(spec.sample_rate)));
            text += &format!(", resampled to {rate} Hz");
        }
        let length = tracks[0].len();
        let (shape, mut values) = match are_last {
            true => (
                [length, tracks.len()],
                (0..length).flat_map(|at| tracks.iter().map(move |track| track[at])).collect(),
            ),
            false => ([tracks.len(), length], tracks.concat()),
        };
        if dtype == DType::I16 {
            values.iter_mut().for_each(|x| *x = (*x * 32768.0).round().clamp(-32768.0, 32767.0));
        }
        // One track is a list, which may be cut into the model's frames.
        let shape = if tracks.len() == 1 && fact.rank().is_some() { &[length][..] } else { &shape };
        let tensor = fit::shaped(Tensor::from_f64s(dtype, shape, &values)?, fact)?;
        explain(format!("{text}, as {tensor}"));
        Ok(tensor)
    }
}

/// Interpolates with a sinc under a Hann window, which also removes what the new rate cannot carry.
fn resampled(track: &[f64], ratio: f64) -> Vec<f64> {
    let cutoff = ratio.min(1.0);
    let weight = |distance: f64| match distance * cutoff * PI {
        0.0 => cutoff,
        angle => cutoff * angle.sin() / angle * (0.5 + 0.5 * (angle / LOBES).cos()),
    };
    let sample = |index: usize| {
        let (centre, reach) = (index as f64 / ratio, LOBES / cutoff);
        let near = (centre - reach).ceil() as usize..track.len().min((centre + reach) as usize + 1);
        near.map(|at| track[at] * weight(at as f64 - centre)).sum()
    };
    (0..(track.len() as f64 * ratio).round() as usize).map(sample).collect()
}
