//! Eight threads on one session, with changing shapes and some bad inputs. `cargo xtask soak` sets `SOAK_RUNS`.
//!
//! Every outcome must be that of a session on one thread that keeps no buffers, bit for bit, and memory must not grow.

use std::time::Duration;

use sardonyx::{CancelToken, ErrorKind, Limits, Options, RunOptions, Session, Tensor, Value};

use crate::heap::Heap;
use crate::{compile, floats};

const CALLERS: usize = 8;
const ROUNDS: usize = 4;
/// A prime, so that every stride visits all the cases.
const CASES: usize = 97;
/// After so many small runs, the session has given back all that it will.
const SETTLING_RUNS: usize = 1024;
/// What a worker's scratch memory may gain by happening to get a larger task.
const MOST_HEAP_GROWTH: usize = 256 << 10;
const MOST_RESIDENT_GROWTH: usize = 8 << 20;

fn model() -> String {
    let weights = |shape: &[usize], seed| {
        let values: Vec<_> =
            floats(shape, seed).to_f64s().unwrap().iter().map(|x| format!("{:.3}", x / 3.0)).collect();
        format!("f32{shape:?}{{{}}}", values.join(", "))
    };
    let (filters, depthwise) = (weights(&[16, 3, 3, 3], 1), weights(&[16, 1, 3, 3], 2));
    let [query, key, step] = [3, 4, 5].map(|seed| weights(&[16, 16], seed));
    let table = weights(&[10, 16], 6);
    format!(
        "graph(%image: f32[b, 3, h, w], %ids: i64[b, s], %trips: i64[], %flip: bool[], %gain: f32[] = f32[]{{2}}) {{
            %c = Conv(%image, {filters}, pads=[1, 1, 1, 1])  %r = Relu(%c)
            %d = Conv(%r, {depthwise}, group=16, pads=[1, 1, 1, 1], strides=[2, 2])
            %flat = Reshape(%d, i64[3]{{0, 16, -1}})  %patches = Transpose(%flat, perm=[0, 2, 1])
            %words = Gather({table}, %ids)  %q = MatMul(%words, {query})  %k = MatMul(%patches, {key})
            %a = Attention(%q, %k, %patches, q_num_heads=2, kv_num_heads=2)
            %n = LayerNormalization(%a, f32[16]{{1}})
            %last, %peaks = Loop(%trips, _, %n) body(%i: i64[], %go: bool[], %v: f32) {{
                %p = MatMul(%v, {step})  %t = Tanh(%p)  %peak = ReduceMax(%t, keepdims=0)
                return %go, %t, %peak
            }}
            %z = If(%flip) captures(%last)
                then_branch() {{ %e = Softmax(%last)  return %e }}
                else_branch() {{ %f = Concat(%last, %last, axis=1)  return %f }}
            %y = Mul(%z, %gain)
            return %y, %peaks
        }}"
    )
}

struct Case {
    inputs: Vec<(&'static str, Tensor)>,
    options: RunOptions,
    failure: Option<ErrorKind>,
}

impl Case {
    fn new(index: usize) -> Self {
        let ids = |batch, length, id: &dyn Fn(usize) -> usize| {
            Tensor::new(&[batch, length], (0..batch * length).map(|at| id(at) as i64).collect()).unwrap()
        };
        let (batch, length) = (if index == 50 { 24 } else { 1 + index % 3 }, 1 + index * 7 % 20);
        let mut image = floats(&[batch, 3, 2 + index % 13, 2 + index * 5 % 17], index as u64);
        let mut words = ids(batch, length, &|at| (at * 3 + index) % 10);
        let (mut trips, mut options, token) = (index as i64 % 4, RunOptions::new(), CancelToken::new());
        let mut failure = Some(ErrorKind::Operands);
        match index {
            10 => (image, failure) = (floats(&[3, 4, 4], 0), Some(ErrorKind::Input)),
            20 => (words, failure) = (floats(&[batch, 2], 0), Some(ErrorKind::Input)),
            30 => words = ids(batch, length, &|_| 10),
            // The two batches have one name, so this also needs another plan.
            40 => words = ids(batch + 1, length, &|_| 0),
            60 => (image, failure) = (floats(&[batch, 3, 200, 200], 0), Some(ErrorKind::OutOfMemory)),
            70 => {
                (trips, failure) = (i64::MAX, Some(ErrorKind::TimedOut));
                options = options.timeout(Duration::from_micros(500));
            }
            80 => {
                token.cancel();
                (options, failure) = (options.cancel_token(&token), Some(ErrorKind::Cancelled));
            }
            _ => failure = None,
        }
        let (trips, flip) = (Tensor::scalar(trips), Tensor::scalar(index % 5 < 2));
        let mut inputs = vec![("image", image), ("ids", words), ("trips", trips), ("flip", flip)];
        inputs.extend((index % 11 == 1).then(|| ("gain", Tensor::scalar(0.5f32))));
        Self { inputs, options, failure }
    }

    fn run(&self, session: &Session) -> Result<Vec<Value>, ErrorKind> {
        let outcome =
            session.run_with(self.inputs.iter().map(|(name, tensor)| (name, tensor)), &self.options);
        assert_eq!(
            outcome.as_ref().err().map(|error| error.kind()),
            self.failure,
            "{:?}",
            outcome.as_ref().err()
        );
        outcome.map(|outputs| outputs.into_values()).map_err(|error| error.kind())
    }
}

#[test]
fn soak() {
    let heap = Heap::watch();
    let runs: usize = std::env::var("SOAK_RUNS").map_or(1600, |runs| runs.parse().unwrap());
    // The resident memory is then qemu's, which keeps 300 KiB for every thread that has ended.
    let is_emulated = std::env::var_os("UNDER_QEMU").is_some();
    let (model, options) = (model(), Options::new().limits("run_bytes=2MiB".parse::<Limits>().unwrap()));
    let cases: Vec<_> = (0..CASES).map(Case::new).collect();
    let alone = compile(&model, &options.clone().threads(1).arena(false));
    let expected: Vec<_> = cases.iter().map(|case| case.run(&alone)).collect();

    let (session, each) = (compile(&model, &options.threads(2)), runs.div_ceil(ROUNDS * CALLERS));
    let mut first = None;
    for round in 0..ROUNDS {
        let call = |caller: usize| {
            for run in 0..each {
                let index = (run * (1 + caller + round * CALLERS) + 13 * caller) % CASES;
                assert!(cases[index].run(&session) == expected[index], "case {index} differs in run {run}");
            }
        };
        std::thread::scope(|scope| (0..CALLERS).for_each(|caller| drop(scope.spawn(move || call(caller)))));
        let busy = heap.live();
        // Every plan is compiled by the first measure, whichever cases the round has met.
        cases.iter().for_each(|case| drop(case.run(&session)));
        (0..SETTLING_RUNS).for_each(|_| assert!(cases[0].run(&session) == expected[0]));

        let (live, resident) = (heap.live(), heap.resident().unwrap_or(0));
        let (done, [busy_kib, live_kib, resident_kib]) =
            ((round + 1) * CALLERS * each, [busy, live, resident].map(|bytes| bytes >> 10));
        println!(
            "{done} runs: heap {busy_kib} KiB, and once settled {live_kib} KiB; resident {resident_kib} KiB"
        );
        let (first_live, first_resident) = *first.get_or_insert((live, resident));
        assert!(live <= first_live + MOST_HEAP_GROWTH, "the heap grows");
        assert!(is_emulated || resident <= first_resident + MOST_RESIDENT_GROWTH, "resident memory grows");
    }
}
