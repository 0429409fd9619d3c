//! The random operators' distributions and seeds.

use sardonyx::{Level, Session, Tensor};

use crate::compile;

fn session(node: &str) -> Session {
    compile(&format!("graph() {{ %y = {node} return %y }}"), Level::All).unwrap()
}

fn draw(session: &Session) -> Vec<f64> {
    let outputs = session.run(std::iter::empty::<(&str, &Tensor)>()).unwrap();
    outputs.value("y").unwrap().as_tensor().unwrap().to_f64s().unwrap()
}

/// Checks a node's distribution function at some points, to within five standard errors.
fn assert_distribution(node: &str, points: &[(f64, f64)]) {
    let samples = draw(&session(node));
    let count = samples.len() as f64;
    for &(bound, expected) in points {
        let share = samples.iter().filter(|&&sample| sample < bound).count() as f64 / count;
        let error = (expected * (1.0 - expected) / count).sqrt();
        assert!((share - expected).abs() <= 5.0 * error, "{node}: {share} are below {bound}, not {expected}");
    }
}

#[test]
fn samples_follow_their_distributions() {
    let normal = [(-3.0, 0.02275), (-1.0, 0.15866), (1.0, 0.5), (3.0, 0.84134), (5.0, 0.97725)];
    assert_distribution("RandomNormal(shape=[20001], mean=1.0, scale=2.0, seed=1.0)", &normal);
    assert_distribution("RandomNormalLike(f16[20000]{0}, mean=1.0, scale=2.0, seed=2.0)", &normal);
    let uniform = [(-2.0, 0.0), (-1.0, 0.25), (1.0, 0.75), (2.0, 1.0)];
    assert_distribution("RandomUniform(shape=[20000], low=-2.0, high=2.0, seed=3.0)", &uniform);
    assert_distribution("RandomUniformLike(bf16[20000]{0}, low=-2.0, high=2.0, seed=4.0)", &uniform);
    assert_distribution("Bernoulli(f32[20000]{0.2}, dtype=9, seed=5.0)", &[(1.0, 0.8)]);
    let classes = [(1.0, 0.26894), (2.0, 0.26894), (3.0, 1.0)];
    assert_distribution("Multinomial(f32[1, 3]{1000, -inf, 1001}, sample_size=20000, seed=6.0)", &classes);
    let dropped = [(0.5, 0.75), (4.0, 0.75), (4.5, 1.0)];
    assert_distribution("Dropout(f32[20000]{1}, f32[]{0.75}, bool[]{true}, seed=7)", &dropped);
}

#[test]
fn runs_differ_and_a_seed_makes_sessions_repeat() {
    let two_runs = |seed: &str| {
        let session = session(&format!("RandomNormal(shape=[8]{seed})"));
        [draw(&session), draw(&session)]
    };
    let runs = two_runs(", seed=0.25");
    assert_ne!(runs[0], runs[1]);
    assert_eq!(runs, two_runs(", seed=0.25"));
    assert_ne!(runs, two_runs(", seed=0.5"));
    assert_ne!(two_runs(""), two_runs(""));
}

#[test]
fn a_seed_gives_numpys_uniform_numbers() {
    let samples = draw(&session("RandomUniform(shape=[2], dtype=11, seed=0.0)"));
    assert_eq!(samples, [0.5488135039273248, 0.7151893663724195]);
}
