//! Recognizing TensorFlow's files, and the options that only its frozen graphs have.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use sardonyx_ir::{bail, ensure};

use crate::{Error, Result};

/// The order of the axes in the images that a caller gives to a TensorFlow graph and gets from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageLayout {
    /// Batch, height, width, channels: TensorFlow's own. The graph's inputs and outputs stay as they are.
    #[default]
    Nhwc,
    /// Batch, channels, height, width, for every input and output of rank 4.
    Nchw,
}

impl FromStr for ImageLayout {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "nhwc" => Ok(Self::Nhwc),
            "nchw" => Ok(Self::Nchw),
            _ => bail!(Options, "the image layout is {name:?}, but must be nhwc or nchw"),
        }
    }
}

impl fmt::Display for ImageLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Nhwc { "nhwc" } else { "nchw" })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TensorFlowOptions {
    pub(super) layout: ImageLayout,
    pub(super) outputs: Vec<String>,
}

impl TensorFlowOptions {
    /// For a model in another format, on which they would have no effect.
    pub(super) fn check_unused(&self) -> Result<()> {
        const ONLY: &str = "only a TensorFlow graph takes that option, and this model is not one";
        let Self { layout, outputs } = self;
        ensure!(*layout == ImageLayout::Nhwc, Options, "the image layout is {layout}, but {ONLY}");
        ensure!(outputs.is_empty(), Options, "the output names are {outputs:?}, but {ONLY}");
        Ok(())
    }
}

const FREEZE: &str = "load it in TensorFlow, freeze it with `convert_variables_to_constants_v2`, and save \
                      `graph.as_graph_def()` as a binary .pb file";

/// Refuses the folder of a SavedModel by name, which a plain "is a directory" would not.
pub(super) fn check_path(path: &Path) -> Result<()> {
    let is_saved_model = ["saved_model.pb", "saved_model.pbtxt"].iter().any(|file| path.join(file).is_file());
    ensure!(!is_saved_model, Model, "{path:?} is a TensorFlow SavedModel, not a frozen graph; {FREEZE}");
    Ok(())
}

/// Whether the bytes start as a `GraphDef` does: with a node, which starts with its name and its operator.
pub(super) fn is_graph(bytes: &[u8]) -> bool {
    let operator = || {
        let (length, name) = field(1, field(1, bytes)?.1)?;
        field(2, name.get(length..)?)?.1.first()
    };
    operator().is_some_and(|&initial| initial.is_ascii_alphabetic() || initial == b'_')
}

/// Says what the bytes are, if they are one of TensorFlow's other files. They must have failed to be an ONNX model.
pub(super) fn other_file(bytes: &[u8]) -> Option<String> {
    // A `MetaGraphDef` starts with a description, and that with a list of operators.
    let is_meta_graph = field(1, bytes).and_then(|(_, description)| field(2, description)).is_some();
    let saved_graph = bytes.strip_prefix(b"\x08\x01").and_then(|rest| field(2, rest));
    let is_saved_model = saved_graph.is_some_and(|(_, graph)| field(1, graph).is_some())
        || bytes.starts_with(b"saved_model_schema_version:");
    let (what, advice) = if is_saved_model {
        ("a TensorFlow SavedModel", FREEZE)
    } else if bytes.trim_ascii_start().starts_with(b"node {") {
        ("a TensorFlow graph as text", "write it again with `tf.io.write_graph(..., as_text=False)`")
    } else if is_meta_graph {
        ("a TensorFlow MetaGraph, whose weights are in a checkpoint", FREEZE)
    } else {
        return None;
    };
    Some(format!("{what}, not an ONNX model or a binary frozen graph; {advice}"))
}

/// If the bytes start with this length-delimited protobuf field: its length, and everything from its contents on.
fn field(number: u8, bytes: &[u8]) -> Option<(usize, &[u8])> {
    let rest = bytes.strip_prefix(&[number << 3 | 2])?;
    let (digits, contents) = rest.split_at(rest.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1);
    let length = digits.iter().rfold(0u64, |length, digit| length << 7 | u64::from(digit & 0x7f));
    Some((length.try_into().ok()?, contents))
}

#[cfg(feature = "tf")]
mod graph {
    use std::collections::BTreeMap;

    use sardonyx_ir::onnx::proto::Bytes;
    use sardonyx_tf_import as import;

    use super::ImageLayout;
    use crate::{Dim, Dimension, Model, ParseOptions, Result};

    impl ParseOptions {
        pub(in crate::program) fn import_tensorflow(&self, bytes: Bytes) -> Result<Model> {
            import::import(bytes, &self.for_importer())
        }

        pub(in crate::program) fn survey_tensorflow(&self, bytes: Bytes) -> Result<BTreeMap<String, usize>> {
            import::unsupported_operators(bytes, &self.for_importer())
        }

        /// The importer needs ranks and fixed lengths at once. Names and ranges are applied later, as to any model.
        fn for_importer(&self) -> import::Options {
            let dim = |dimension: &Dimension| dimension.fixed().map_or(Dim::UNKNOWN, Dim::from);
            let shape =
                |(name, dimensions): (&String, &Vec<_>)| (name.clone(), dimensions.iter().map(dim).collect());
            let default = self.default_dimension.as_ref().filter(|_| self.dimensions.is_empty());
            let mut options = import::Options::default();
            options.channels_first = self.tensorflow.layout == ImageLayout::Nchw;
            options.input_shapes = self.shapes.iter().map(shape).collect();
            options.default_length = default.and_then(Dimension::fixed);
            options.outputs = self.tensorflow.outputs.clone();
            options
        }
    }
}

#[cfg(not(feature = "tf"))]
mod graph {
    use std::collections::BTreeMap;

    use sardonyx_ir::bail;
    use sardonyx_ir::onnx::proto::Bytes;

    use crate::{Model, ParseOptions, Result};

    impl ParseOptions {
        pub(in crate::program) fn import_tensorflow(&self, _: Bytes) -> Result<Model> {
            bail!(
                Unsupported,
                "the model is a TensorFlow graph, which needs the feature `tf` of the crate `sardonyx`"
            )
        }

        pub(in crate::program) fn survey_tensorflow(&self, bytes: Bytes) -> Result<BTreeMap<String, usize>> {
            self.import_tensorflow(bytes).map(|_| BTreeMap::new())
        }
    }
}
