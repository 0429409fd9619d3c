//! The session's own behaviour: inputs, errors, memory, threads and interruption.

use std::time::Duration;

use sardonyx::ndarray::{Array1, Array2, array};
use sardonyx::{CancelToken, ErrorKind, Feed, Level, RunOptions, Session, Tensor};

use crate::compile;

const SUM: &str = r#"graph(%x: f32[n, 2], %y: f32[m, 2]) { %z = Add "sum"(%x, %y) return %z }"#;
const ENDLESS: &str = "graph(%x: f32[], %n: i64[]) {
    %y = Loop(%n, _, %x) body(%i: i64[], %go: bool[], %v: f32[]) { %w = Neg(%v) return %go, %w }
    return %y
}";

fn session(text: &str) -> Session {
    compile(text, Level::All).unwrap()
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::new(shape, vec![1f32; shape.iter().product()]).unwrap()
}

#[test]
fn arrays_of_any_layout_go_in_and_views_come_out() {
    let x = array![[1f32, 2.], [3., 4.]];
    let outputs = session(SUM).run([("y", x.t()), ("x", x.view())]).unwrap();
    assert_eq!(outputs.array::<f32>("z").unwrap(), array![[2f32, 5.], [5., 8.]].into_dyn());
    assert!(outputs.array::<i64>("z").unwrap_err().to_string().contains("f32[2, 2]"));
    assert!(outputs.value("w").unwrap_err().to_string().contains(r#"its outputs are ["z"]"#));
}

#[test]
fn an_output_that_is_a_borrowed_input_outlives_it() {
    let session = session("graph(%x: f32[2]) { %y = Reshape(%x, i64[2]{1, 2}) return %y, %x }");
    let outputs = session.run([("x", &array![1f32, 2.])]).unwrap();
    assert!(
        outputs.iter().all(|(_, value)| value.as_tensor().unwrap().as_slice::<f32>().unwrap() == [1., 2.])
    );
}

#[test]
fn bad_inputs_are_named() {
    let session = session(SUM);
    let message = |inputs: &[(&str, Tensor)]| {
        let error = session.run(inputs.iter().map(|(name, tensor)| (name, tensor))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        error.to_string()
    };
    let (x, y) = (("x", ones(&[1, 2])), ("y", ones(&[1, 2])));
    assert_eq!(message(std::slice::from_ref(&x)), r#"input "y" (f32[m, 2]) is missing"#);
    assert_eq!(message(&[x.clone(), x.clone()]), r#"input "x" is given twice"#);
    assert!(message(&[x, ("why", ones(&[]))]).starts_with(r#"the model has no input "why""#));
    assert!(message(&[("x", ones(&[2])), y.clone()]).ends_with("it has 1 axes instead of 2"));
    assert!(message(&[("x", ones(&[2, 3])), y.clone()]).ends_with("axis 1 has length 3 instead of 2"));
    assert!(message(&[("x", Tensor::scalar(1i64)), y]).contains("is i64[], but the model takes f32[n, 2]"));
}

#[test]
fn an_error_names_the_node_the_shapes_and_their_source() {
    let (session, x, y) = (session(SUM), rows_of_ones(3), rows_of_ones(4));
    let error = session.run([("x", &x), ("y", &y)]).unwrap_err();
    let lines = [
        "cannot broadcast f32[3, 2] with f32[4, 2]",
        r#"  in Add "sum""#,
        r#"  3 is `n` of input "x""#,
        r#"  4 is `m` of input "y""#,
    ];
    assert_eq!((error.node(), error.to_string()), (Some("sum"), lines.join("\n")));
    assert_eq!(session.run([("x", &x), ("y", &x)]).unwrap().tensor("z").unwrap().shape(), [3, 2]);
}

fn rows_of_ones(rows: usize) -> Array2<f32> {
    Array2::ones((rows, 2))
}

#[test]
fn dimensions_of_one_name_may_differ() {
    let session =
        session("graph(%x: f32[n], %y: f32[n]) { %a = Shape(%x) %b = Shape(%y) %d = Sub(%a, %b) return %d }");
    for (x, y) in [(3, 3), (5, 2), (4, 4), (1, 6)] {
        let outputs = session.run([("x", ones(&[x])), ("y", ones(&[y]))]).unwrap();
        assert_eq!(outputs.tensor("d").unwrap().to_i64().unwrap(), x as i64 - y as i64);
    }
}

#[test]
fn a_default_can_be_overridden() {
    let session =
        session("graph(%w: f32[] = f32[]{3}, %x: f32[]) { %v = Neg(%w) %y = Mul(%x, %v) return %y }");
    let y = |inputs: &[(&str, f32)]| {
        let outputs = session.run(inputs.iter().map(|&(name, value)| (name, Tensor::scalar(value))));
        outputs.unwrap().tensor("y").unwrap().to_f64().unwrap()
    };
    assert_eq!([y(&[("x", 2.)]), y(&[("x", 2.), ("w", 5.)]), y(&[("x", 1.)])], [-6., -10., -3.]);
}

#[test]
fn alike_steps_share_a_shape_only_if_it_is_the_same() {
    let text = "graph(%x: f32[n, 6], %to: i64[2], %other: i64[2]) {
        %a = Reshape(%x, i64[2]{-1, 2}) %b = Reshape(%x, i64[2]{-1, 3})
        %c = Reshape(%x, %to) %d = Reshape(%x, %other)
        %e = Flatten(%x, axis=0) %f = Flatten(%x, axis=2) %g = Flatten(%x, axis=2)
        return %a, %b, %c, %d, %e, %f, %g
    }";
    let session = crate::compile(text, sardonyx::Level::None).unwrap();
    for n in [1, 2, 1] {
        let inputs =
            [("x", ones(&[n, 6])), ("to", Tensor::vector([2i64, -1])), ("other", Tensor::vector([3i64, -1]))];
        let outputs = session.run(inputs).unwrap();
        let shapes = ["a", "b", "c", "d", "e", "f", "g"].map(|name| outputs.tensor(name).unwrap().shape());
        assert_eq!(
            shapes,
            [[3 * n, 2], [2 * n, 3], [2, 3 * n], [3, 2 * n], [1, 6 * n], [6 * n, 1], [6 * n, 1]]
        );
    }
}

#[test]
fn a_shape_follows_the_contents_that_it_depends_on() {
    let session = session("graph(%x: f32[6], %to: i64[2]) { %y = Reshape(%x, %to) %z = Neg(%y) return %z }");
    for to in [[2, 3], [2, 3], [3, 2], [6, 1]] {
        let outputs =
            session.run([("x", Feed::from(ones(&[6]))), ("to", Array1::from_vec(to.to_vec()).into())]);
        assert_eq!(outputs.unwrap().tensor("z").unwrap().shape(), to.map(|length: i64| length as usize));
    }
}

#[test]
fn results_share_buffers_and_outputs_keep_their_values() {
    let chain: String = (0..20).map(|k| format!("%v{} = Neg(%v{k}) ", k + 1)).collect();
    let session = compile(&format!("graph(%v0: f32[n]) {{ {chain} return %v20 }}"), Level::None).unwrap();
    let run = |value: f32| session.run([("v0", Tensor::vector(vec![value; 1000]))]).unwrap();
    run(0.);
    assert_eq!(session.memory().buffers, 3 * 4000);

    let kept = [run(1.), run(2.), run(3.), run(4.)];
    for (outputs, value) in kept.iter().zip([1f32, 2., 3., 4.]) {
        assert_eq!(outputs.tensor("v20").unwrap().as_slice::<f32>().unwrap(), [value; 1000]);
    }
    session.release_buffers();
    assert_eq!(session.memory().buffers, 0);
}

#[test]
fn threads_share_a_session() {
    let session = session(SUM);
    let work = |thread: usize| {
        for rows in 1..50 {
            let x = rows_of_ones(rows * 100) * thread as f32;
            let outputs = session.run([("x", &x), ("y", &x)]).unwrap();
            assert_eq!(outputs.array::<f32>("z").unwrap(), (x * 2.).into_dyn());
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

#[test]
fn a_run_can_be_stopped_and_the_session_goes_on() {
    let (session, token) = (session(ENDLESS), CancelToken::new());
    let run = |trips: i64, options| {
        session.run_with([("x", Tensor::scalar(1f32)), ("n", Tensor::scalar(trips))], &options)
    };
    let timed = run(i64::MAX, RunOptions::new().timeout(Duration::from_millis(10)));
    assert_eq!(timed.unwrap_err().kind(), ErrorKind::TimedOut);
    let cancelled = std::thread::scope(|scope| {
        scope.spawn(|| token.cancel());
        run(i64::MAX, RunOptions::new().cancel_token(&token))
    });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);

    let outputs = run(3, RunOptions::new().profile(true)).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().to_f64().unwrap(), -1.);
    let events = outputs.profile().unwrap().events();
    assert_eq!(
        events.iter().map(|event| (event.operator, &*event.shapes)).collect::<Vec<_>>(),
        [("Neg", "f32[] -> f32[]"); 3]
    );
}

#[test]
fn halves_are_rounded_once_between_inputs_and_outputs() {
    // In `f16`, 2048 + 1 is 2048.
    let text = "graph(%x: f32[2]) {
        %h = Cast(%x, to=10)  %a = Add(%h, f16[]{2048})  %t = Reshape(%a, i64[2]{2, 1})  %b = Sub(%t, f16[]{2000})
        %y = Cast(%b, to=1)  %e = Equal(%a, f16[]{2048})
        return %y, %e
    }";
    for (level, expected) in [(Level::All, 49.0), (Level::Extended, 48.0)] {
        let outputs = compile(text, level).unwrap().run([("x", ones(&[2]))]).unwrap();
        assert_eq!(outputs.tensor("y").unwrap().as_slice::<f32>().unwrap(), [expected; 2]);
        assert_eq!(outputs.tensor("e").unwrap().as_slice::<bool>().unwrap(), [true; 2]);
    }
}
