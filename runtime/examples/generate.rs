//! Greedy text generation, from token ids to token ids, with a decoder such as the zoo's `smollm2`.
//!
//! `generate MODEL IDS [STEPS] [PROMPT_LENGTH] [THREADS]`: the ids are separated by commas, and are repeated to fill
//! the prompt's length. It prints the new tokens, and the median time of a step after the prompt, as JSON.

use std::error::Error;
use std::time::Instant;

use sardonyx::{Options, ParseOptions, Port, Tensor};

const PAST: &str = "past_key_values";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, ids, numbers @ ..] = &arguments[..] else {
        return Err("usage: generate MODEL IDS [STEPS] [PROMPT_LENGTH] [THREADS]".into());
    };
    let ids: Vec<i64> = ids.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let numbers: Vec<usize> = numbers.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    let (steps, length) = (*numbers.first().unwrap_or(&64), *numbers.get(1).unwrap_or(&ids.len()));
    let options = numbers.get(2).copied().into_iter().fold(Options::new(), Options::threads);

    let session = ParseOptions::new().load(model, &options)?;
    let caches: Vec<_> = session.inputs().iter().filter(|port| port.name().starts_with(PAST)).collect();
    let mut state =
        session.state(caches.iter().map(|port| (port.name().replace(PAST, "present"), port.name())))?;

    // Only the first run is given the caches.
    let mut inputs: Vec<_> = caches.into_iter().map(empty_cache).collect::<Result<_, _>>()?;
    let mut new: Vec<i64> = ids.into_iter().cycle().take(length).collect();
    let (mut seen, mut tokens, mut times) = (0, Vec::new(), Vec::new());
    for _ in 0..steps {
        let (start, total) = (Instant::now(), seen + new.len());
        inputs.extend([
            ("position_ids", row((seen as i64..total as i64).collect())?),
            ("attention_mask", row(vec![1; total])?),
            ("input_ids", row(new)?),
        ]);
        let token = likeliest(state.run(inputs.drain(..))?.tensor("logits")?)?;
        times.extend((seen > 0).then(|| start.elapsed().as_secs_f64() * 1e3));
        tokens.push(token);
        (seen, new) = (total, vec![token]);
    }
    times.sort_by(f64::total_cmp);
    println!("{}", serde_json::json!({ "tokens": tokens, "step_ms": times.get(times.len() / 2) }));
    Ok(())
}

fn row(elements: Vec<i64>) -> sardonyx::Result<Tensor> {
    Tensor::new(&[1, elements.len()], elements)
}

fn empty_cache(port: &Port) -> Result<(&str, Tensor), Box<dyn Error>> {
    let shape = port.shape().ok_or("a cache has no shape")?;
    let fixed = |axis: usize| shape.dimensions().get(axis)?.fixed();
    let (heads, size) = fixed(1).zip(fixed(3)).ok_or("a cache is not [batch, heads, positions, size]")?;
    Ok((port.name(), Tensor::zeros(shape.dtype(), &[1, heads, 0, size])?))
}

/// The token with the highest score at the last position.
fn likeliest(logits: &Tensor) -> Result<i64, Box<dyn Error>> {
    let vocabulary = logits.shape().last().copied().unwrap_or(1).max(1);
    let scores = logits.as_slice::<f32>()?.rchunks(vocabulary).next().ok_or("there are no logits")?;
    Ok((1..vocabulary).fold(0, |best, token| if scores[token] > scores[best] { token } else { best }) as i64)
}
