//! Each limit refuses what passes it, by name, and the session goes on.

use sardonyx::ir::Graph;
use sardonyx::ir::onnx::proto::Message;
use sardonyx::{
    DType, ErrorKind, Level, Limits, Model, Options, Outputs, ParseOptions, Result, Session, Tensor,
};

const FILL: &str = "graph(%n: i64[1]) { %y = ConstantOfShape(%n) return %y }";

fn limits(text: &str) -> Limits {
    text.parse().unwrap()
}

fn model(text: &str) -> Model {
    Model::new(Graph::parse(text).unwrap())
}

fn limited(text: &str, settings: &str) -> Session {
    Session::new(model(text), &Options::new().threads(2).limits(limits(settings))).unwrap()
}

fn run(session: &Session, n: i64) -> Result<Outputs> {
    session.run([("n", Tensor::vector([n]))])
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: Result<T>, limit: &str) {
    let error = outcome.unwrap_err();
    assert!(error.message().contains(&format!("the limit {limit}")), "{error}");
}

#[test]
fn limits_are_read_from_text() {
    let given = limits(
        "tensor_bytes=3KiB, run_bytes = 2 GiB,fold_bytes=5,rank=8,subgraph_depth=1,call_depth=2,nodes=9",
    );
    assert_eq!((given.tensor_bytes, given.run_bytes, given.fold_bytes, given.nodes), (3072, 2 << 30, 5, 9));
    assert_eq!((given.rank, given.subgraph_depth, given.call_depth), (8, 1, 2));
    assert_eq!(limits(""), Limits::default());
    for (text, cause) in [
        ("ranks=1", "there is no limit \"ranks\""),
        ("rank", "whole number"),
        ("rank=1KiB", "whole number"),
        ("run_bytes=1GB", "KiB, MiB"),
        ("run_bytes=99999999TiB", "whole number"),
        ("call_depth=129", "128 at most"),
    ] {
        let error = text.parse::<Limits>().unwrap_err();
        assert!(error.kind() == ErrorKind::Options && error.message().contains(cause), "{error}");
    }
}

#[test]
fn a_tensor_may_reach_its_limit_but_not_pass_it() {
    let session = limited(FILL, "tensor_bytes=4KiB");
    let error = run(&session, 1025).unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (
            ErrorKind::OutOfMemory,
            "f32[1025] is too large: it needs 4100 bytes, over the limit tensor_bytes=4KiB"
        )
    );
    assert_eq!(run(&session, 1024).unwrap().tensor("y").unwrap().len(), 1024);
    assert_names(run(&limited(FILL, ""), 1 << 40), "tensor_bytes=64GiB");

    let data_decides =
        "graph(%n: i64[1]) { %x = ConstantOfShape(%n, value=u8[1]{1}) %y = NonZero(%x) return %y }";
    assert_names(run(&limited(data_decides, "tensor_bytes=4KiB"), 1024), "tensor_bytes");
}

#[test]
fn what_a_loop_gathers_counts_for_the_run() {
    let bodies = [
        ("f32[1]{1}", "f32", "%w = Concat(%v, %v, axis=0) return %go, %w", ""),
        (r#"string[]{"a"}"#, "string", "%w = StringConcat(%v, %v) return %go, %w", ""),
        ("f32[100]{1}", "f32", "%w = Neg(%v) return %go, %w, %w", ", %rows"),
        ("f32[100]{1}", "f32", "return %go, %v, %v", ", %rows"),
        ("%none", "sequence<f32>", "%t = Cast(%i, to=1) %w = SequenceInsert(%v, %t) return %go, %w", ""),
    ];
    for (initial, kind, body, rows) in bodies {
        let text = format!(
            "graph(%n: i64[1]) {{ %none = SequenceEmpty()
                %y{rows} = Loop(%n, _, {initial}) body(%i: i64[], %go: bool[], %v: {kind}) {{ {body} }}
                return %y{rows}
            }}"
        );
        let session = limited(&text, "run_bytes=64KiB");
        assert_names(run(&session, i64::MAX), "run_bytes=64KiB");
        run(&session, 5).unwrap();
    }
}

#[test]
fn a_run_pays_for_neither_earlier_runs_nor_what_it_has_freed() {
    let either =
        "graph(%n: i64[1], %m: i64[1]) { %a = ConstantOfShape(%n) %b = ConstantOfShape(%m) return %a, %b }";
    for options in [Options::new(), Options::new().parallel(true).inter_op_threads(2)] {
        let session = Session::new(model(either), &options.limits(limits("run_bytes=64KiB"))).unwrap();
        let run = |n: i64, m: i64| session.run([("n", Tensor::vector([n])), ("m", Tensor::vector([m]))]);
        let _kept = [run(15_000, 1).unwrap(), run(1, 15_000).unwrap()];
        for (n, m) in [(15_000, 1), (1, 15_000), (8000, 8000)] {
            run(n, m).unwrap();
            assert!(session.memory().buffers <= 64 << 10);
        }
        assert_names(run(15_000, 15_000), "run_bytes");
    }
    let churn = "graph(%n: i64[1]) {
        %y = Loop(%n, _, f32[1000]{1}) body(%i: i64[], %go: bool[], %v: f32) { %w = Neg(%v) return %go, %w }
        return %y
    }";
    let options = Options::new().memory_pattern(false).limits(limits("run_bytes=16KiB"));
    run(&Session::new(model(churn), &options).unwrap(), 100).unwrap();
}

#[test]
fn rank_is_limited_when_it_is_inferred_and_when_it_is_computed() {
    let doubling: String = (0..40).map(|k| format!("%v{} = Gather(%v{k}, %v{k}) ", k + 1)).collect();
    assert_names(Graph::parse(&format!("graph(%v0: i64[1, 1]) {{ {doubling} return %v40 }}")), "rank=64");

    let session = limited("graph(%to: i64[r]) { %y = ConstantOfShape(%to) return %y }", "rank=3");
    let run = |rank| session.run([("to", Tensor::vector(vec![1i64; rank]))]);
    assert_names(run(4), "rank=3");
    assert_eq!(run(3).unwrap().tensor("y").unwrap().rank(), 3);
}

#[test]
fn folding_stops_at_its_limit_and_the_result_is_the_same() {
    let fills: String =
        (1..=4).map(|k| format!("%c{k} = ConstantOfShape(i64[1]{{1000}}, value=f32[1]{{{k}}}) ")).collect();
    let text = format!(
        "graph(%x: f32[1]) {{ {fills} %y = Concat(%c1, %x, %c2, %x, %c3, %x, %c4, axis=0) return %y }}"
    );
    let outcomes = ["", "fold_bytes=9000", "fold_bytes=0"].map(|settings| {
        let session = limited(&text, settings);
        let left = session.plan().to_string().lines().filter(|line| line.contains("ConstantOfShape")).count();
        (left, session.run([("x", Tensor::vector([0f32]))]).unwrap().into_values())
    });
    assert_eq!(outcomes.each_ref().map(|(left, _)| *left), [0, 2, 4]);
    assert!(outcomes.iter().all(|(_, values)| *values == outcomes[0].1));

    let doubling: String = (0..40).map(|k| format!("%v{} = Concat(%v{k}, %v{k}, axis=0) ", k + 1)).collect();
    let bomb = format!("graph(%n: i64[1]) {{ %v0 = f32[1]{{1}} {doubling} return %v40 }}");
    assert_names(run(&limited(&bomb, "fold_bytes=64KiB,run_bytes=1MiB,tensor_bytes=1MiB"), 0), "");
}

#[test]
fn loading_takes_the_limits_of_either_options_or_of_the_thread() {
    let nested = "graph(%c: bool[], %n: i64[1]) {
        %y = If(%c) captures(%n) then_branch() { %0 = ConstantOfShape(%n) return %0 } else_branch() { return f32[1]{1} }
        return %y
    }";
    let bytes = model(nested).to_proto(None).unwrap().encode_to_vec();
    type Load<'a> = &'a dyn Fn(Limits) -> Result<Session>;
    let ways: [Load<'_>; 3] = [
        &|limits| ParseOptions::new().limits(limits).load_bytes(bytes.clone(), &Options::new()),
        &|limits| ParseOptions::new().load_bytes(bytes.clone(), &Options::new().limits(limits)),
        &|limits| limits.apply(|| Session::new(Model::from_bytes(bytes.clone())?, &Options::new())),
    ];
    for load in ways {
        assert_names(load(limits("subgraph_depth=0")), "subgraph_depth=0");
        assert_names(load(limits("nodes=1")), "nodes=1");
        let session = load(limits("tensor_bytes=40")).unwrap();
        let inputs = [("c", Tensor::scalar(true)), ("n", Tensor::vector([11i64]))];
        assert_names(
            std::thread::scope(|scope| scope.spawn(|| session.run(inputs)).join()).unwrap(),
            "tensor_bytes=40",
        );
        assert_eq!(Limits::current(), Limits::default());
    }
    assert_names(limits("subgraph_depth=0").apply(|| Graph::parse(nested)), "subgraph_depth=0");
}

#[test]
fn inputs_and_weights_are_not_counted() {
    let text = "graph(%x: f32[n, 1000]) { %y = MatMul(%x, f32[1000, 8]{1}) return %y }";
    let options = Options::new().level(Level::None).limits(limits("run_bytes=4KiB,tensor_bytes=4KiB"));
    let session = Session::new(model(text), &options).unwrap();
    let outputs = session.run([("x", Tensor::zeros(DType::F32, &[10, 1000]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().shape(), [10, 8]);
}

#[test]
fn constants_that_are_given_by_one_element_count_together() {
    let text = "graph() { return f32[1000]{1}, f32[1000]{2} }";
    assert_names(limits("fold_bytes=7999").apply(|| Graph::parse(text)), "fold_bytes");
    assert_eq!(limits("fold_bytes=8000").apply(|| Graph::parse(text)).unwrap().outputs().len(), 2);
}

#[test]
fn folding_leaves_what_is_slow_or_turns_out_large() {
    let slow = "%x = ConstantOfShape(i64[4]{1, 1, 2048, 2048}) %w = ConstantOfShape(i64[4]{1, 1, 1024, 1024})
        %y = Conv(%x, %w)";
    let large = format!("%y = NonZero(u8[{}200000]{{1}})", "1, ".repeat(60));
    for (nodes, left) in [(slow, "Conv"), (&large, "NonZero")] {
        let plan = limited(&format!("graph() {{ {nodes} return %y }}"), "").plan().to_string();
        assert!(plan.contains(left), "{plan}");
    }
}

#[test]
fn heads_too_wide_to_count_are_not_merged() {
    let text = "graph(%x: f32[1, n, 1099511627776, 1099511627776]) {
        %heads = Transpose(%x, perm=[0, 2, 1, 3]) %y = Attention(%heads, %heads, %heads) return %y
    }";
    let plan = limited(text, "").plan().to_string();
    assert!(plan.contains("Transpose") && plan.contains("Attention"), "{plan}");
}
