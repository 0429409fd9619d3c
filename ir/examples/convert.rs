//! Writes a model at another opset, with its functions inlined: `convert IN.onnx OUT.onnx [OPSET]`.

use sardonyx_ir::{Model, SaveOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, target, rest @ ..] = &arguments[..] else {
        return Err("usage: convert IN OUT [OPSET]".into());
    };
    let mut options = SaveOptions::default();
    options.opset = rest.first().map(|opset| opset.parse()).transpose()?;

    let model = Model::open(source)?;
    println!("{:#.4}", model.graph);
    Ok(model.save(target, options)?)
}
