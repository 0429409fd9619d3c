//! Checking that two graphs compute the same.

use sardonyx::{Level, Model, Options, Session};
use sardonyx_ir::{DType, Dim, Fact, Graph, Result, Symbol, Tensor, ensure};

/// Runs both graphs unoptimized, on inputs whose symbols have several lengths.
pub(crate) fn check_equivalent(source: &Graph, result: &Graph) -> Result<()> {
    let options = Options::new().level(Level::None).threads(1);
    let [ours, theirs] = [result, source].map(|graph| Session::new(Model::new(graph.clone()), &options));
    let (ours, theirs) = (ours?, theirs?);
    for round in 0..3 {
        let inputs = source.inputs().iter().enumerate();
        let inputs: Vec<_> =
            inputs.map(|(k, input)| (&input.name, sample(source.fact(input.value), round, k))).collect();
        let (actual, expected) = (ours.run(inputs.clone())?, theirs.run(inputs)?);
        for (name, _) in expected.iter() {
            let (actual, expected) = (actual.tensor(name)?, expected.tensor(name)?);
            let is_close = |(a, b): (f64, f64)| {
                a == b || (a - b).abs() <= 2e-5 * (1.0 + b.abs()) || (a.is_nan() && b.is_nan())
            };
            let agree = (actual.dtype(), actual.shape()) == (expected.dtype(), expected.shape())
                && actual.to_f64s()?.into_iter().zip(expected.to_f64s()?).all(is_close);
            ensure!(agree, "{name} is {actual:?} instead of {expected:?}");
        }
    }
    Ok(())
}

fn sample(fact: &Fact, round: usize, position: usize) -> Tensor {
    let length = |symbol: &Symbol| {
        Some(Dim::from(1 + round * (1 + usize::from(symbol.to_string().as_bytes()[0]) % 3)))
    };
    let shape: Vec<_> =
        fact.dims().unwrap().iter().map(|dim| dim.substitute(&length).as_usize().unwrap()).collect();
    let dtype = fact.dtype().unwrap();
    let element = |k: usize| match dtype {
        DType::Bool => ((k + round) % 2) as f64,
        _ if dtype.is_integer() => ((k + round + position) % 3) as f64,
        _ => 4.0 * ((k + 1) as f64 * 1.7 + (round + 3 * position) as f64).sin(),
    };
    Tensor::from_f64s(dtype, &shape, &(0..shape.iter().product()).map(element).collect::<Vec<_>>()).unwrap()
}
