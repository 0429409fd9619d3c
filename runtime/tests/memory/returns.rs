//! Memory comes back after a large batch.

use std::sync::Barrier;

use sardonyx::ir::Graph;
use sardonyx::{DType, Dimension, Model, Options, ParseOptions, Program, RunOptions, SaveOptions, Tensor};

use crate::compile;
use crate::heap::Heap;

const MIB: usize = 1 << 20;
/// Two sweeps, which is the most that anything takes.
const MANY_RUNS: usize = 1024;

/// Resizing a line takes scratch memory of its length.
const BRANCHING: &str = r#"graph(%x: f32[1, n], %is_large: bool[]) {
    %y = If(%is_large) captures(%x) then_branch() {
        %a = Neg(%x)  %b = Reshape(%a, i64[3]{2, -1, 64})  %c = Resize(%b, _, f32[3]{2, 2, 1}, mode="linear")
        %d = ReduceMax(%c, keepdims=0)
        return %d
    } else_branch() { %e = ReduceMax(%x, keepdims=0)  return %e }
    return %y
}"#;

fn inputs(length: usize) -> [(&'static str, Tensor); 2] {
    [("x", Tensor::zeros(DType::F32, &[1, length]).unwrap()), ("is_large", Tensor::scalar(length > 1))]
}

#[test]
fn memory_comes_back_on_request_and_by_itself() {
    let heap = Heap::watch();
    let session = compile(BRANCHING, &Options::new().threads(2));
    let small_runs = || (0..MANY_RUNS).for_each(|_| drop(session.run(inputs(1)).unwrap()));
    let gives_back: [&dyn Fn(); 2] = [&|| session.release_buffers(), &small_runs];
    for give_back in gives_back {
        session.release_buffers();
        let (live, resident) = (heap.live(), heap.resident());
        session.run(inputs(MIB)).unwrap();
        let scratch = heap.live() - live - session.memory().buffers;
        assert!(session.memory().buffers >= 20 * MIB && scratch >= 2 * MIB, "{scratch}");
        give_back();
        assert!(heap.live() < live + MIB / 4, "{} from {live}", heap.live());
        if cfg!(all(target_os = "linux", target_env = "gnu")) {
            assert!(
                heap.resident().unwrap() < resident.unwrap() + 4 * MIB,
                "{:?} from {resident:?}",
                heap.resident()
            );
        }
    }
}

#[test]
fn the_workspaces_of_a_burst_of_callers_are_freed() {
    const CALLERS: usize = 4;
    static TOGETHER: Barrier = Barrier::new(CALLERS);
    let _turn = Heap::watch();
    let session = compile("graph(%x: f32[n]) { %y = Neg(%x) return %y }", &Options::new());
    let run = |length, options: &RunOptions| {
        drop(session.run_with([("x", Tensor::zeros(DType::F32, &[length]).unwrap())], options).unwrap());
    };
    let together = RunOptions::new().cancel_when(|| {
        TOGETHER.wait();
        false
    });
    std::thread::scope(|scope| (0..CALLERS).for_each(|_| drop(scope.spawn(|| run(1000, &together)))));
    assert_eq!(session.memory().buffers, CALLERS * 4000);
    (0..MANY_RUNS).for_each(|_| run(1, &RunOptions::new()));
    assert_eq!(session.memory().buffers, 4);
}

#[test]
fn an_entry_point_that_is_not_run_keeps_at_most_what_its_preferred_lengths_need() {
    let _turn = Heap::watch();
    let negate = |name| {
        Model::new(Graph::parse(&format!("graph(%x: f32[{name}]) {{ %y = Neg(%x) return %y }}")).unwrap())
    };
    let mut program = Program::from(negate("n"));
    program.add_entry_point("other", negate("m")).unwrap();
    let preferring = ParseOptions::new().dimension("n", Dimension::any().preferring([100]));
    let session =
        preferring.load_bytes(program.to_bytes(&SaveOptions::new()).unwrap(), &Options::new()).unwrap();
    let other = session.select("other").unwrap();
    let x = |length| [("x", Tensor::zeros(DType::F32, &[length]).unwrap())];
    let buffers_after_others = || {
        (0..MANY_RUNS).for_each(|_| drop(other.run(x(1)).unwrap()));
        session.memory().buffers
    };
    assert_eq!(buffers_after_others(), 400 + 4);
    session.run(x(10_000)).unwrap();
    assert_eq!(buffers_after_others(), 4);
}

#[test]
fn only_a_few_unusual_plans_are_kept() {
    let heap = Heap::watch();
    let inputs: String = (0..6).map(|k| format!("%v{k}: f32[] = f32[]{{1}}, ")).collect();
    let text = format!("graph({inputs}%x: f32[]) {{ %y = Sum(%x, %v0, %v1, %v2, %v3, %v4, %v5) return %y }}");
    let session = compile(&text, &Options::new().threads(1));
    let live_after = |overrides: std::ops::Range<u32>| {
        for set in overrides {
            let names = (0..6).filter(|k| set >> k & 1 == 1).map(|k| format!("v{k}")).chain(["x".to_owned()]);
            let outputs = session.run(names.map(|name| (name, Tensor::scalar(0f32)))).unwrap();
            assert_eq!(outputs.tensor("y").unwrap().to_f64().unwrap(), f64::from(6 - set.count_ones()));
        }
        heap.live()
    };
    let (start, few, all) = (live_after(0..1), live_after(1..5), live_after(5..64));
    assert!(all - start < 3 * (few - start), "{start}, {few}, {all}");
}
