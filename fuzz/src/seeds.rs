//! The inputs that fuzzing starts from, and that mutations borrow parts of.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sardonyx::Model;
use sardonyx::ir::Graph;
use sardonyx::ir::onnx::proto::{Message, ModelProto};

use crate::{Dice, FOLDER};

/// A seed's topic, such as its main operator, and its bytes.
pub(crate) type Seed = (String, Vec<u8>);

/// The folder that `xtask/python/fuzz_sources.py` filled, with files named `TOPIC-NUMBER`.
pub(crate) struct Sources(pub(crate) PathBuf);

impl Sources {
    pub(crate) fn files(&self, kind: &str) -> Vec<Seed> {
        let read = |(topic, path)| (topic, fs::read(path).unwrap());
        list(&self.0.join(kind)).into_iter().map(read).collect()
    }

    /// The graphs of the text cases, less those that test a refusal.
    pub(crate) fn text_models(&self) -> impl Iterator<Item = (String, Model)> {
        let parse =
            |(topic, text): Seed| Some((topic, Model::new(Graph::parse(str::from_utf8(&text).ok()?).ok()?)));
        self.files("text").into_iter().filter_map(parse)
    }

    /// The ONNX files, and the text cases that have no lowered form.
    pub(crate) fn onnx_files(&self) -> Vec<Seed> {
        let export = |(topic, model): (_, Model)| Some((topic, model.to_proto(None).ok()?.encode_to_vec()));
        self.files("onnx").into_iter().chain(self.text_models().filter_map(export)).collect()
    }

    /// A few of the ONNX models of each topic.
    pub(crate) fn some_onnx_models(&self) -> impl Iterator<Item = (String, Model)> {
        let files = self.files("onnx");
        let few =
            files.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.iter().step_by(alike.len() / 3 + 1));
        let import = |(topic, bytes): Seed| Some((topic, Model::from_bytes(bytes).ok()?));
        few.cloned().collect::<Vec<_>>().into_iter().filter_map(import)
    }
}

/// Sorted by topic.
fn list(folder: &Path) -> Vec<(String, PathBuf)> {
    let entry =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.rsplit_once('-')?.0.into(), entry.path()));
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).filter_map(entry).collect();
    files.sort();
    files
}

pub(crate) fn write(seeds: Vec<Seed>) {
    assert!(!seeds.is_empty(), "the sources gave no seed");
    for (number, (topic, bytes)) in seeds.iter().enumerate() {
        fs::write(FOLDER.join(format!("seeds/{topic}-{number}")), bytes).unwrap();
    }
}

/// A seed of this topic if there is one, else any.
pub(crate) fn donor(topic: &str, dice: &mut Dice) -> Vec<u8> {
    static SEEDS: LazyLock<Vec<(String, PathBuf)>> = LazyLock::new(|| list(&FOLDER.join("seeds")));
    let start = SEEDS.partition_point(|(known, _)| **known < *topic);
    let alike = &SEEDS[start..SEEDS.partition_point(|(known, _)| **known <= *topic)];
    let choice = if alike.is_empty() { &SEEDS[..] } else { alike };
    fs::read(&choice[dice.below(choice.len())].1).unwrap()
}

pub(crate) fn onnx_donor(topic: &str, dice: &mut Dice) -> Option<ModelProto> {
    ModelProto::decode(&donor(topic, dice)[..]).ok()
}
