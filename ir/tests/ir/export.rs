use sardonyx_ir::onnx::proto::{GraphProto, ModelProto, StringStringEntryProto};
use sardonyx_ir::{Model, OpKind, SaveOptions, Tensor};

use crate::protos::*;
use crate::{assert_fails, assert_graph, graph};

fn export(text: &str, opset: i64) -> sardonyx_ir::Result<ModelProto> {
    Model::new(graph(text)).to_proto(opset)
}

/// Each node as `Operator/inputs attribute...`.
fn outline(graph: &GraphProto) -> String {
    let nodes = graph.node.iter().map(|node| {
        let attributes = node.attribute.iter().map(|attribute| format!(" {}", attribute.name));
        format!("{}/{}{}", node.op_type, node.input.len(), attributes.collect::<String>())
    });
    nodes.collect::<Vec<_>>().join(", ")
}

/// A statement, an opset, and the nodes that are written or a part of the refusal.
const FORMS: &[(&str, i64, Result<&str, &str>)] = &[
    ("%y = ReduceMean(%x, i64[1]{1})", 18, Ok("ReduceMean/2")),
    ("%y = ReduceMean(%x, i64[1]{1}, noop_with_empty_axes=1)", 17, Ok("ReduceMean/1 axes")),
    ("%y = ReduceSum(%x, i64[1]{1})", 13, Ok("ReduceSum/2")),
    ("%y = ReduceMax(%x, noop_with_empty_axes=1)", 13, Ok("Identity/1")),
    ("%y = ReduceMax(%x, %k)", 13, Err("must be a constant")),
    ("%y = Reshape(%x, i64[1]{-1}, allowzero=1)", 13, Ok("Reshape/2")),
    ("%y = Reshape(%x, %k, allowzero=1)", 13, Err("opset 14 can hold it")),
    ("%y, %z = Split(%x, axis=1, num_outputs=2)", 17, Ok("Split/1 axis")),
    ("%y, %z = Split(%x, axis=1)", 18, Ok("Split/1 axis num_outputs")),
    ("%y, %a, %b, %c = Split(%x, axis=1, num_outputs=4)", 17, Ok("Split/2 axis")),
    ("%y, %z = Split(%x, num_outputs=2)", 17, Err("equal length")),
    ("%y = Shape(%x, start=1)", 14, Ok("Shape/1, Slice/3")),
    ("%y = Pad(%x, i64[2]{1, 2}, _, i64[1]{-1})", 17, Ok("Pad/2")),
    ("%y = Pad(%x, i64[4]{1}, mode=wrap)", 18, Err("\"wrap\"")),
    ("%y = Cast(%x, to=f16, saturate=0)", 13, Ok("Cast/1 to")),
    ("%y = Cast(%x, to=f8e5m2)", 18, Err("cannot be f8e5m2")),
    ("%y = HardSwish(%x)", 13, Ok("HardSigmoid/1 alpha, Mul/2")),
    ("%y = SwiGLU(%x, %x)", 23, Ok("Sigmoid/1, Mul/2, Mul/2")),
    ("%y = com.microsoft.QuickGelu(%x)", 24, Ok("Swish/1 alpha")),
    ("%y = BitCast(%x, to=i32)", 25, Err("cannot write BitCast at opset 25")),
    ("%y = Mod(%x, %x)", 27, Err("opset 28 can hold it")),
    ("%y = Mod(%x, %x, fmod=1)", 13, Ok("Mod/2 fmod")),
    ("%y = ScatterND(%x, i64[1, 1]{0}, f32[1, 10]{1.0}, reduction=max)", 17, Err("opset 18 can hold it")),
    ("%y = QuantizeLinear(%x, f32[]{0.5}, i8[]{0}, output_dtype=i8, saturate=0)", 13, Ok("QuantizeLinear/3")),
    ("%y = RMSNormalization(%x, f32[10]{2.0})", 22, Ok("Mul/2, ReduceMean/2, Add/2, Sqrt/1, Div/2, Mul/2")),
    (
        "%y = LayerNormalization(%x, f32[10]{2.0})",
        16,
        Ok("ReduceMean/1 axes, Sub/2, Mul/2, ReduceMean/1 axes, Add/2, Sqrt/1, Div/2, Mul/2"),
    ),
    ("%y = DFT(f32[1, 4, 1]{1.0})", 19, Ok("DFT/1 axis")),
    ("%y = HammingWindow(i64[]{4})", 28, Err("25/46")),
    ("%y = GridSample(f32[1, 1, 2, 2, 2]{1.0}, f32[1, 1, 1, 1, 3]{0.0})", 19, Err("rank 4, not 5")),
    (
        "%y = AveragePool(f32[1, 1, 4]{1.0}, kernel_shape=[2], dilations=[1])",
        18,
        Ok("AveragePool/1 kernel_shape"),
    ),
    ("%y = Neg(%x)", 12, Err("from 13 to")),
];

#[test]
fn nodes_take_the_form_of_the_opset() {
    for &(statement, opset, expected) in FORMS {
        let text = format!("graph(%x: f32[n, 10], %k: i64[1]) {{ {statement} return %y }}");
        match expected {
            Err(part) => assert_fails(export(&text, opset), &[part]),
            Ok(nodes) => {
                let proto = export(&text, opset).unwrap();
                assert_eq!(outline(proto.graph.as_ref().unwrap()), nodes, "{statement}");
                let result = |graph: sardonyx_ir::Graph| graph.fact(graph.outputs()[0].value).to_string();
                assert_eq!(
                    result(Model::from_proto(&proto).unwrap().graph),
                    result(graph(&text)),
                    "{statement}"
                );
            }
        }
    }
}

#[test]
fn the_opset_is_the_source_s_or_the_oldest_that_will_do() {
    let imported = |version| {
        Model::from_proto(&ModelProto { opset_import: opset(version), ..model([node("y = Neg x")]) })
    };
    assert_eq!([7, 19].map(|version| imported(version).unwrap().opset()), [13, 19]);
    let built = Model::new(graph("graph(%x: f32[1]) { %y = Gelu(%x) return %y }")).to_proto(None).unwrap();
    assert_eq!((built.opset_import, built.ir_version), (opset(20), 9));
    assert_eq!([19, 20].map(|opset| OpKind::Gelu.exists_at(opset)), [false, true]);
}

#[test]
fn extensions_of_the_source_stay() {
    let mut source = model([node("y = com.microsoft.QuickGelu x")]);
    source.opset_import.extend(opset(1));
    source.opset_import[1].domain = "com.microsoft".into();
    let written = Model::from_proto(&source).unwrap().to_proto(None).unwrap();
    assert_eq!(written.opset_import, source.opset_import);
    assert_eq!(outline(&written.graph.unwrap()), "QuickGelu/1");
}

#[test]
fn every_output_gets_its_own_name() {
    let text = "graph(%x: f32[1]) { %y = Neg(%x) %k = f32[]{1.0} %t = Add(%y, %k) return %x, %x as a, %t as y, %t as b, %k }";
    assert_graph(
        &Model::from_proto(&export(text, 13).unwrap()).unwrap().graph,
        "graph(%x: f32[1]) { %y_1 = Neg(%x) %k = f32[]{1.0} %y = Add(%y_1, %k) %a = Identity(%x) %b = Identity(%y)
         return %x, %a, %y, %b, %k }",
    );
}

#[test]
fn subgraphs_shadow_nothing_and_share_large_weights() {
    let branch = |name| subgraph(name, body("", [node("t = Add v w")], "t"));
    let choice = node_with("y = If c", [branch("then_branch"), branch("else_branch")]);
    let source = edited(model([node("v = ReduceSum x"), choice]), |graph| {
        graph.initializer.push(weight("w", &[1.0; 500]))
    });
    let written = Model::from_proto(&source).unwrap().to_proto(None).unwrap().graph.unwrap();
    assert_eq!(written.initializer, source.graph.unwrap().initializer);
    let branches = written.node[1].attribute.iter().map(|attribute| attribute.g.as_ref().unwrap());
    let names =
        branches.map(|g| (g.initializer.len(), [&g.node[0].input[..], &g.node[0].output].concat().join(" ")));
    assert_eq!(names.collect::<Vec<_>>(), [(0, "v w t".into()), (0, "v w t_1".into())]);
}

#[test]
fn what_the_author_wrote_is_kept() {
    let entry = vec![StringStringEntryProto { key: "licence".into(), value: "MIT".into() }];
    let mut source = edited(model([node("y = Neg x")]), |graph| {
        (graph.input, graph.output) =
            (declarations("%x: f32[batch, None]"), declarations("%y: f32[batch, width]"));
        (graph.name, graph.doc_string, graph.metadata_props) =
            ("net".into(), "Negates".into(), entry.clone());
        (graph.input[0].doc_string, graph.node[0].name) = ("Pixels".into(), "minus".into());
    });
    (source.metadata_props, source.producer_name, source.model_version) = (entry, "torch".into(), 3);
    assert_eq!(Model::from_proto(&source).unwrap().to_proto(None).unwrap(), source);
}

#[test]
fn a_model_can_replace_the_file_that_it_maps() {
    let (folder, weights) = (tempfile::tempdir().unwrap(), (0..1000).map(|k| k as f32).collect::<Vec<_>>());
    let path = folder.path().join("model.onnx");
    let source = edited(model([node("y = Neg w")]), |graph| graph.initializer.push(weight("w", &weights)));
    Model::from_proto(&source).unwrap().save(&path, SaveOptions::default()).unwrap();
    for (external_data, files) in [(true, 2), (true, 2), (false, 1)] {
        let mut options = SaveOptions::default();
        options.external_data = external_data;
        Model::open(&path).unwrap().save(&path, options).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), files);
        let graph = Model::open(&path).unwrap().graph;
        assert_eq!(graph.nodes().next().unwrap().constant(0), Some(&Tensor::vector(weights.clone())));
    }
}
