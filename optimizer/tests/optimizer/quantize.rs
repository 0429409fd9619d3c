//! Every mode and option of the quantizer, on small graphs.

use sardonyx::{Level, Session};
use sardonyx_ir::{DType, Graph, Model, OpKind, Result, Tensor};
use sardonyx_optimizer::cpu_evaluator;
use sardonyx_optimizer::quantize::{Executable, Method, Mode, Options, Quantizer, Report, Sample};

const NETWORK: &str = "graph(%x: f32[2, 4, 6, 6], %w1: f32[8, 2, 3, 3], %w1b: f32[8], %w2: f32[8, 8, 1, 1], %w3: f32[6, 72], %w3b: f32[6]) {
  %first = Conv(%x, %w1, %w1b, group=2, pads=[1, 1, 1, 1])  %scaled = Mul(%first, f32[]{0.5})  %r = Relu(%scaled)
  %second = Conv(%r, %w2)  %sum = Add(%second, %r)  %p = MaxPool(%sum, kernel_shape=[2, 2], strides=[2, 2])
  %f = Flatten(%p)  %last = Gemm(%f, %w3, %w3b, transB=1, beta=2.0)  return %last
}";
const PRODUCT: &str = "graph(%x: f32[64, 40], %w: f32[40, 8], %wb: f32[8]) {
  %p = MatMul(%x, %w)  %y = Add(%p, %wb)  return %y
}";

struct Case {
    model: Model,
    samples: Vec<Sample>,
}

impl Case {
    /// Inputs whose names start with `w` become weights. `shape` makes each element of a sample from its position.
    fn shaped(text: &str, shape: impl Fn(usize, f64) -> f64) -> Self {
        let mut graph = Graph::parse(text).unwrap();
        let source = graph.clone();
        let generate = |value, seed: usize| {
            let fact = source.fact(value);
            Tensor::generate(fact.dtype().unwrap(), &fact.fixed_shape().unwrap(), seed as u64).unwrap()
        };
        graph.freeze_inputs(|input| {
            input.name.starts_with('w').then(|| generate(input.value, input.value.index()))
        });
        graph.infer_all().unwrap();
        let input = |input: &sardonyx_ir::Input, seed| {
            let plain = generate(input.value, seed);
            let values: Vec<_> =
                plain.to_f64s().unwrap().into_iter().enumerate().map(|(k, x)| shape(k, x)).collect();
            (input.name.clone(), Tensor::from_f64s(plain.dtype(), plain.shape(), &values).unwrap().into())
        };
        let samples =
            (100..104).map(|seed| graph.inputs().iter().map(|port| input(port, seed)).collect()).collect();
        Self { model: Model::new(graph), samples }
    }

    fn new(text: &str) -> Self {
        Self::shaped(text, |_, x| x)
    }

    /// The result as a file holds it.
    fn quantize(&self, mode: Mode, choose: impl FnOnce(&mut Options)) -> Result<(Model, Report)> {
        let (mut model, mut options, evaluator) = (self.model.clone(), Options::from(mode), cpu_evaluator()?);
        choose(&mut options);
        let report = Quantizer::new(&evaluator).samples(&self.samples).quantize(&mut model, &options)?;
        Ok((Model::from_proto(&model.to_proto(None)?)?, report))
    }

    fn error(&self, mode: Mode, choose: impl FnOnce(&mut Options)) -> f64 {
        self.quantize(mode, choose).unwrap().1.error.unwrap().mean
    }

    /// The first output of a model on the first sample.
    fn run(&self, model: &Model) -> Vec<f64> {
        let session = Session::new(model.clone(), &sardonyx::Options::new().level(Level::All)).unwrap();
        session.execute(&self.samples[0]).unwrap()[0].as_tensor().unwrap().to_f64s().unwrap()
    }

    fn distance(&self, model: &Model) -> f64 {
        let (actual, expected) = (self.run(model), self.run(&self.model));
        let difference: f64 = actual.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
        (difference / expected.iter().map(|x| x * x).sum::<f64>()).sqrt()
    }
}

/// The type of the first operand of each node of a kind.
fn operands(model: &Model, kind: OpKind) -> Vec<DType> {
    model.graph.nodes().filter(|node| node.op.kind() == kind).filter_map(|node| node.dtype(0)).collect()
}

fn in_float(report: &Report) -> Vec<&str> {
    report.layers.iter().filter(|layer| layer.mode.is_none()).map(|layer| &*layer.name).collect()
}

#[test]
fn every_mode_is_smaller_and_close() {
    let case = Case::new(NETWORK);
    for (mode, stored, opset, limit) in [
        (Mode::Weights, DType::I8, 13, 0.01),
        (Mode::Dynamic, DType::I8, 13, 0.02),
        (Mode::Static, DType::I8, 13, 0.03),
        (Mode::Int4, DType::I4, 21, 0.1),
        (Mode::Fp16, DType::F16, 13, 0.002),
        (Mode::Bf16, DType::BF16, 13, 0.01),
        (Mode::Fp8, DType::F8E4M3FN, 21, 0.1),
        (Mode::Fp8Fnuz, DType::F8E4M3FNUZ, 21, 0.1),
    ] {
        let (model, report) = case.quantize(mode, |_| {}).unwrap();
        let (distance, graph) = (case.distance(&model), &model.graph);
        assert!(distance > 0.0 && distance < limit, "{mode}: {distance}");
        assert!(report.error.unwrap().mean < limit, "{report:?}");
        assert_eq!((report.tensors_quantized, report.opset, model.opset()), (3, opset, opset), "{mode}");
        assert!(report.weight_bytes.after * 10 < report.weight_bytes.before * 6, "{report:?}");
        assert!(
            graph.values().any(|value| graph.fact(value).constant().is_some_and(|t| t.dtype() == stored))
        );
        assert_eq!(graph.dtype(graph.outputs()[0].value).unwrap(), DType::F32);
    }
}

#[test]
fn convolutions_pass_bytes_and_products_are_integer() {
    let case = Case::new(NETWORK);
    let (model, report) = case.quantize(Mode::Static, |_| {}).unwrap();
    assert_eq!((operands(&model, OpKind::QuantizeLinear).len(), report.arithmetic_share), (6, Some(1.0)));
    assert!(operands(&model, OpKind::Relu).is_empty());
    assert!(operands(&model, OpKind::DequantizeLinear).contains(&DType::I32));
    assert_eq!(
        operands(&case.quantize(Mode::Dynamic, |_| {}).unwrap().0, OpKind::MatMulInteger),
        [DType::U8]
    );
}

#[test]
fn fp8_activations_have_no_zero_point() {
    let graph = Case::new(NETWORK).quantize(Mode::Fp8, |_| {}).unwrap().0.graph;
    let quantizers = graph.nodes().filter(|node| node.op.kind() == OpKind::QuantizeLinear);
    assert_eq!(quantizers.map(|node| node.operands().len()).collect::<Vec<_>>(), [2; 3]);
}

#[test]
fn tables_and_subgraphs_are_quantized() {
    let text = "graph(%i: i64[5], %wt: f32[9, 32], %w: f32[32, 4]) {
      %rows = Gather(%wt, %i)  %y = MatMul(%rows, %w)  return %y
    }";
    let case = Case::new(text);
    for mode in [Mode::Weights, Mode::Dynamic, Mode::Static, Mode::Fp16, Mode::Bf16] {
        let (model, report) = case.quantize(mode, |_| {}).unwrap();
        assert!(report.tensors_quantized == 2 && case.distance(&model) < 0.03, "{report:?}");
    }

    let (inner, mut outer) = (Case::new(PRODUCT), Graph::default());
    let branch = inner.model.graph.clone().into_region();
    let x = outer.add_input("x", branch.fact(branch.inputs()[0].value));
    let condition = outer.add_optional_input("c", &Tensor::scalar(true).into(), Some(Tensor::scalar(true)));
    let op = sardonyx_ir::ops::If.into();
    let node = outer.add_with_regions(op, &[Some(condition)], 1, vec![branch.clone(), branch], &[x]).unwrap();
    outer.add_output("y", outer.node(node).output(), None);
    let (mut model, evaluator) = (Model::new(outer), cpu_evaluator().unwrap());
    let report = Quantizer::new(&evaluator).quantize(&mut model, &Mode::Dynamic.into()).unwrap();
    assert!(report.tensors_quantized == 2 && (1e-4..0.02).contains(&inner.distance(&model)), "{report:?}");
}

#[test]
fn layers_are_chosen_by_type_and_name() {
    let case = Case::new(NETWORK);
    for (include, exclude, expected) in
        [("Conv", "", &["last"][..]), ("", "first", &["first"]), ("*s*t", "Gemm", &["second", "last"])]
    {
        let list = |text: &str| text.split_terminator(',').map(str::to_owned).collect();
        let choose =
            |options: &mut Options| (options.include, options.exclude) = (list(include), list(exclude));
        assert_eq!(in_float(&case.quantize(Mode::Static, choose).unwrap().1), expected);
    }
}

#[test]
fn clipping_methods_narrow_a_long_tail() {
    let case = Case::shaped(&PRODUCT.replace("64", "1024"), |k, x| if k == 0 { 50.0 } else { x });
    let scale = |method, percentile| {
        let choose =
            |o: &mut Options| (o.method, o.percentile, o.smoothing) = (Some(method), percentile, Some(0.0));
        let graph = case.quantize(Mode::Static, choose).unwrap().0.graph;
        let node = graph.nodes().find(|node| node.op.kind() == OpKind::QuantizeLinear).unwrap();
        node.constant(1).unwrap().to_f64().unwrap() * 255.0
    };
    assert!((scale(Method::MinMax, None) - 51.0).abs() < 0.01);
    assert!((scale(Method::Percentile, Some(99.9)) - 2.0).abs() < 0.05);
    // The span s that minimizes (51 - s)² + 40960 (s / 255)² / 12, to within a step of the search.
    assert!((scale(Method::Mse, None) - 48.46).abs() < 0.5);
}

#[test]
fn smoothing_tames_an_outlying_channel() {
    let text = "graph(%x: f32[64, 40], %w: f32[40, 8]) { %y = MatMul(%x, %w)  return %y }";
    let case = Case::shaped(text, |k, x| if k % 40 == 3 { x * 100.0 } else { x });
    for mode in [Mode::Static, Mode::Dynamic] {
        assert!(case.error(mode, |_| {}) * 2.0 < case.error(mode, |options| options.smoothing = Some(0.0)));
    }
}

#[test]
fn bias_correction_removes_the_mean_error() {
    let convolution = "graph(%x: f32[2, 6, 5, 5], %w: f32[4, 3, 2, 2], %wb: f32[4]) { %y = Conv(%x, %w, %wb, group=2)  return %y }";
    for case in [
        Case::shaped(PRODUCT, |k, x| x + (k % 40) as f64),
        Case::shaped(convolution, |k, x| x + (k / 25 % 6 * 9) as f64),
    ] {
        let plain = case.error(Mode::Weights, |options| options.bias_correction = false);
        assert!(case.error(Mode::Weights, |_| {}) * 5.0 < plain);
    }
}

#[test]
fn int4_beats_the_scale_of_the_largest_weight() {
    let case = Case::new("graph(%x: f32[64, 64], %w: f32[64, 16]) { %y = MatMul(%x, %w)  return %y }");
    let mut plain = case.model.clone();
    plain.graph.map_constants(&mut |tensor| {
        let weights = tensor.to_f64s().unwrap();
        let round = |(k, x): (usize, &f64)| {
            let block = weights[k / 512 * 512 + k % 16..].iter().step_by(16).take(32);
            let scale = block.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap() / -8.0;
            (x / scale).round().min(7.0) * scale
        };
        Tensor::from_f64s(
            DType::F32,
            tensor.shape(),
            &weights.iter().enumerate().map(round).collect::<Vec<_>>(),
        )
        .unwrap()
    });
    let distance = |size| case.distance(&case.quantize(Mode::Int4, |o| o.block_size = Some(size)).unwrap().0);
    assert!(distance(16) < distance(32) && distance(32) < case.distance(&plain));
}

#[test]
fn an_error_limit_leaves_the_sensitive_layer_in_float() {
    // The offset takes all the steps of the second product's input, and then cancels.
    let case = Case::new(
        "graph(%x: f32[16, 8], %w1: f32[8, 8], %w2: f32[8, 8], %w3: f32[8, 8]) {
          %a = MatMul(%x, %w1)  %shifted = Add(%a, f32[]{500})  %b = MatMul(%shifted, %w2)
          %mean = ReduceMean(%b, i64[1]{0})  %centred = Sub(%b, %mean)  %c = MatMul(%centred, %w3)  return %c
        }",
    );
    assert!(case.error(Mode::Static, |_| {}) > 0.2);
    let (model, report) = case.quantize(Mode::Static, |options| options.max_error = Some(0.05)).unwrap();
    assert_eq!(in_float(&report), ["b"]);
    assert!(report.error.unwrap().worst <= 0.05 && case.distance(&model) <= 0.05);
}

#[test]
fn scores_beside_boxes_survive() {
    let case = Case::new(
        "graph(%x: f32[1, 4, 4, 4], %w1: f32[1, 4, 1, 1], %w2: f32[4, 4, 1, 1]) {
          %s = Conv(%x, %w1)  %scores = Sigmoid(%s)  %b = Conv(%x, %w2)  %unit = Sigmoid(%b)
          %boxes = Mul(%unit, f32[]{640})  %y = Concat(%scores, %boxes, axis=1)  return %y
        }",
    );
    let (actual, expected) =
        (case.run(&case.quantize(Mode::Static, |_| {}).unwrap().0), case.run(&case.model));
    assert!(actual.iter().zip(&expected).take(16).all(|(a, b)| (a - b).abs() < 0.01), "{actual:?}");
}

#[test]
fn fp16_spares_what_would_overflow() {
    let case = Case::new(
        "graph(%x: f32[4, 8], %w1: f32[8, 8], %w2: f32[8, 8]) {
          %a = MatMul(%x, %w1)  %r = Relu(%a)  %large = Mul(%r, f32[]{30000})  %wide = Abs(%large)  %b = MatMul(%wide, %w2)
          %masked = Add(%r, f32[8]{0, 0, 0, 0, 0, 0, 0, -1e30})  %s = Softmax(%masked)  %y = Mul(%b, %s)  return %y
        }",
    );
    let (model, report) = case.quantize(Mode::Fp16, |_| {}).unwrap();
    assert_eq!(in_float(&report), ["b"]);
    let types = [OpKind::Relu, OpKind::Add, OpKind::Softmax].map(|kind| operands(&model, kind)[0]);
    assert_eq!(types, [DType::F16, DType::F32, DType::F32]);
    assert!(case.distance(&model) < 0.005);
}

#[test]
fn what_cannot_be_done_is_refused() {
    let refuses = |case: &Case, mode, choose: fn(&mut Options), cause: &str| {
        let error = case.quantize(mode, choose).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    };
    let mut case = Case::new(PRODUCT);
    refuses(&case, Mode::Weights, |o| o.method = Some(Method::MinMax), "does not apply to the mode weights");
    refuses(&case, Mode::Static, |o| o.percentile = Some(99.0), "needs the method percentile");
    refuses(&case, Mode::Int4, |o| o.block_size = Some(24), "block size 24");
    refuses(&case, Mode::Static, |o| o.exclude = vec!["Matmul".into()], "\"Matmul\"");
    refuses(&case, Mode::Static, |o| o.exclude = vec!["MatMul".into()], "every layer is excluded");
    refuses(&case, Mode::Static, |o| o.max_error = Some(1e-9), "cannot be met");
    refuses(&Case::shaped(PRODUCT, |_, _| f64::NAN), Mode::Static, |_| {}, "infinite or NaN");
    refuses(
        &Case::new("graph(%x: f32[2]) { %y = Relu(%x)  return %y }"),
        Mode::Weights,
        |_| {},
        "nothing to quantize",
    );
    case.samples.clear();
    refuses(&case, Mode::Static, |_| {}, "needs calibration samples");
    refuses(&case, Mode::Dynamic, |o| o.max_error = Some(0.1), "needs calibration samples");
}
