//! A user's operators on a GPU.
#![allow(unsafe_code)]

use std::sync::Arc;

use sardonyx::{
    Attributes, CustomOperator, DType, Fact, Operation, Program, Result, RunOptions, Session, Shape, Tensor,
    Vendor,
};

use crate::{compile, floats, on_device};

/// Doubles on the host. On a GPU it triples, through another session on the stream that it is given.
struct Scale(Option<Session>);

impl CustomOperator for Scale {
    fn name(&self) -> &str {
        "test.Scale"
    }

    fn infer(&self, inputs: &[Fact], _: &Attributes) -> Result<Vec<Fact>> {
        Ok(inputs.to_vec())
    }

    fn compute(&self, inputs: &[&Tensor], _: &Attributes, outputs: &mut [Tensor]) -> Result<()> {
        outputs[0] = Tensor::vector(Vec::from_iter(floats(inputs[0]).iter().map(|x| 2.0 * x)));
        Ok(())
    }

    fn runs_on(&self, _: Vendor) -> bool {
        self.0.is_some()
    }

    fn enqueue(&self, stream: usize, inputs: &[Tensor], _: &Attributes, outputs: &[Tensor]) -> Result<()> {
        // SAFETY: the stream is that of the run which calls us.
        let options = unsafe { RunOptions::new().stream(stream) }.output_buffer("y", outputs[0].clone());
        self.0.as_ref().unwrap().run_with([("x", &inputs[0])], &options).map(drop)
    }
}

#[test]
fn an_operator_runs_where_it_says() {
    let triple = compile("graph(%x: f32[n]) { %y = Mul(%x, f32[]{3})  return %y }", &on_device()).unwrap();
    for (operator, factor, cpu_nodes) in [(Scale(None), 2.0, 1), (Scale(Some(triple)), 3.0, 0)] {
        let mut program = Program::new();
        let main = program.main_mut();
        let mut value = main.add_parameter("x", &Shape::new(DType::F32, ["n"])).unwrap();
        for operation in [Operation::new("Neg"), Operation::custom(Arc::new(operator)), Operation::new("Abs")]
        {
            value = main.add_instruction(operation, [value]).unwrap();
        }
        main.add_return("y", value).unwrap();
        let session = Session::new(program, &on_device().strict(false)).unwrap();
        assert_eq!(session.cpu_nodes().len(), cpu_nodes);
        for x in [1.0f32, 2.0, 3.0] {
            assert_eq!(
                floats(session.run([("x", Tensor::vector([x]))]).unwrap().tensor("y").unwrap()),
                [factor * x]
            );
        }
    }
}
