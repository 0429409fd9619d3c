//! Compiles a model to an `.sdx` file, and starts a session from that.

use sardonyx::{DType, Options, ParseOptions, Program, SaveOptions, Tensor};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let (path, options) = (folder.path().join("digits.sdx"), Options::new());
    let mut program = Program::open(MODEL)?;
    program.set_tag("digits-1");
    program.save(&path, &SaveOptions::new().compiled_for(&options))?;

    let session = ParseOptions::new().tag("digits-1").load(&path, &options)?;
    println!("mapped from the cache: {}", session.is_from_cache());
    println!(
        "{:?}",
        session.run([("image", Tensor::zeros(DType::F32, &[1, 8, 8])?)])?.tensor("probabilities")?
    );
    println!("the portable part is the program: {}", Program::open(&path)? == program);
    Ok(())
}
