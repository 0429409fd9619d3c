//! Shapes, and building and editing programs.

use sardonyx::{
    DType, Dimension, Instruction, InstructionKind, Module, Operation, Options, Program, Session, Shape,
    Tensor, TensorView,
};

fn floats(lengths: impl IntoIterator<Item = impl Into<Dimension>>) -> Shape {
    Shape::new(DType::F32, lengths)
}

fn run(module: &Module, inputs: &[(&str, Tensor)]) -> Vec<f32> {
    let session = Session::new(module.clone(), &Options::new()).unwrap();
    let outputs = session.run(inputs.iter().map(|(name, tensor)| (name, tensor))).unwrap();
    outputs.tensor("y").unwrap().as_slice().unwrap().to_vec()
}

fn names(module: &Module) -> Vec<String> {
    let name = |instruction| match module.kind(instruction).unwrap() {
        InstructionKind::Parameter(name) => name,
        InstructionKind::Operation(operation) => operation.name().to_owned(),
        _ => "literal".to_owned(),
    };
    module.instructions().into_iter().map(name).collect()
}

/// `y = Relu(x)` for `x` of two elements.
fn rectifier() -> (Module, Instruction, Instruction) {
    let mut module = Module::new();
    let x = module.add_parameter("x", &floats([2])).unwrap();
    let y = module.add_instruction("Relu", [x]).unwrap();
    module.add_return("y", y).unwrap();
    (module, x, y)
}

#[test]
fn shapes_know_their_layout() {
    let standard = floats([2, 3]);
    assert_eq!((standard.strides().unwrap(), standard.byte_count().unwrap()), (vec![3, 1], 24));
    assert_eq!(Shape::strided(DType::F32, &[2, 3], &[3, 1]).unwrap(), standard);

    let gapped = Shape::strided(DType::I16, &[2, 3], &[1, 4]).unwrap();
    assert!(standard.is_standard() && !gapped.is_standard());
    assert_eq!(
        [gapped.element_count(), gapped.offset(&[1, 2]), gapped.byte_count()].map(Result::unwrap),
        [6, 9, 20]
    );
    assert!(gapped.offset(&[2, 0]).unwrap_err().message().contains("outside"));
    assert_eq!([Shape::scalar(DType::F64), floats([4, 0])].map(|shape| shape.byte_count().unwrap()), [8, 0]);
    assert!(floats([usize::MAX, 2]).element_count().unwrap_err().message().contains("overflows"));
    assert!(floats([1..=8]).is_dynamic() && !standard.is_dynamic());
    assert_eq!(
        floats([1..=8]).lengths().unwrap_err().message(),
        "f32[1..=8] is dynamic, so it has no lengths"
    );
}

#[test]
fn tensors_are_borrowed_empty_or_generated() {
    let (gapped, memory): (_, Vec<i16>) =
        (Shape::strided(DType::I16, &[2, 2], &[1, 4]).unwrap(), (0..6).collect());
    assert_eq!(gapped.view(&memory).unwrap(), TensorView::new(&[2, 2], &[0i16, 4, 1, 5]).unwrap());
    assert!(gapped.view(&memory[..5]).unwrap_err().message().contains("too few"));
    let mut zeros = floats([2, 2]).zeros().unwrap();
    zeros.as_array_mut::<f32>().unwrap()[[1, 0]] = 5.0;
    assert_eq!(zeros.as_slice::<f32>().unwrap(), [0.0, 0.0, 5.0, 0.0]);
    assert!(floats([0, 3]).zeros().unwrap().is_empty());
    let [first, again, other] = [1, 1, 2].map(|seed| floats([100]).generate(seed).unwrap());
    assert!(first == again && first != other);
    assert!(first.as_slice::<f32>().unwrap().iter().all(|x| x.abs() <= 1.0));
}

#[test]
fn attributes_are_typed_or_json() {
    let build = |operation: Operation| {
        let mut module = Module::new();
        let x = module.add_parameter("x", &floats([2, 3])).unwrap();
        let y = module.add_instruction(operation, [x])?;
        module.add_return("y", y).map(|()| module)
    };
    let typed = build(Operation::new("Transpose").with("perm", vec![1i64, 0])).unwrap();
    assert_eq!(typed, build(Operation::from_json("Transpose", r#"{"perm": [1, 0]}"#).unwrap()).unwrap());
    assert_ne!(typed, build(Operation::new("Transpose").with("perm", vec![0i64, 1])).unwrap());
    assert_eq!(typed.outputs()[0].shape(), Some(&floats([3, 2])));
    assert!(
        build(Operation::new("Relu").with("alpha", 1f32))
            .unwrap_err()
            .message()
            .contains("no attribute `alpha`")
    );
    assert!(build("leaky_relu".into()).unwrap_err().to_string().contains("did you mean LeakyRelu?"));
    assert!(Operation::from_json("Relu", r#"{"a": {}}"#).unwrap_err().message().contains("attribute `a`"));
}

#[test]
fn an_error_comes_from_the_call_that_causes_it_and_changes_nothing() {
    let (mut module, x, y) = rectifier();
    let three = module.add_literal(Tensor::vector([0f32; 3]));
    let before = module.clone();
    assert_eq!(
        module.add_instruction("Add", [x, three]).unwrap_err().message(),
        "cannot broadcast f32[2] with f32[3]"
    );
    assert!(module.add_parameter("x", &floats([1])).is_err() && module.add_return("y", x).is_err());
    assert!(module.add_instruction("Neg", [rectifier().1]).unwrap_err().message().contains("another module"));
    assert_eq!(module.erase(y).unwrap_err().message(), r#"the instruction is returned as "y""#);
    assert_eq!((&module, names(&module)), (&before, names(&before)));

    let sum = module.add_instruction("Add", [x, y]).unwrap();
    assert!(module.replace(y, three).unwrap_err().message().contains("cannot broadcast"));
    assert_eq!((module.arguments(sum).unwrap(), module.returns()), (vec![Some(x), Some(y)], vec![y]));
}

#[test]
fn instructions_are_replaced_sorted_and_erased() {
    let (mut module, x, relu) = rectifier();
    let negated = module.add_instruction("Neg", [x]).unwrap();
    module.replace(x, negated).unwrap();
    assert_eq!((names(&module).join(" "), module.users(negated).unwrap()), ("x Relu Neg".into(), vec![relu]));
    module.sort();
    assert_eq!(names(&module).join(" "), "x Neg Relu");
    assert_eq!(run(&module, &[("x", Tensor::vector([-1f32, 2.]))]), [1., 0.]);

    module.replace(relu, negated).unwrap();
    module.erase(relu).unwrap();
    assert_eq!(module.shape(relu).unwrap_err().message(), "the instruction has been erased");
    assert!(!module.to_string().contains("Relu"));
    assert_eq!(run(&module, &[("x", Tensor::vector([-1f32, 2.]))]), [1., -2.]);
}

#[test]
fn an_operation_may_have_several_results_and_omitted_arguments() {
    let mut module = Module::new();
    let zeros = module.add_allocation(&floats([4])).unwrap();
    let first = module
        .add_instruction(Operation::new("Split").with("num_outputs", 2i64).results(2), [zeros])
        .unwrap();
    let most = module.add_literal(Tensor::scalar(-1f32));
    let second = module.results(first).unwrap()[1];
    let y = module.add_instruction("Clip", [Some(second), None, Some(most)]).unwrap();
    module.add_return("y", y).unwrap();
    assert_eq!(run(&module, &[]), [-1., -1.]);
}

#[test]
fn modules_are_branches_and_bodies() {
    let mut body = Module::new();
    body.add_parameter("trip", &Shape::scalar(DType::I64)).unwrap();
    let go = body.add_parameter("go", &Shape::scalar(DType::Bool)).unwrap();
    let [sum, x] = ["sum", "x"].map(|name| body.add_parameter(name, &floats([2])).unwrap());
    let step =
        body.add_instruction_with_modules("If", [go], &[&rectifier().0, &rectifier().0], &[x]).unwrap();
    let next = body.add_instruction("Add", [sum, step]).unwrap();
    body.add_return("again", go).and(body.add_return("next", next)).unwrap();

    let mut main = Module::new();
    let x = main.add_parameter("x", &floats([2])).unwrap();
    let trips = main.add_literal(Tensor::scalar(3i64));
    let y = main.add_instruction_with_modules("Loop", [Some(trips), None, Some(x)], &[&body], &[x]).unwrap();
    main.add_return("y", y).unwrap();
    assert_eq!(run(&main, &[("x", Tensor::vector([-1f32, 2.]))]), [-1., 8.]);
    assert_eq!(main.captures(y).unwrap(), [x]);
    assert_eq!(main.modules(y).unwrap()[0].instructions().len(), body.instructions().len());
}

#[test]
fn entry_points_are_listed_selected_and_run() {
    let mut program = Program::from(rectifier().0);
    program.add_module("private", rectifier().0).unwrap();
    let negate = program.add_entry_point("negate", Module::new()).unwrap();
    let x = negate.add_parameter("in \"x\"", &floats([Dimension::from("n"), 1.into()])).unwrap();
    let y = negate.add_instruction("Neg", [x]).unwrap();
    negate.add_return("y", y).unwrap();
    assert!(program.add_module("negate", Module::new()).is_err());

    let session = Session::new(program, &Options::new()).unwrap();
    assert_eq!(
        (session.entry_points(), session.entry_point()),
        (vec![Program::MAIN, "negate"], Program::MAIN)
    );
    assert!(session.select("private").unwrap_err().message().contains(r#"["run_main_graph", "negate"]"#));
    let negate = session.select("negate").unwrap();
    assert_eq!(negate.input_signature(), r#"[{"name":"in \"x\"","type":"f32","dims":[-1,1]}]"#);
    let outputs = negate.run([("in \"x\"", Tensor::new(&[1, 1], vec![2f32]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().to_f64().unwrap(), -2.);
}

#[test]
fn a_clone_takes_only_the_handles_that_were_made_before_it() {
    let (mut module, x, relu) = rectifier();
    let mut clone = module.clone();
    let (ours, theirs) =
        (module.add_instruction("Neg", [x]).unwrap(), clone.add_instruction("Abs", [x]).unwrap());
    assert_eq!([x, ours, theirs].map(|handle| module.contains(handle)), [true, true, false]);
    assert_eq!([x, ours, theirs].map(|handle| clone.clone().clone().contains(handle)), [true, false, true]);
    assert_eq!(clone.users(x).unwrap(), [relu, theirs]);
}
