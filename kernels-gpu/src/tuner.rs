//! Choosing among a node's candidates by running them on the device.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use sardonyx_ir::Origin;
use sardonyx_ir::backend::Destination;

use crate::call::Given;
use crate::command::Place;
use crate::memory::{Block, lock};
use crate::prelude::*;
use crate::resources::{Replay, Stream};
use crate::schedule::Draft;
use crate::{Gpu, Settings};

/// The choices in memory are forgotten at this many; the disk still has them.
const MOST_CHOICES: usize = 1 << 14;
/// A candidate is repeated for about this long, or five times as long in exhaustive tuning.
const TIMING: Duration = Duration::from_millis(1);
const MOST_REPEATS: u32 = 20;

/// The name of the fastest right candidate, by problem.
#[derive(Default)]
pub(crate) struct Choices(Mutex<HashMap<String, String>>);

/// The most by which any element may differ from the portable kernel's, as a share of the largest of those.
fn tolerance(dtype: DType, settings: Settings) -> f64 {
    match dtype {
        DType::BF16 => 2e-2,
        DType::F16 => 4e-3,
        DType::F32 if settings.fast_math => 4e-3,
        DType::F32 => 2e-5,
        _ => 0.0,
    }
}

/// The ways to compute one node.
pub(crate) struct Candidates {
    /// The portable one first.
    pub(crate) ways: Vec<Box<dyn Emit>>,
    /// The operator and the kernels' code.
    pub(crate) identity: String,
}

/// One node at one set of shapes.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(crate) origin: &'a Origin,
    pub(crate) inputs: &'a [Option<Given>],
    pub(crate) destinations: &'a [Destination],
}

impl<'a> Task<'a> {
    pub(crate) fn call(self, draft: &'a mut Draft) -> Call<'a> {
        let Self { gpu, origin, inputs, destinations } = self;
        Call {
            driver: &gpu.0.pool.driver,
            draft,
            origin,
            inputs,
            destinations,
            results: vec![None; destinations.len()],
        }
    }

    /// Sizes within a factor of two count as one problem, so that most new shapes need no search.
    fn key(self, candidates: &Candidates, ways: &[&dyn Emit]) -> String {
        let describe = |given: &Given| {
            let is_exact =
                self.gpu.0.settings.exhaustive_tuning || matches!(given.device, None | Some(Place::Fixed(_)));
            let rounded =
                given.shape.iter().map(|&length| if is_exact { length } else { length.next_power_of_two() });
            (given.dtype, rounded.collect::<Lengths>())
        };
        let inputs: Vec<_> = self.inputs.iter().map(|given| given.as_ref().map(describe)).collect();
        let names: Vec<_> = ways.iter().map(|way| way.name()).collect();
        format!("choice {} {} {inputs:?} {names:?}", self.gpu.info().name, candidates.identity)
    }

    pub(crate) fn choose(self, candidates: &Candidates) -> Result<&dyn Emit> {
        let (shared, mut draft) = (&self.gpu.0, Draft::new());
        let call = self.call(&mut draft);
        let offers = candidates.ways[1..].iter().filter(|way| way.accepts(&call));
        let ways: Vec<_> = candidates.ways[..1].iter().chain(offers).map(|way| &**way).collect();
        if let [only] = ways[..] {
            return Ok(only);
        }
        let key = self.key(candidates, &ways);
        // Holding the lock keeps two searches from spoiling each other's times.
        let mut choices = lock(&shared.choices.0);
        let known = choices.get(&key).cloned().or_else(|| String::from_utf8(shared.cache.get(&key)?).ok());
        let way = match known.and_then(|name| ways.iter().find(|way| way.name() == name)) {
            Some(&way) => way,
            None => self.search(&ways).inspect(|way| shared.cache.put(&key, way.name().as_bytes()))?,
        };
        if choices.len() == MOST_CHOICES {
            choices.clear();
        }
        choices.insert(key, way.name().into_owned());
        Ok(way)
    }

    fn search<'w>(self, ways: &[&'w dyn Emit]) -> Result<&'w dyn Emit> {
        let (inputs, _blocks) = self.synthetic_inputs(ways[0])?;
        let (task, stream) = (Task { inputs: &inputs, ..self }, Stream::new(&self.gpu.0.pool.driver)?);
        let (expected, time) = task.try_out(ways[0], &stream)?;
        let mut best = (time, ways[0]);
        let (cache, info, version) = (&self.gpu.0.cache, self.gpu.info(), env!("CARGO_PKG_VERSION"));
        for &way in &ways[1..] {
            let ban = format!("ban {version} {} {} {}", info.name, info.versions, way.name());
            if cache.get(&ban).is_some() {
                tracing::warn!(
                    "passed over the candidate {}, which once made the device unusable",
                    way.name()
                );
                continue;
            }
            let compared = task.try_out(way, &stream).and_then(|(results, time)| {
                results
                    .iter()
                    .zip(&expected)
                    .try_for_each(|(result, expected)| compare(result, expected, self.gpu.0.settings))?;
                Ok(time)
            });
            match compared {
                Ok(time) if time < best.0 => best = (time, way),
                Ok(_) => {}
                // A kernel's fault makes every later call fail, for as long as the process lives.
                Err(error) if stream.finish().is_err() => {
                    cache.put(&ban, b"");
                    let name = way.name();
                    return Err(error.note(format!(
                        "the candidate {name} made the device unusable; a new process will not try it"
                    )));
                }
                Err(error) => {
                    tracing::warn!("discarded the candidate {}: {}", way.name(), self.origin.blame(error))
                }
            }
        }
        tracing::debug!(node = &*self.origin.name, time = ?best.0, "chose {}", best.1.name());
        Ok(best.1)
    }

    /// The real weights, with stand-ins for the activations, which do not exist yet.
    fn synthetic_inputs(self, portable: &dyn Emit) -> Result<(Vec<Option<Given>>, Vec<Block>)> {
        let (mut inputs, mut blocks) = (self.inputs.to_vec(), Vec::new());
        for (index, given) in inputs.iter_mut().enumerate() {
            let Some(given @ Given { device: Some(Place::Buffer(..)), .. }) = given else { continue };
            let sample = portable.sample(&self.call(&mut Draft::new()), index)?;
            let tensor =
                given.host.clone().map_or_else(|| synthetic(given.dtype, &given.shape, index, sample), Ok)?;
            blocks.push(self.gpu.0.pool.upload(tensor.as_bytes()?)?);
            given.device = blocks.last().map(|block| Place::Fixed(block.address()));
        }
        Ok((inputs, blocks))
    }

    /// A candidate's results and its time.
    fn try_out(self, way: &dyn Emit, stream: &Stream) -> Result<(Vec<Tensor>, Duration)> {
        let (pool, mut draft) = (&self.gpu.0.pool, Draft::new());
        let mut call = self.call(&mut draft);
        way.emit(&mut call)?;
        let wanted =
            call.results.into_iter().zip(self.destinations).filter(|(_, destination)| destination.wanted);
        let results: Vec<_> = wanted.filter_map(|(result, _)| result).collect();
        let schedule = draft.finish(&[], &Vec::from_iter(results.iter().map(|result| result.place)), pool)?;
        let arena = pool.take(schedule.arena_bytes)?;
        let buffers = schedule.addresses(arena.address());
        let time = |repeats: u32, replay: Option<&Replay>| {
            let start = stream.mark()?;
            match replay {
                Some(replay) => stream.replay(replay)?,
                None => (0..repeats).try_for_each(|_| schedule.enqueue(stream, &buffers))?,
            }
            Ok::<_, sardonyx_ir::Error>(stream.mark()?.since(&start)? / repeats)
        };
        let measure = || {
            // An element that is not written stays a NaN.
            stream.fill(arena.address(), u8::MAX, schedule.arena_bytes)?;
            let (first, budget) =
                (time(1, None)?, TIMING * if self.gpu.0.settings.exhaustive_tuning { 5 } else { 1 });
            let download = |result: &Operand| {
                self.gpu
                    .tensor(
                        result.dtype,
                        &result.shape,
                        result.place.address(&buffers),
                        std::sync::Arc::new(()),
                        None,
                    )?
                    .to_host()
            };
            let tensors = results.iter().map(download).collect::<Result<_>>()?;
            // The first run also pays for loading code, so it is repeated unless that can hardly matter.
            let second = if first < 50 * budget { time(1, None)? } else { first };
            let repeats = (budget.div_duration_f64(second) as u32).min(MOST_REPEATS);
            if repeats < 2 {
                return Ok((tensors, second));
            }
            // Launching takes the host longer than a small kernel runs, and a graph does not pay for that.
            let replay = schedule.capture(&pool.driver, &buffers, repeats);
            // A graph's first launch also uploads it.
            replay.iter().try_for_each(|replay| stream.replay(replay))?;
            Ok((tensors, time(repeats, replay.as_ref())?))
        };
        let outcome = measure();
        stream.finish().and(outcome)
    }
}

/// Floats within ±1, any bytes, true for masks, and `sample` for the wider integers, which may be positions.
fn synthetic(dtype: DType, shape: &[usize], seed: usize, sample: i64) -> Result<Tensor> {
    let mut tensor = if dtype.is_float() {
        Tensor::generate(dtype, shape, seed as u64)?
    } else {
        Tensor::from_i64s(dtype, shape, &vec![sample; shape.iter().product()])?
    };
    if matches!(dtype, DType::Bool | DType::U8 | DType::I8) {
        for (index, byte) in tensor.as_bytes_mut()?.iter_mut().enumerate() {
            let noise = crate::cache::hash((index + seed).to_le_bytes()) as u8;
            *byte = if dtype == DType::Bool { u8::from(noise > 32) } else { noise };
        }
    }
    Ok(tensor)
}

fn compare(result: &Tensor, expected: &Tensor, settings: Settings) -> Result<()> {
    let (dtype, result, expected) = (result.dtype(), result.to_f64s()?, expected.to_f64s()?);
    let largest =
        expected.iter().filter(|value| value.is_finite()).fold(0.0, |most: f64, value| most.max(value.abs()));
    let bound = tolerance(dtype, settings) * largest;
    let agrees = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= bound || (a.is_nan() && b.is_nan());
    match result.iter().zip(&expected).position(|pair| !agrees(pair)) {
        Some(at) => {
            bail!(Device, "element {at} is {}, but the portable kernel gives {}", result[at], expected[at])
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_or_unwritten_element_is_enough() {
        let check = |last: f32, fast_math| {
            let [result, expected] = [last, 1.0].map(|last| Tensor::vector([100.0, f32::INFINITY, last]));
            compare(&result, &expected, Settings { fast_math, ..Settings::default() }).is_ok()
        };
        assert_eq!([1.001, 1.1, f32::NAN].map(|last| check(last, false)), [true, false, false]);
        assert_eq!([1.1, 2.0].map(|last| check(last, true)), [true, false]);
    }
}
