//! The options of a session, and the ways to run one.

use std::sync::{Arc, Mutex};

use sardonyx::ir::Graph;
use sardonyx::ndarray::{Array2, array};
use sardonyx::{
    ErrorKind, Level, Model, Options, Outputs, RunOptions, Session, Target, Tensor, TensorViewMut,
};

const FORK: &str = r#"graph(%x: f32[n]) {
    %a = Neg(%x)  %b = Abs(%a)  %c = Relu(%x)  %d = Neg(%c)
    %sum = Add(%b, %d)  %square = Reshape(%b, i64[2]{2, 2})
    return %sum, %square, %x as same
}"#;

fn session(text: &str, options: Options) -> Session {
    Session::new(Model::new(Graph::parse(text).unwrap()), &options.level(Level::None)).unwrap()
}

fn x() -> [(&'static str, Tensor); 1] {
    [("x", Tensor::vector([1f32, -2., 3., -4.]))]
}

fn elements<'a>(outputs: &'a Outputs, name: &str) -> &'a [f32] {
    outputs.tensor(name).unwrap().as_slice().unwrap()
}

fn operators(outputs: &Outputs) -> Vec<&str> {
    outputs.profile().unwrap().events().iter().map(|event| event.operator).collect()
}

#[test]
fn a_subset_of_outputs_runs_only_what_it_needs() {
    let session = session(FORK, Options::new());
    let three = [("x", Tensor::vector([1f32, -2., 3.]))];
    assert!(session.run(three.clone()).unwrap_err().to_string().contains("Reshape"));
    let outputs = session.run_with(three, &RunOptions::new().outputs(["same", "sum"]).profile(true)).unwrap();
    assert_eq!(outputs.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["same", "sum"]);
    assert_eq!((elements(&outputs, "sum"), operators(&outputs).len()), (&[0., 2., 0.][..], 5));
    assert!(outputs.value("square").unwrap_err().message().contains("not asked for"));
}

#[test]
fn outputs_go_to_the_callers_buffers() {
    let session = session(FORK, Options::new());
    let (mut sum, mut square, mut same) = ([9f32; 4], Array2::<f32>::zeros((2, 2)), [9f32; 4]);
    let buffers = [
        ("sum", TensorViewMut::new(&[4], &mut sum).unwrap()),
        ("square", TensorViewMut::from_array(square.view_mut()).unwrap()),
        ("same", TensorViewMut::new(&[4], &mut same).unwrap()),
    ];
    let outputs = session.run_into(x(), buffers, &RunOptions::new().outputs(["sum"])).unwrap();
    assert_eq!((sum, square, same), ([0., 2., 0., 4.], array![[1., 2.], [3., 4.]], [1., -2., 3., -4.]));
    assert_eq!(elements(&outputs, "sum"), sum);
    assert_eq!(session.memory().buffers, 2 * 16, "only intermediate results have buffers");

    let error =
        session.run_into(x(), [("square", TensorViewMut::new(&[4], &mut sum).unwrap())], &RunOptions::new());
    assert_eq!(error.unwrap_err().message(), r#"output "square" is f32[2, 2], but its buffer is f32[4]"#);
}

#[test]
fn memory_options_decide_what_is_kept() {
    for (options, keeps) in [
        (Options::new(), true),
        (Options::new().arena(false), false),
        (Options::new().memory_pattern(false), false),
    ] {
        let session = session(FORK, options);
        assert_eq!(elements(&session.run(x()).unwrap(), "sum"), [0., 2., 0., 4.]);
        let memory = session.memory();
        assert_eq!(memory.buffers > 0, keeps);
        assert!(0 < memory.host_available && memory.host_available <= memory.host_total);
    }
    assert!(
        session(FORK, Options::new().memory_pattern(false)).plan().to_string().contains("with 0 buffers")
    );
}

#[test]
fn memory_comes_back_after_many_small_runs() {
    let session = session("graph(%x: f32[n]) { %y = Neg(%x) return %y }", Options::new());
    session.run([("x", Tensor::vector(vec![0f32; 100_000]))]).unwrap();
    (0..128).for_each(|_| drop(session.run(x()).unwrap()));
    assert_eq!(session.memory().buffers, 16);
}

#[test]
fn parallel_execution_interleaves_branches() {
    let order = |options| {
        let outputs = session(FORK, options).run_with(x(), &RunOptions::new().profile(true)).unwrap();
        assert_eq!(elements(&outputs, "sum"), [0., 2., 0., 4.]);
        operators(&outputs)[..2].contains(&"Relu")
    };
    assert!(!order(Options::new()));
    assert!([1, 3].into_iter().all(|threads| order(Options::new().parallel(true).inter_op_threads(threads))));
    let sequential =
        Session::new(Model::new(Graph::parse(FORK).unwrap()), &Options::new().inter_op_threads(2));
    assert!(sequential.unwrap_err().message().contains("need parallel execution"));
    assert_eq!(session(FORK, Options::new().threads(3)).threads(), 3);
}

#[test]
fn asynchronous_runs_are_waited_for_or_awaited() {
    let (session, options) = (session(FORK, Options::new()), RunOptions::new());
    let [waited, awaited, finished] = [(); 3].map(|()| session.run_async(x(), &options));
    assert_eq!(elements(&waited.wait().unwrap(), "sum"), [0., 2., 0., 4.]);
    assert_eq!(elements(&pollster::block_on(awaited).unwrap(), "sum"), [0., 2., 0., 4.]);
    session.queue().finish();
    assert!(finished.is_ready());
    assert_eq!(
        session.run_async([("z", Tensor::scalar(0f32))], &options).wait().unwrap_err().kind(),
        ErrorKind::Input
    );
}

#[test]
fn a_state_feeds_outputs_to_the_next_run() {
    let text = "graph(%past: f32[p], %x: f32[n]) { %present = Concat(%past, %x, axis=0) %y = ReduceSum(%present) return %present, %y }";
    let session = session(text, Options::new());
    let mut state = session.state([("present", "past")]).unwrap();
    let one = |name, value: f32| (name, Tensor::vector([value]));
    assert!(state.run([one("x", 1.)]).unwrap_err().message().contains(r#"input "past""#));
    assert_eq!(
        state.run([one("past", 1.), one("x", 2.)]).unwrap().into_values(),
        [Tensor::vector([3f32]).into()]
    );

    let mut fork = state.clone();
    assert!(state.run([("x", Tensor::scalar(0f32))]).is_err());
    assert_eq!(elements(&state.run([one("x", 4.)]).unwrap(), "y"), [7.]);
    assert_eq!(elements(&fork.run([one("x", 10.)]).unwrap(), "y"), [13.]);
    assert_eq!(state.value("past"), Some(&Tensor::vector([1f32, 2., 4.]).into()));
    state.reset();
    assert_eq!(state.value("past"), None);
    assert!(session.state([("y", "past"), ("present", "past")]).unwrap_err().message().contains("fed twice"));
}

#[test]
fn runs_are_counted_and_instrumented() {
    let (plain, session) =
        (session(FORK, Options::new()), session(FORK, Options::new().instrumentation(true)));
    (0..3).for_each(|_| drop(session.run(x()).unwrap()));
    let (latency, instrumentation) = (session.latency(), session.instrumentation().unwrap());
    assert!(latency.runs == 3 && [latency.min, latency.median, latency.p99, latency.max].is_sorted());
    assert_eq!(instrumentation.nodes.iter().map(|node| node.calls).collect::<Vec<_>>(), [3; 6]);
    assert!(instrumentation.to_string().contains(r#"Add "sum""#));
    assert!(plain.instrumentation().is_none() && plain.latency().runs == 0);
}

#[test]
fn the_log_level_selects_events() {
    struct Levels(Arc<Mutex<Vec<tracing::Level>>>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Levels {
        fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
            self.0.lock().unwrap().push(*event.metadata().level());
        }
    }
    let count = |level: tracing::Level| {
        let levels = Arc::default();
        let subscriber = tracing_subscriber::layer::SubscriberExt::with(
            tracing_subscriber::registry(),
            Levels(Arc::clone(&levels)),
        );
        tracing::subscriber::with_default(subscriber, || {
            session(FORK, Options::new().log_level(level)).run(x()).unwrap()
        });
        levels.lock().unwrap().len()
    };
    use tracing::Level;
    assert_eq!([Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE].map(count), [0, 1, 2, 8]);
}

#[test]
fn a_target_is_available_or_says_why_not() {
    assert_eq!(
        ["CPU", "cuda:1", "rocm"].map(|name| name.parse::<Target>().unwrap()),
        [Target::Cpu, Target::Cuda(1), Target::Rocm(0)]
    );
    assert!("TensorRT".parse::<Target>().unwrap_err().message().contains("not offered"));
    assert!("cuda:x".parse::<Target>().is_err() && "tpu".parse::<Target>().is_err());
    assert_eq!(session(FORK, Options::new().target(Target::Auto)).target(), Target::available()[0].target);
    let absent =
        Session::new(Model::new(Graph::parse(FORK).unwrap()), &Options::new().target(Target::Cuda(99)));
    assert!(absent.unwrap_err().to_string().contains("cuda:99"));
}

#[test]
fn unshared_outputs_are_copied_only_if_something_else_reads_them() {
    let text = "graph(%x: f32[n]) { %y = Neg(%x)  return %y, %y as again, f32[2]{1, 2} as constant }";
    let session = session(text, Options::new());
    let addresses = |options: RunOptions| {
        let outputs = session.run_with(x(), &options).unwrap();
        assert_eq!(elements(&outputs, "again"), [-1., 2., -3., 4.]);
        ["y", "again", "constant"].map(|name| elements(&outputs, name).as_ptr())
    };
    let (shared, unshared) =
        (addresses(RunOptions::new()), addresses(RunOptions::new().unshared_outputs(true)));
    assert_eq!([shared[1], unshared[0]], [shared[0]; 2]);
    assert!(unshared[1] != shared[1] && unshared[2] != shared[2]);
}

#[test]
fn a_function_can_cancel_a_run() {
    let session = session(FORK, Options::new());
    let run = |is_cancelled| session.run_with(x(), &RunOptions::new().cancel_when(is_cancelled));
    assert_eq!(run(|| true).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(run(|| false).is_ok());
}
