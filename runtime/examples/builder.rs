//! Builds a program with a branch, prints it and runs it.

use sardonyx::{DType, Module, Operation, Options, Program, Result, Session, Shape, Tensor};

fn main() -> Result<()> {
    let mut program = Program::new();
    let main = program.main_mut();
    let x = main.add_parameter("x", &Shape::new(DType::F32, [2, 3]))?;
    let negates = main.add_parameter("negates", &Shape::scalar(DType::Bool))?;
    let turned = main.add_instruction(Operation::from_json("Transpose", r#"{"perm": [1, 0]}"#)?, [x])?;
    let square = main.add_instruction("MatMul", [x, turned])?;
    let shape = main.shape(square)?;
    let branches = [&unary("Neg", &shape)?, &unary("Sqrt", &shape)?];
    let y = main.add_instruction_with_modules("If", [negates], &branches, &[square])?;
    main.add_return("y", y)?;

    // A shape error comes from the call that causes it, and changes nothing.
    if let Err(error) = main.add_instruction("MatMul", [x, x]) {
        println!("refused: {error}");
    }
    println!("{program}");

    let session = Session::new(program, &Options::new())?;
    let x = Tensor::new(&[2, 3], vec![1f32, 2., 2., 0., 3., 4.])?;
    println!("{:?}", session.run([("x", x), ("negates", Tensor::scalar(true))])?.tensor("y")?);
    Ok(())
}

/// A branch, whose parameter receives what is captured.
fn unary(operator: &str, shape: &Shape) -> Result<Module> {
    let mut module = Module::new();
    let x = module.add_parameter("x", shape)?;
    let y = module.add_instruction(operator, [x])?;
    module.add_return("y", y)?;
    Ok(module)
}
