//! Operators that a user defines.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use sardonyx::ir::Graph;
use sardonyx::ir::onnx::proto::Message;
use sardonyx::{
    Attribute, Attributes, CustomOperator, DType, Dim, Fact, InstructionKind, Model, Operation, Options,
    ParseOptions, Program, Result, SaveOptions, Session, Shape, Tensor,
};

/// Adds the attribute `axis` and the number of its earlier calls.
#[derive(Default)]
struct Count {
    calls: AtomicI64,
    is_pure: bool,
}

impl CustomOperator for Count {
    fn name(&self) -> &str {
        "test.Count"
    }

    fn infer(&self, inputs: &[Fact], _: &Attributes) -> Result<Vec<Fact>> {
        Ok(inputs.to_vec())
    }

    fn compute(&self, _: &[&Tensor], attributes: &Attributes, outputs: &mut [Tensor]) -> Result<()> {
        let base = if let Some(&Attribute::Int(base)) = attributes.get("axis") { base } else { 0 };
        let term = base + self.calls.fetch_add(1, Ordering::Relaxed);
        outputs[0].as_mut_slice::<i64>()?.iter_mut().for_each(|y| *y += term);
        Ok(())
    }

    fn alias(&self) -> Option<usize> {
        Some(0)
    }

    fn is_pure(&self) -> bool {
        self.is_pure
    }
}

/// Keeps the positive elements, having inferred this shape for them.
struct Positive(Vec<Dim>);

impl CustomOperator for Positive {
    fn name(&self) -> &str {
        "test.Positive"
    }

    fn infer(&self, _: &[Fact], _: &Attributes) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::I64, &self.0)])
    }

    fn compute(&self, inputs: &[&Tensor], _: &Attributes, outputs: &mut [Tensor]) -> Result<()> {
        outputs[0] =
            Tensor::vector(Vec::from_iter(inputs[0].as_slice::<i64>()?.iter().copied().filter(|&x| x > 0)));
        Ok(())
    }
}

/// Applies each operator to a parameter, or else to the literal `[10]`.
fn program(operators: &[Arc<dyn CustomOperator>], has_parameter: bool) -> Program {
    let mut program = Program::new();
    let main = program.main_mut();
    let x = match has_parameter {
        true => main.add_parameter("x", &Shape::new(DType::I64, ["n"])).unwrap(),
        false => main.add_literal(Tensor::vector([10i64])),
    };
    for (index, operator) in operators.iter().enumerate() {
        let operation = Operation::custom(operator.clone()).with("axis", 100i64);
        let y = main.add_instruction(operation.clone(), [x]).unwrap();
        assert_eq!(main.kind(y).unwrap(), InstructionKind::Operation(operation.results(1)));
        main.add_return(&format!("y{index}"), y).unwrap();
    }
    program
}

fn run(session: &Session, x: Option<&[i64]>) -> Result<Vec<i64>> {
    let outputs = session.run(x.map(|x| ("x", Tensor::vector(x))))?;
    Ok(outputs.iter().flat_map(|(_, value)| value.as_tensor().unwrap().to_i64s().unwrap()).collect())
}

#[test]
fn only_a_pure_operator_is_folded_or_merged_and_an_alias_spares_its_input() {
    let session = |is_pure| {
        let count: Arc<dyn CustomOperator> = Arc::new(Count { is_pure, ..Count::default() });
        Session::new(program(&[count.clone(), count], false), &Options::new()).unwrap()
    };
    let (impure, pure) = (session(false), session(true));
    assert_eq!([run(&impure, None).unwrap(), run(&impure, None).unwrap()], [[110, 111], [112, 113]]);
    assert!(impure.plan().to_string().contains("by test.Count"));
    assert_eq!(run(&pure, None).unwrap(), run(&pure, None).unwrap());
}

#[test]
fn an_output_may_depend_on_the_data_but_not_contradict_its_shape() {
    let session = |dims| Session::new(program(&[Arc::new(Positive(dims))], true), &Options::new()).unwrap();
    let open = session(vec![Dim::UNKNOWN]);
    assert_eq!(run(&open, Some(&[1, -2, 3])).unwrap(), [1, 3]);
    assert_eq!(run(&open, Some(&[1, -2, -3])).unwrap(), [1]);
    let error = run(&session(vec![2.into()]), Some(&[1])).unwrap_err().to_string();
    assert!(
        error.contains("is i64[1], but was inferred as i64[2]") && error.contains("test.Positive"),
        "{error}"
    );
    let error = run(&session(vec![Dim::UNKNOWN, 1.into()]), Some(&[1])).unwrap_err();
    assert!(error.message().starts_with("output 0 is i64[1], but was inferred as i64["), "{error}");
}

#[test]
fn files_use_registered_operators() {
    let graph = Graph::parse("graph(%x: i64[n]) { %y = Concat(%x, axis=-1) return %y }").unwrap();
    let mut proto = Model::new(graph).to_proto(None).unwrap();
    let node = &mut proto.graph.as_mut().unwrap().node[0];
    (node.domain, node.op_type) = ("test".into(), "Count".into());
    let options = SaveOptions::new().compiled_for(&Options::new());
    let saved = program(&[Arc::new(Count::default())], true).to_bytes(&options).unwrap();
    for (bytes, expected) in [(proto.encode_to_vec(), 4), (saved, 105)] {
        let error = ParseOptions::new().load_bytes(bytes.clone(), &Options::new()).unwrap_err();
        assert!(error.message().contains("test.Count"), "{error}");
        let session =
            ParseOptions::new().operator(Arc::new(Count::default())).load_bytes(bytes, &Options::new());
        assert_eq!(run(&session.unwrap(), Some(&[5])).unwrap(), [expected]);
    }
    let namesakes = program(&[Arc::new(Count::default()), Arc::new(Count::default())], true);
    assert!(namesakes.to_bytes(&options).unwrap_err().message().contains("two custom operators"));
}
