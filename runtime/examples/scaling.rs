//! Times a model at several input shapes in one session, for `cargo xtask scaling`.
//!
//! `scaling MODEL THREADS SHAPES...`: each of the shapes gives the lengths of the named dimensions, as in
//! `batch=1,seq=16`. For each it prints a line of JSON: the time of a first run and of a repeated one, the arithmetic,
//! the size of the buffers, and the processor time that the pool then spends idle, if the system tells.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, Instant};
use std::{fs, thread};

use sardonyx::{Dimension, Options, ParseOptions, Port, RunOptions, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Longer than any thread spins.
const IDLE: Duration = Duration::from_millis(5);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, threads, shapes @ ..] = &arguments[..] else {
        return Err("usage: scaling MODEL THREADS SHAPES...".into());
    };
    let session = ParseOptions::new().load(model, &Options::new().threads(threads.parse()?))?;
    for shape in shapes {
        let lengths = shape.split(',').filter_map(|pair| pair.split_once('=')).collect();
        let inputs: Vec<_> =
            session.inputs().iter().map(|port| input(port, &lengths)).collect::<Result<_>>()?;
        let time = || -> Result<f64> {
            let start = Instant::now();
            session.run(inputs.iter().cloned())?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        let (first_ms, repeated_ms) = (time()?, time()?);
        let before = pool_nanoseconds();
        thread::sleep(IDLE);
        let idle_ms = pool_nanoseconds().zip(before).map(|(after, before)| (after - before) as f64 / 1e6);
        // This also wakes the pool, so that the next first run starts as a repeated one does.
        let outputs = session.run_with(inputs.iter().cloned(), &RunOptions::new().profile(true))?;
        let flops: u64 = outputs.profile().iter().flat_map(|run| run.events()).map(|event| event.flops).sum();
        let buffers = session.memory().buffers;
        let figures = serde_json::json!({
            "first_ms": first_ms, "repeated_ms": repeated_ms, "flops": flops, "buffers": buffers, "idle_ms": idle_ms,
        });
        println!("{figures}");
    }
    Ok(())
}

/// Floats are arbitrary, and integers are ones, which suit both ids and masks.
fn input<'a>(port: &'a Port, lengths: &HashMap<&str, &str>) -> Result<(&'a str, Tensor)> {
    let shape = port.shape().ok_or_else(|| format!("{} has no shape", port.name()))?;
    let length = |dimension: &Dimension| {
        let given = || lengths.get(dimension.name()?)?.parse().ok();
        dimension.fixed().or_else(given).ok_or_else(|| format!("{dimension} needs a length"))
    };
    let lengths = shape.dimensions().iter().map(length).collect::<std::result::Result<Vec<_>, _>>()?;
    let tensor = match shape.dtype() {
        dtype if dtype.is_float() => Tensor::generate(dtype, &lengths, 0)?,
        dtype => Tensor::from_f64s(dtype, &lengths, &vec![1.0; lengths.iter().product()])?,
    };
    Ok((port.name(), tensor))
}

/// The processor time of all threads but the first, on Linux.
fn pool_nanoseconds() -> Option<u64> {
    let main = std::process::id().to_string();
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten().filter(|task| task.file_name() != *main);
    tasks
        .map(|task| {
            fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        })
        .sum()
}
