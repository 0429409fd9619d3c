//! The best rates that the engine reaches on this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sardonyx::ir::{Graph, Op, ops};
use sardonyx::{DType, Event, Fact, Model, Options, RunOptions, Session, Tensor};

const MATRIX_SIDE: usize = 1024;
/// 128 MiB of floats, to be well beyond the caches.
const STREAM_SHAPE: [usize; 2] = [1 << 13, 1 << 12];
const TIME_FOR_EACH: Duration = Duration::from_millis(250);

#[derive(serde::Serialize)]
pub(super) struct Roofline {
    /// Of a large `f32` matrix product.
    gflops: f64,
    /// Of an elementwise operator or a sum, whichever is faster.
    gigabytes_per_second: f64,
}

impl Roofline {
    pub(super) fn measure(options: &Options) -> Result<Self> {
        let matrix = Tensor::generate(DType::F32, &[MATRIX_SIDE; 2], 0)?;
        let gflops = best_rate(ops::MatMul.into(), &matrix, Some(&matrix), options, |event| event.flops)?;
        // Pages that were never written would all be one page of zeros.
        let stream = Tensor::new(&STREAM_SHAPE, vec![1f32; STREAM_SHAPE[0] * STREAM_SHAPE[1]])?;
        let bandwidth = |op, constant| best_rate(op, &stream, constant, options, |event| event.bytes);
        let last_axis = Tensor::vector([1i64]);
        let summing = bandwidth(sardonyx::ir::OpKind::ReduceSum.with(Default::default())?, Some(&last_axis))?;
        Ok(Self { gflops, gigabytes_per_second: summing.max(bandwidth(ops::Relu.into(), None)?) })
    }
}

/// Billions of `work` each second, in the fastest of a few runs of one operator.
fn best_rate(
    op: Op,
    input: &Tensor,
    constant: Option<&Tensor>,
    options: &Options,
    work: fn(&Event) -> u64,
) -> Result<f64> {
    let mut graph = Graph::default();
    let x = graph.add_input("x", &Fact::new(input.dtype(), input.shape().iter().copied()));
    let operands = [Some(x), constant.map(|tensor| graph.constant(tensor.clone()))];
    let y = graph.apply(op, operands)?;
    graph.add_output("y", y, None);
    let session = Session::new(Model::new(graph), options)?;
    let rate = || {
        let outputs = session.run_with([("x", input)], &RunOptions::new().profile(true))?;
        let events = outputs.profile().context("the run gave no profile")?.events();
        let longest =
            events.iter().max_by_key(|event| (work(event), event.duration)).context("no kernel ran")?;
        anyhow::Ok(work(longest) as f64 / longest.duration.as_secs_f64() / 1e9)
    };
    let (mut best, start) = (rate()?, Instant::now());
    while start.elapsed() < TIME_FOR_EACH {
        best = best.max(rate()?);
    }
    Ok(best)
}
