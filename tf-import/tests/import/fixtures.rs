//! What TensorFlow computed for small graphs. `cargo xtask tensorflow` writes the files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use base64::prelude::*;
use prost::Message;
use sardonyx::{DType, Level, Options, ParseOptions, Program, Result, Session, Tensor};

use crate::schema::GraphDef;

/// By name: NumPy's name for the type, the shape, and the elements.
type Tensors = BTreeMap<String, (String, Vec<usize>, String)>;

#[derive(serde::Deserialize)]
struct Fixture {
    name: String,
    graph: String,
    inputs: Tensors,
    outputs: Tensors,
}

fn fixtures() -> Vec<Fixture> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let text: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn decoded(tensors: &Tensors) -> impl Iterator<Item = (&String, Tensor)> {
    tensors.iter().map(|(name, (dtype, shape, elements))| {
        let dtype =
            DType::from_name(&dtype.replace("float", "f").replace("uint", "u").replace("int", "i")).unwrap();
        (name, Tensor::from_raw_data(dtype, shape, BASE64_STANDARD.decode(elements).unwrap()).unwrap())
    })
}

fn agree(actual: &Tensor, expected: &Tensor) -> bool {
    let tolerance = match expected.dtype() {
        DType::F16 => 2e-3,
        DType::F32 => 1e-5,
        DType::F64 => 1e-12,
        _ => return actual == expected,
    };
    let is_close = |(a, b): (f64, f64)| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs()))
    };
    (actual.dtype(), actual.shape()) == (expected.dtype(), expected.shape())
        && actual.to_f64s().unwrap().into_iter().zip(expected.to_f64s().unwrap()).all(is_close)
}

impl Fixture {
    fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.graph).unwrap()
    }

    fn parse(&self, bytes: Vec<u8>) -> Result<Program> {
        ParseOptions::new().output_names(self.outputs.keys()).parse(bytes)
    }

    fn check(&self, level: Level) -> Result<()> {
        let session = Session::new(self.parse(self.bytes())?, &Options::new().level(level).threads(1))?;
        let outputs = session.run(decoded(&self.inputs))?;
        for (name, expected) in decoded(&self.outputs) {
            let actual = outputs.tensor(name)?;
            sardonyx_ir::ensure!(agree(actual, &expected), "{name} is {actual:?}, not {expected:?}");
        }
        Ok(())
    }
}

#[test]
fn results_are_those_of_tensorflow() {
    let mut failures = Vec::new();
    for fixture in fixtures() {
        for level in [Level::None, Level::All] {
            failures.extend(
                fixture.check(level).err().map(|error| format!("{}, {level:?}: {error}", fixture.name)),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_operator_has_a_fixture() {
    let nodes =
        fixtures().into_iter().flat_map(|fixture| GraphDef::decode(&fixture.bytes()[..]).unwrap().node);
    let seen: BTreeSet<_> = nodes.map(|node| node.op).collect();
    let missing: Vec<_> = sardonyx_tf_import::operators().filter(|&name| !seen.contains(name)).collect();
    assert!(missing.is_empty(), "add cases for {missing:?} to xtask/python/tf_cases");
}

#[test]
fn the_manual_lists_every_operator() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tensorflow.md")).unwrap();
    let words: BTreeSet<_> = manual.split(|c: char| !c.is_alphanumeric()).collect();
    let missing: Vec<_> = sardonyx_tf_import::operators().filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// Each node in turn loses an input, reads another node, or has extreme numbers in its attributes or its constant.
#[test]
fn spoiled_graphs_are_read_or_refused() {
    let (mut read, mut refused) = (0, 0);
    for (index, fixture) in fixtures().into_iter().enumerate() {
        let source = GraphDef::decode(&fixture.bytes()[..]).unwrap();
        for (at, spoiler) in
            (0..source.node.len().min(12)).flat_map(|at| (0..5).map(move |spoiler| (at, spoiler)))
        {
            let mut graph = source.clone();
            let extreme = [0, -1, 7, i64::MAX, i64::MIN, 1 << 31, -3][(index + at + spoiler) % 7];
            let node = &mut graph.node[at];
            match spoiler {
                0 => drop(node.input.pop()),
                1 => node.input.reverse(),
                2 => node
                    .input
                    .iter_mut()
                    .take(1)
                    .for_each(|input| input.clone_from(&source.node[index % (at + 1)].name)),
                _ => node.attr.values_mut().for_each(|value| spoil(value, extreme, spoiler == 3)),
            }
            if graph != source {
                *(if fixture.parse(graph.encode_to_vec()).is_ok() { &mut read } else { &mut refused }) += 1;
            }
        }
    }
    assert!(read > 500 && refused > 500, "{read} were read and {refused} refused");
}

fn spoil(value: &mut crate::schema::AttrValue, extreme: i64, spoils_shape: bool) {
    value.i = value.i.map(|_| extreme);
    value.list.iter_mut().filter_map(|list| list.i.get_mut(2)).for_each(|entry| *entry = extreme);
    value.shape.iter_mut().for_each(|shape| match shape.dim.last_mut() {
        Some(dim) if spoils_shape => dim.size = extreme,
        _ => drop(shape.dim.pop()),
    });
    let Some(tensor) = &mut value.tensor else { return };
    tensor.tensor_content.clear();
    tensor.int_val = vec![extreme.clamp(i32::MIN.into(), i32::MAX.into()) as i32];
    tensor.int64_val = vec![extreme];
    let lengths =
        tensor.tensor_shape.iter_mut().filter(|_| spoils_shape).filter_map(|shape| shape.dim.first_mut());
    lengths.for_each(|dim| dim.size = extreme);
}
