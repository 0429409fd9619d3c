//! Frozen graphs, through the runtime.

mod corners;
mod fixtures;
mod mistakes;
mod options;
#[path = "../../src/schema.rs"]
mod schema;

use prost::Message;
use sardonyx::{Error, Options, ParseOptions, Result, Session};

use crate::schema::{
    AttrValue, Dimension, GraphDef, ListValue, NodeDef, TensorProto, TensorShapeProto, VersionDef,
};

const FLOAT: i32 = 1;

fn node(name: &str, op: &str, inputs: &[&str]) -> NodeDef {
    let input = inputs.iter().map(|&input| input.into()).collect();
    NodeDef { name: name.into(), op: op.into(), input, ..Default::default() }
}

impl NodeDef {
    fn with(mut self, name: &str, value: AttrValue) -> Self {
        self.attr.insert(name.into(), value);
        self
    }
}

fn text(text: &'static str) -> AttrValue {
    AttrValue { s: Some(text.into()), ..Default::default() }
}

fn list(values: &[i64]) -> AttrValue {
    AttrValue { list: Some(ListValue { i: values.into() }), ..Default::default() }
}

fn dtype(code: i32) -> AttrValue {
    AttrValue { r#type: Some(code), ..Default::default() }
}

fn shape(sizes: &[i64]) -> Option<TensorShapeProto> {
    Some(TensorShapeProto {
        dim: sizes.iter().map(|&size| Dimension { size }).collect(),
        unknown_rank: false,
    })
}

fn placeholder(name: &str, sizes: &[i64]) -> NodeDef {
    let shape = AttrValue { shape: shape(sizes), ..Default::default() };
    node(name, "Placeholder", &[]).with("dtype", dtype(FLOAT)).with("shape", shape)
}

fn floats(sizes: &[i64], values: &[f32]) -> TensorProto {
    TensorProto { dtype: FLOAT, tensor_shape: shape(sizes), float_val: values.into(), ..Default::default() }
}

fn integers(values: &[i32]) -> TensorProto {
    let tensor_shape = shape(&[values.len() as i64]);
    TensorProto { dtype: 3, tensor_shape, int_val: values.into(), ..Default::default() }
}

fn constant(name: &str, tensor: TensorProto) -> NodeDef {
    node(name, "Const", &[]).with("value", AttrValue { tensor: Some(tensor.into()), ..Default::default() })
}

fn graph(nodes: impl Into<Vec<NodeDef>>) -> Vec<u8> {
    GraphDef { node: nodes.into(), versions: Some(VersionDef { producer: 27 }) }.encode_to_vec()
}

fn load(options: &ParseOptions, nodes: impl Into<Vec<NodeDef>>) -> Result<Session> {
    options.load_bytes(graph(nodes), &Options::new().threads(1))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("no error mentions {words:?}") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} are not all in: {error}");
    error
}
