use sardonyx_ir::onnx::encode_tensor;
use sardonyx_ir::onnx::proto::tensor_shape_proto::dimension;
use sardonyx_ir::onnx::proto::{Bytes, Message, ModelProto, NodeProto, SparseTensorProto, type_proto};
use sardonyx_ir::{ErrorKind, Model, Tensor};

use crate::protos::*;
use crate::{assert_fails, assert_graph};

#[test]
fn nodes_may_be_out_of_order_and_badly_named() {
    let named = |line| NodeProto { name: "t".into(), ..node(line) };
    let nodes = [named("y = ai.onnx.Neg t"), named("t _ = Dropout u _ _"), node("u = Abs x")];
    let stale = edited(model(nodes), |graph| graph.value_info = declarations("%t: i8[7, 7]"));
    assert_imports(
        &ModelProto { ir_version: 99, ..stale },
        "%u = Abs(%x) %t = Dropout(%u) %y = Neg(%t) return %y",
    );
}

#[test]
fn unnamed_outputs_count_where_their_number_matters() {
    let model = ModelProto { opset_import: opset(13), ..model([node("y _ = Split x")]) };
    assert_imports(&model, "%y, %0 = Split(%x, num_outputs=2) return %y");
}

#[test]
fn the_highest_import_of_a_domain_counts() {
    // Before opset 13 the default axis is 1, which a vector does not have.
    for versions in [[11, 13], [13, 11]] {
        let opset_import = versions.map(opset).concat();
        let model = ModelProto { opset_import, ..model([node("y = Softmax x")]) };
        assert_imports(&model, "%y = Softmax(%x) return %y");
    }
}

#[test]
fn private_attributes_are_ignored() {
    assert_imports(&model([node_with("y = Neg x", [float("__note", 1.0)])]), "%y = Neg(%x) return %y");
}

#[test]
fn withdrawn_operators_are_written_with_others() {
    // Each node's operator, and the elements of its constant operands.
    let steps = |call: NodeProto| {
        let model =
            edited(model([call]), |graph| graph.input = declarations("%x: f32[1, 2, 9, 9], %i: i64[1]"));
        let graph = Model::from_proto(&ModelProto { opset_import: opset(7), ..model }).unwrap().graph;
        let steps = graph.nodes().map(|node| {
            let constants = (0..node.inputs.len()).filter_map(|slot| node.constant(slot));
            let numbers: Vec<f64> = constants.flat_map(|tensor| tensor.to_f64s().unwrap()).collect();
            format!("{}{numbers:?}", node.op.kind())
        });
        steps.collect::<Vec<_>>().join(" ")
    };
    let pair = || [float("alpha", 2.0), float("beta", 3.0)];
    let border = || ints("border", &[1, 2, 3, 4]);
    for (call, expected) in [
        (node_with("y = Affine x", pair()), "Mul[2.0] Add[3.0]"),
        (node_with("y = ScaledTanh x", pair()), "Mul[3.0] Tanh[] Mul[2.0]"),
        (node_with("y = ParametricSoftplus x", pair()), "Mul[3.0] Softplus[] Mul[2.0]"),
        (node_with("y = Scale x", [float("scale", 2.0)]), "Mul[2.0]"),
        (node_with("y = ImageScaler x", [ints("bias", &[4, 5])]), "Mul[1.0] Add[4.0, 5.0]"),
        (node_with("y = Crop x", [border()]), "Slice[2.0, 1.0, -4.0, -3.0, 2.0, 3.0]"),
        (node_with("y = Crop x", [border(), ints("scale", &[5, 3])]), "Slice[2.0, 1.0, 7.0, 4.0, 2.0, 3.0]"),
        (node("y = DynamicSlice x i i"), "Slice[]"),
    ] {
        assert_eq!(steps(call), expected);
    }
}

#[test]
fn constants_and_sparse_initializers_become_constants() {
    let indices = encode_tensor(&Tensor::vector([1i64]), "").ok();
    let sparse = SparseTensorProto { values: Some(weight("s", &[5.0])), indices, dims: vec![2] };
    let nodes = [node_with("k = Constant", [float("value_float", 3.0)]), node("y = Sum x k s")];
    let model = edited(model(nodes), |graph| graph.sparse_initializer.push(sparse));
    assert_imports(&model, "%k = f32[]{3.0} %s = f32[2]{0.0, 5.0} %y = Sum(%x, %k, %s) return %y");
    let under = |limits: &str| limits.parse::<sardonyx_ir::Limits>()?.apply(|| Model::from_proto(&model));
    assert!(under("fold_bytes=8").is_ok());
    assert_fails(under("fold_bytes=7"), &["tensor \"s\"", "fold_bytes=7"]);
}

#[test]
fn an_initializer_that_is_an_input_is_a_default_from_ir_version_4() {
    let model = edited(model([node("y = Neg x")]), |graph| graph.initializer.push(weight("x", &[1.0, 2.0])));
    let imported = |ir_version| Model::from_proto(&ModelProto { ir_version, ..model.clone() }).unwrap().graph;
    assert_graph(&imported(3), "graph(%c: bool[]) { %x = f32[2]{1.0, 2.0} %y = Neg(%x) return %y }");
    assert_graph(&imported(4), "graph(%x: f32[2] = f32[2]{1.0, 2.0}, %c: bool[]) { %y = Neg(%x) return %y }");
}

#[test]
fn open_dimensions_are_unrelated_unless_they_share_a_real_name() {
    let model = edited(model([node("y = Neg x")]), |graph| {
        graph.input = declarations("%x: f32[7, 7, ?, ?, None, None, n, n]");
        let Some(type_proto::Value::TensorType(tensor)) = &mut graph.input[0].r#type.as_mut().unwrap().value
        else {
            panic!()
        };
        tensor.shape.as_mut().unwrap().dim[..2]
            .iter_mut()
            .for_each(|dim| dim.value = Some(dimension::Value::DimValue(-1)));
    });
    let graph = Model::from_proto(&model).unwrap().graph;
    let dims = graph.dims(graph.inputs()[0].value).unwrap();
    assert!(dims.iter().all(|dim| dim.as_symbol().is_some()));
    assert_eq!(
        dims.chunks(2).map(|pair| pair[0] == pair[1]).collect::<Vec<_>>(),
        [false, false, false, true]
    );
}

#[test]
fn weights_stay_in_the_bytes_of_the_file() {
    let model = edited(model([node("y = Neg w")]), |graph| graph.initializer.push(weight("w", &[1.0; 100])));
    let bytes = Bytes::from(model.encode_to_vec());
    let graph = Model::from_bytes(bytes.clone()).unwrap().graph;
    let weight = graph.nodes().next().unwrap().constant(0).unwrap();
    assert!(bytes.as_ptr_range().contains(&weight.as_bytes().unwrap().as_ptr()));
}

#[test]
fn subgraphs_capture_values_copy_constants_and_shadow_names() {
    let inner = [
        subgraph("else_branch", body("", [], "late")),
        subgraph("then_branch", body("", [node("t = Add x w")], "t")),
    ];
    let outer = body("i go x", [node_with("next = If c", inner)], "go next");
    let nodes = [node_with("y = Loop _ c x", [subgraph("body", outer)]), node("late = Neg x")];
    assert_imports(
        &edited(model(nodes), |graph| graph.initializer.push(weight("w", &[1.0, 2.0]))),
        "%w = f32[2]{1.0, 2.0}
         %late = Neg(%x)
         %y = Loop(_, %c, %x) captures(%c, %late) body(%i: i64[], %go: bool[], %x: f32[2]) {
           %w = f32[2]{1.0, 2.0}
           %next = If(%c) captures(%x, %late) then_branch() { %w = f32[2]{1.0, 2.0} %t = Add(%x, %w) return %t }
             else_branch() { return %late }
           return %go, %next
         }
         return %y",
    );
}

#[test]
fn every_unsupported_operator_is_listed_at_once() {
    let branch = |name| subgraph(name, body("", [node("t = Frob x")], "t"));
    let choice = node_with("y = If c", [branch("then_branch"), branch("else_branch")]);
    let nodes = [node("a = acme.Relu x"), node("b = ai.onnx.preview.training.Adam x"), choice];
    let result = Model::from_proto(&model(nodes));
    assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_fails(
        result,
        &["3 unsupported", "Frob (2 nodes)", "acme.Relu (1 node)", "Adam", "training operators"],
    );
}

#[test]
fn malformed_models_are_refused_with_the_cause() {
    let negation = || model([node("y = Neg x")]);
    let short = sardonyx_ir::onnx::proto::TensorProto { dims: vec![3], ..weight("w", &[1.0]) };
    for (model, parts) in [
        (model([node("a = Add x y"), node("y = Neg a")]), &["cycle", r#""a" <- "y" <- "a""#][..]),
        (model([node("y = Add x nowhere")]), &["\"nowhere\"", "in Add \"y\""]),
        (model([node("z = Neg x")]), &["\"y\"", "listed as an output"]),
        (model([node("y = Neg x"), node("y = Abs x")]), &["\"y\" is produced twice"]),
        (model([node("y = Neg x"), node("c = Abs x")]), &["\"c\" is defined twice"]),
        (model([node("y z = Neg x")]), &["2 outputs"]),
        (model([node_with("y = Neg x", [float("alpha", 1.0)])]), &["no attribute `alpha`"]),
        (model([node_with("y = Neg x", [subgraph("body", body("", [], "x"))])]), &["no subgraph `body`"]),
        (
            model([node_with("y = If c", [subgraph("then_branch", body("", [], "x"))])]),
            &["`else_branch` is missing"],
        ),
        (model([node("y = Constant")]), &["one value"]),
        (edited(negation(), |graph| graph.initializer.push(short)), &["\"w\"", "needs 12 bytes"]),
        (edited(negation(), |graph| graph.input[0].r#type = None), &["no type", "input \"x\""]),
        (ModelProto { opset_import: opset(999), ..negation() }, &["opset 999"]),
        (ModelProto { opset_import: Vec::new(), ..negation() }, &["which opset"]),
    ] {
        assert_fails(Model::from_proto(&model), parts);
    }
}

#[test]
fn a_long_chain_in_reverse_needs_no_stack() {
    const LENGTH: usize = 50_000;
    let links = (0..LENGTH).map(|k| node(&format!("v{k} = Neg v{}", k + 1)));
    let ends = [node("y = Neg v0"), node(&format!("v{LENGTH} = Neg x"))];
    let model = Model::from_proto(&model(links.chain(ends).collect::<Vec<_>>())).unwrap();
    assert_eq!(model.to_proto(None).unwrap().graph.unwrap().node.len(), LENGTH + 2);
}
