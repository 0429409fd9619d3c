//! Defines an operator, builds a program with it, and loads that program again.

use std::sync::Arc;

use sardonyx::{
    Attribute, Attributes, CustomOperator, DType, Error, ErrorKind, Fact, Operation, Options, ParseOptions,
    Program, Result, SaveOptions, Shape, Tensor,
};

/// Rounds to a multiple of the attribute `step`.
struct Snap;

fn step(attributes: &Attributes) -> Result<f32> {
    match attributes.get("step") {
        Some(&Attribute::Float(step)) if step > 0.0 => Ok(step),
        other => Err(Error::new(ErrorKind::Model, format!("`step` is {other:?}, not a positive float"))),
    }
}

impl CustomOperator for Snap {
    fn name(&self) -> &str {
        "com.example.Snap"
    }

    fn infer(&self, inputs: &[Fact], attributes: &Attributes) -> Result<Vec<Fact>> {
        step(attributes)?;
        match inputs {
            [x] if x.dtype() == Some(DType::F32) => Ok(vec![x.clone()]),
            _ => Err(Error::new(ErrorKind::Operands, "Snap takes one tensor of f32")),
        }
    }

    fn compute(&self, inputs: &[&Tensor], attributes: &Attributes, outputs: &mut [Tensor]) -> Result<()> {
        let step = step(attributes)?;
        for (y, x) in outputs[0].as_mut_slice::<f32>()?.iter_mut().zip(inputs[0].as_slice::<f32>()?) {
            *y = (x / step).round() * step;
        }
        Ok(())
    }

    fn is_pure(&self) -> bool {
        true
    }
}

fn main() -> Result<()> {
    let snap = Arc::new(Snap);
    let mut program = Program::new();
    let main = program.main_mut();
    let x = main.add_parameter("x", &Shape::new(DType::F32, ["n"]))?;
    let y = main.add_instruction(Operation::custom(snap.clone()).with("step", 0.5f32), [x])?;
    main.add_return("y", y)?;

    // A file holds the operator's name. An ONNX file with a node `Snap` of the domain `com.example` is read likewise.
    let bytes = program.to_bytes(&SaveOptions::new())?;
    let session = ParseOptions::new().operator(snap).load_bytes(bytes, &Options::new())?;
    println!("{:?}", session.run([("x", Tensor::vector([0.2f32, 0.7, 1.9]))])?.tensor("y")?);
    Ok(())
}
