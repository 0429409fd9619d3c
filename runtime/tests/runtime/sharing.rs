//! Memory that is not copied: packed weights, and the key/value cache.

use sardonyx::ir::Graph;
use sardonyx::{DType, Level, Model, Options, Program, Session, State, Tensor, Value};

use crate::compile;

const MATRIX_BYTES: usize = 64 * 64 * 4;

fn random(shape: &[usize], seed: u64) -> Tensor {
    Tensor::generate(DType::F32, shape, seed).unwrap()
}

fn product(weights: &Tensor) -> Model {
    let text = "graph(%x: f32[n, 64], %w: f32[64, 64], %b: f32[] = f32[]{0.5}) { %p = MatMul(%x, %w) %y = Add(%p, %b) return %y }";
    let mut graph = Graph::parse(text).unwrap();
    graph.freeze_inputs(|input| (input.name == "w").then(|| weights.copied().unwrap()));
    Model::new(graph)
}

#[test]
fn equal_weights_are_held_once_and_nearly_equal_ones_twice() {
    let (weights, x) = (random(&[64, 64], 1), random(&[1, 64], 2));
    let mut other = weights.clone();
    other.as_mut_slice::<f32>().unwrap()[64 * 64 - 1] += 1.0;
    let mut program = Program::from(product(&weights));
    program.add_entry_point("same", product(&weights)).unwrap();
    program.add_entry_point("other", product(&other)).unwrap();
    let session = Session::new(program, &Options::new()).unwrap();
    assert_eq!(session.memory().packed_weights, 2 * MATRIX_BYTES);

    let run = |entry| session.select(entry).unwrap().run([("x", &x)]).unwrap().into_values();
    assert!(run("same") == run(Program::MAIN) && run("other") != run("same"));
    // An input that has a default needs another plan.
    assert_eq!(
        session.run([("x", x.clone()), ("b", Tensor::scalar(0.5f32))]).unwrap().into_values(),
        run("same")
    );
    assert_eq!(session.memory().packed_weights, 2 * MATRIX_BYTES);
}

const ATTENTION: &str = "graph(%x: f32[2, 2, n, 8], %k: f32[2, 2, p, 8], %v: f32[2, 2, p, 8], %i: i64[1]) {
    %negated = Neg(%x)
    %y, %keys, %values = Attention(%x, %x, %negated, _, %k, %v, is_causal=1)
    %z = Gather(%y, %i)
    return %z, %keys, %values
}";

/// A state beside the same runs with dense caches.
#[derive(Clone)]
struct Stream {
    session: Session,
    state: State,
    dense: Vec<Value>,
}

impl Stream {
    fn step(&mut self, seed: u64) {
        let mut inputs = vec![
            ("x", Value::from(random(&[2, 2, 1 + seed as usize % 2, 8], seed))),
            ("i", Tensor::vector([1i64]).into()),
        ];
        let count = if self.state.value("k").is_some() { 2 } else { 4 };
        inputs.extend(["k", "v"].into_iter().zip(self.dense.drain(..)));
        let got = self.state.run(inputs[..count].to_vec()).unwrap().into_values();
        let mut expected = self.session.run(inputs).unwrap().into_values();
        self.dense = expected.split_off(1);
        assert_eq!(got, expected);
    }

    fn address(&self) -> usize {
        self.state.value("k").unwrap().as_tensor().unwrap().head_rows().get().unwrap().0.as_ptr().addr()
    }
}

#[test]
fn a_cache_grows_in_place_and_forks_and_failures_leave_it_right() {
    let session = compile(ATTENTION, Level::All).unwrap();
    let state = session.state([("keys", "k"), ("values", "v")]).unwrap();
    let mut stream = Stream { session, state, dense: vec![Value::from(random(&[2, 2, 0, 8], 0)); 2] };
    stream.step(0);
    let mut moves = 0;
    for seed in 1..100 {
        let before = stream.address();
        stream.step(seed);
        moves += usize::from(stream.address() != before);
    }
    // Into room for 64 positions, then about 130, then about 260.
    assert_eq!(moves, 3);

    let mut fork = stream.clone();
    let failing = [("x", random(&[2, 2, 1, 8], 7)), ("i", Tensor::vector([9i64]))];
    for seed in 100..103 {
        stream.step(seed);
        fork.step(seed + 50);
        assert!(stream.state.run(failing.clone()).is_err());
    }
    for stream in [stream, fork] {
        assert_eq!(["k", "v"].map(|name| stream.state.value(name).unwrap().clone())[..], stream.dense);
    }
}
