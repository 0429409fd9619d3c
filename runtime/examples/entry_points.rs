//! An encoder and a decoder in one program. Either could come from a file, by `Program::open(path)?.into_main()`.

use sardonyx::{DType, Module, Options, Program, Result, Session, Shape, Tensor};

fn main() -> Result<()> {
    let weights = Tensor::generate(DType::F32, &[64, 64], 1)?;
    let mut program = Program::from(layer(&weights, "Tanh")?);
    program.rename(Program::MAIN, "encode")?;
    program.add_entry_point("decode", layer(&weights, "Softmax")?)?;

    let encoder = Session::new(program, &Options::new())?;
    let decoder = encoder.select("decode")?;
    println!("{:?} hold {} bytes of weights", encoder.entry_points(), encoder.memory().packed_weights);
    println!("decode: {} -> {}", decoder.input_signature(), decoder.output_signature());

    let code = encoder.run([("x", Tensor::generate(DType::F32, &[1, 64], 2)?)])?;
    println!("{:?}", decoder.run([("x", code.tensor("y")?)])?.tensor("y")?);
    Ok(())
}

fn layer(weights: &Tensor, activation: &str) -> Result<Module> {
    let mut module = Module::new();
    let x = module.add_parameter("x", &Shape::new(DType::F32, [1, 64]))?;
    let weights = module.add_literal(weights.clone());
    let product = module.add_instruction("MatMul", [x, weights])?;
    let y = module.add_instruction(activation, [product])?;
    module.add_return("y", y)?;
    Ok(module)
}
