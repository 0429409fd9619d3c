//! Gives a model's open dimension a range, and runs one session at several lengths.

use sardonyx::{DType, Dimension, Options, ParseOptions, Result, Tensor};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");

fn main() -> Result<()> {
    let batch = Dimension::from(1..=16).preferring([8]);
    let session = ParseOptions::new().default_dimension(batch).load(MODEL, &Options::new())?;
    for length in [1, 8, 17] {
        match session.run([("image", Tensor::generate(DType::F32, &[length, 8, 8], 0)?)]) {
            Ok(outputs) => println!("{length} images give {}", outputs.tensor("probabilities")?),
            Err(error) => println!("{length} images are refused: {error}"),
        }
    }
    Ok(())
}
