//! Loads a model, folds its constants and saves it: `cargo run --example fold -- in.onnx out.onnx`.

use sardonyx_ir::{Model, SaveOptions};
use sardonyx_optimizer::{Level, Options, cpu_evaluator, optimize};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [source, destination] = &arguments[..] else { return Err("usage: fold IN.onnx OUT.onnx".into()) };

    let mut model = Model::open(source)?;
    let mut options = Options::from(Level::Extended);
    options.opset = Some(model.opset());
    let report = optimize(&mut model.graph, &options, Some(&cpu_evaluator()?))?;
    model.save(destination, SaveOptions::default())?;
    print!("{report}");
    Ok(())
}
