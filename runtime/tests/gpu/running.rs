//! Buffers, streams, state and placement on a GPU.

use sardonyx::{
    DType, ErrorKind, Options, ParseOptions, Precision, Program, RunOptions, SaveOptions, Session, Target,
    Tensor,
};
use tracing::Level;

use crate::warnings::logged;
use crate::{compile, floats, on_device, target};

const STEP: &str =
    "graph(%x: f32[n], %sum: f32[n]) { %next = Add(%x, %sum)  %y = Neg(%next)  return %y, %next }";

fn step(session: &Session, x: &Tensor, sum: &Tensor, options: &RunOptions) -> Tensor {
    session.run_with([("x", x), ("sum", sum)], options).unwrap().tensor("y").unwrap().clone()
}

#[test]
fn auto_takes_a_gpu_and_a_missing_device_is_named() {
    assert_ne!(compile(STEP, &on_device().target(Target::Auto)).unwrap().target(), Target::Cpu);
    assert!(Target::available().iter().any(|device| device.target == target()));
    let missing = if matches!(target(), Target::Cuda(_)) { Target::Cuda(99) } else { Target::Rocm(99) };
    assert!(missing.probe().unwrap_err().to_string().contains("99"));
}

#[test]
fn new_shapes_compile_nothing_and_old_ones_survive_a_larger_arena() {
    let session = compile(STEP, &on_device()).unwrap();
    let ((), notes) = logged(Level::INFO, || {
        for length in [3, 3, 3, 5000, 3, 3, 5000].into_iter().chain(1..40).chain([3]) {
            let x = Tensor::vector(vec![length as f32; length]);
            assert_eq!(
                floats(&step(&session, &x, &x, &RunOptions::new())),
                vec![-2.0 * length as f32; length]
            );
        }
    });
    assert_eq!(notes, [""; 0]);
    assert!(session.memory().device_buffers >= 3 * 5000 * 4);
    session.release_buffers();
    assert_eq!(session.memory().device_buffers, 0);
    let (_, notes) = logged(Level::INFO, || compile(STEP, &on_device()).unwrap());
    assert!(notes.iter().any(|note| note.contains("compiled=0")), "{notes:?}");
}

#[test]
fn device_tensors_go_in_and_come_out() {
    let session = compile(STEP, &on_device().offload_copy(false)).unwrap();
    let one = session.upload(&Tensor::vector([1.0f32, 2.0])).unwrap();
    let results: Vec<_> = (0..4)
        .scan(one.clone(), |sum, _| {
            *sum = step(&session, &one, sum, &RunOptions::new());
            Some(sum.clone())
        })
        .collect();
    assert!(results.iter().all(|result| result.device().map(Target::from) == Some(target())));
    assert_eq!(Vec::from_iter(results.iter().map(|result| floats(result)[1])), [-4.0, 2.0, -4.0, 2.0]);
    // The CPU reads them too.
    let cpu = compile(STEP, &Options::new()).unwrap();
    assert_eq!(floats(&step(&cpu, &one, &results[1], &RunOptions::new())), [-2.0, -4.0]);
}

#[test]
#[allow(unsafe_code)]
fn a_callers_memory_and_stream_are_used() {
    let session = compile(STEP, &on_device().offload_copy(false)).unwrap();
    let owner = session.upload(&Tensor::vector([9.0f32, 1.0, 2.0])).unwrap();
    // SAFETY: the last two elements of `owner`, which are not aligned as the arena's buffers are.
    let x = unsafe { session.device_tensor(DType::F32, &[2], owner.device_address().unwrap() + 4, owner) }
        .unwrap();
    let other = compile(STEP, &on_device()).unwrap();
    // SAFETY: `other` outlives the runs.
    let options = unsafe { RunOptions::new().stream(other.queue().native().unwrap()) };
    let last = (0..5).fold(x.clone(), |sum, _| step(&session, &x, &sum, &options));
    assert_eq!(floats(&step(&session, &last, &last, &RunOptions::new())), [4.0, 8.0]);

    let buffer = session.upload(&Tensor::vector([0.0f32; 2])).unwrap();
    let y = step(&other, &x, &x, &RunOptions::new().output_buffer("y", buffer.clone()));
    assert_eq!((y.device_address(), floats(&y)), (buffer.device_address(), &[-2.0, -4.0][..]));
    let long = Tensor::vector([0.0f32; 3]);
    let error = other.run_with([("x", &long), ("sum", &long)], &RunOptions::new().output_buffer("y", buffer));
    assert!(error.unwrap_err().to_string().contains("its buffer is f32[2]"));
}

#[test]
fn an_output_that_is_the_start_of_a_larger_result_gets_only_that() {
    let text = "graph(%x: f32[n]) { %all = Softmax(%x)  %y = Slice(%all, i64[1]{0}, i64[1]{2})  return %y }";
    let session = compile(text, &on_device().offload_copy(false)).unwrap();
    let outputs = session.run([("x", Tensor::vector(vec![0.0f32; 4096]))]).unwrap();
    assert_eq!(floats(outputs.tensor("y").unwrap()), [1.0 / 4096.0; 2]);
}

#[test]
#[allow(unsafe_code)]
fn the_host_reads_an_input_after_the_callers_stream_has_written_it() {
    let writer = compile(STEP, &on_device().offload_copy(false)).unwrap();
    let reader = compile("graph(%x: f32[n]) { return %x }", &on_device()).unwrap();
    // SAFETY: `writer` outlives the runs.
    let options = unsafe { RunOptions::new().stream(writer.queue().native().unwrap()) };
    let x = Tensor::vector([1.0f32, 2.0]);
    let y = step(&writer, &x, &x, &options);
    // SAFETY: it is all of `y`, which is written earlier on the run's stream.
    let pending = unsafe { reader.device_tensor(DType::F32, &[2], y.device_address().unwrap(), y) }.unwrap();
    let outputs = reader.run_with([("x", &pending)], &options).unwrap();
    assert_eq!(floats(outputs.tensor(reader.outputs()[0].name()).unwrap()), [-2.0, -4.0]);
}

#[test]
fn state_stays_on_the_device() {
    let mut state = compile(STEP, &on_device()).unwrap().state([("next", "sum")]).unwrap();
    let x = Tensor::vector([1.0f32, 2.0]);
    state.run([("x", &x), ("sum", &x)]).unwrap();
    for sum in [3.0, 4.0, 5.0] {
        let y = state.run([("x", &x)]).unwrap().tensor("y").unwrap().clone();
        assert_eq!((y.device(), floats(&y)), (None, &[-sum, -2.0 * sum][..]));
    }
    assert!(state.value("sum").unwrap().as_tensor().unwrap().device().is_some());
}

#[test]
fn threads_share_a_session() {
    let session = compile(STEP, &on_device()).unwrap();
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            let (session, x) = (&session, Tensor::vector(vec![thread as f32; 100]));
            scope.spawn(move || {
                (0..10).for_each(|_| {
                    assert_eq!(
                        floats(&step(session, &x, &x, &RunOptions::new())),
                        [-2.0 * thread as f32; 100]
                    )
                })
            });
        }
    });
}

#[test]
fn nodes_left_to_the_cpu_are_listed_or_refused() {
    let text = "graph(%x: f32[n]) { %a = Neg(%x)  %b = NonZero(%a)  %c = Abs(%x)  %d = NonZero(%c)  %e = Concat(%b, %d, axis=1)  return %e }";
    let error = compile(text, &on_device()).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("NonZero"), "{error}");
    let session = compile(text, &on_device().strict(false)).unwrap();
    assert_eq!(session.cpu_nodes().len(), 2);
    assert_eq!(session.plan().to_string().matches("= gpu(").count(), 2, "{}", session.plan());
}

#[test]
fn a_profile_has_each_kernel() {
    let x = Tensor::vector([1.0f32, 2.0]);
    let outputs = compile(STEP, &on_device())
        .unwrap()
        .run_with([("x", &x), ("sum", &x)], &RunOptions::new().profile(true))
        .unwrap();
    assert_eq!(
        Vec::from_iter(outputs.profile().unwrap().events().iter().map(|event| event.operator)),
        ["Add", "Neg"]
    );
    assert_eq!(floats(outputs.tensor("y").unwrap()), [-2.0, -4.0]);
}

#[test]
fn running_out_of_memory_is_an_error_that_the_session_survives() {
    let session = compile(
        "graph(%x: f32[1], %n: i64[1]) { %wide = Expand(%x, %n)  %y = ReduceMax(%wide)  return %y }",
        &on_device(),
    )
    .unwrap();
    let run = |length: i64| session.run([("x", Tensor::vector([2.0f32])), ("n", Tensor::vector([length]))]);
    assert_eq!(run(1 << 38).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(floats(run(9).unwrap().tensor("y").unwrap()), [2.0]);
}

#[test]
fn half_precision_halves_the_weights_and_survives_saving() {
    let text = "graph(%x: f32[n, 64]) { %y = MatMul(%x, f32[64, 64]{0.5})  return %y }";
    let weights = |options: &Options| compile(text, options).unwrap().memory().device_weights;
    let half = on_device().precision(Precision::F16);
    assert_eq!(weights(&on_device()), 2 * weights(&half));

    let program = Program::from(sardonyx::Model::new(sardonyx::ir::Graph::parse(text).unwrap()));
    let bytes = program.to_bytes(&SaveOptions::new().compiled_for(&half)).unwrap();
    let session = ParseOptions::new().load_bytes(bytes.clone(), &half).unwrap();
    let outputs = session.run([("x", Tensor::new(&[1, 64], vec![1.0f32; 64]).unwrap())]).unwrap();
    assert_eq!((session.is_from_cache(), floats(outputs.tensor("y").unwrap())), (true, &[32.0; 64][..]));
    assert!(!ParseOptions::new().load_bytes(bytes, &on_device()).unwrap().is_from_cache());
}
