//! Numbered sections with checksums. The last is the manifest.

use std::collections::HashMap;

use sardonyx_ir::onnx::proto::tensor_proto::DataLocation;
use sardonyx_ir::onnx::proto::{Bytes, GraphProto, Message, ModelProto, StringStringEntryProto, TensorProto};
use sardonyx_ir::{ensure, error};
use sardonyx_kernels_cpu::ThreadPool;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Smaller tensors stay in their graph.
const LEAST_SECTION_BYTES: usize = 1024;
/// The bytes that one task checks.
const TASK_BYTES: usize = 4 << 20;
const SECTION_KEY: &str = "section";

pub(super) struct Section {
    pub(super) bytes: Bytes,
    pub(super) checksum: u32,
}

#[derive(Default)]
pub(crate) struct Archive {
    pub(super) sections: Vec<Section>,
    /// The sections that have been added, by checksum.
    added: HashMap<u32, usize>,
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Model, "the .sdx file is damaged: {cause}")
}

impl Archive {
    pub(super) fn of(sections: Vec<Section>) -> Self {
        Self { sections, ..Self::default() }
    }

    /// Adds a section unless there is an equal one, and returns its number.
    pub(crate) fn add(&mut self, bytes: Bytes) -> usize {
        let checksum = crc32fast::hash(&bytes);
        if let Some(&known) = self.added.get(&checksum).filter(|&&known| self.sections[known].bytes == bytes)
        {
            return known;
        }
        self.added.insert(checksum, self.sections.len());
        self.sections.push(Section { bytes, checksum });
        self.sections.len() - 1
    }

    pub(crate) fn add_json(&mut self, value: &impl Serialize) -> Result<usize> {
        Ok(self.add(serde_json::to_vec(value).map_err(|cause| error!(Internal, "{cause}"))?.into()))
    }

    /// Adds a model, with each large tensor as a section of its own.
    pub(crate) fn add_model(&mut self, mut model: ModelProto) -> Result<usize> {
        for tensor in
            initializers(&mut model).into_iter().filter(|tensor| tensor.raw_data.len() >= LEAST_SECTION_BYTES)
        {
            let value = self.add(std::mem::take(&mut tensor.raw_data)).to_string();
            tensor.external_data = vec![StringStringEntryProto { key: SECTION_KEY.into(), value }];
            tensor.set_data_location(DataLocation::External);
        }
        let bytes = Bytes::from(model.encode_to_vec());
        ModelProto::decode(bytes.clone())
            .map_err(|cause| error!(Unsupported, "the graph could not be read back: {cause}"))?;
        Ok(self.add(bytes))
    }

    /// A section, which the caller has [verified](Self::verify) or will not read.
    pub(crate) fn section(&self, number: usize) -> Result<&Bytes> {
        let section =
            self.sections.get(number).ok_or_else(|| damaged(format!("it has no section {number}")))?;
        Ok(&section.bytes)
    }

    /// The value in a section, which is verified.
    pub(crate) fn json<T: DeserializeOwned>(&self, number: usize) -> Result<T> {
        self.verify(&[number], Some(1))?;
        serde_json::from_slice(self.section(number)?)
            .map_err(|cause| damaged(format!("section {number}: {cause}")))
    }

    /// The model in a section, which is verified, and the sections of its tensors, which are not.
    pub(crate) fn model(&self, number: usize) -> Result<(ModelProto, Vec<usize>)> {
        self.verify(&[number], Some(1))?;
        let mut model = ModelProto::decode(self.section(number)?.clone()).map_err(damaged)?;
        let mut sections = Vec::new();
        for tensor in initializers(&mut model).into_iter().filter(|tensor| tensor.is_external()) {
            let entry =
                std::mem::take(&mut tensor.external_data).into_iter().find(|entry| entry.key == SECTION_KEY);
            let section = entry.and_then(|entry| entry.value.parse().ok());
            let section =
                section.ok_or_else(|| damaged(format!("tensor {:?} has no section", tensor.name)))?;
            tensor.raw_data = self.section(section)?.clone();
            tensor.set_data_location(DataLocation::Default);
            sections.push(section);
        }
        sections.sort_unstable();
        sections.dedup();
        Ok((model, sections))
    }

    /// Compares sections with their checksums, on so many threads or else on all cores.
    pub(crate) fn verify(&self, numbers: &[usize], threads: Option<usize>) -> Result<()> {
        let sections: Vec<_> = numbers.iter().map(|&number| self.section(number)).collect::<Result<_>>()?;
        let chunks = sections.iter().flat_map(|bytes| bytes.chunks(TASK_BYTES));
        let mut tasks: Vec<_> = chunks.map(|chunk| (chunk, crc32fast::Hasher::new())).collect();
        let worthwhile = sections.iter().map(|bytes| bytes.len()).sum::<usize>() / TASK_BYTES + 1;
        let pool = ThreadPool::new(threads.unwrap_or_else(ThreadPool::default_threads).min(worthwhile));
        let pool = pool.map_err(|cause| error!(Options, "cannot start threads: {cause}"))?;
        pool.for_each_chunk(&mut tasks, 1, |_, task| {
            task.iter_mut().for_each(|(chunk, hasher)| hasher.update(chunk))
        });

        let mut parts = tasks.iter();
        for (&number, bytes) in numbers.iter().zip(sections) {
            let mut whole = crc32fast::Hasher::new();
            parts.by_ref().take(bytes.len().div_ceil(TASK_BYTES)).for_each(|(_, part)| whole.combine(part));
            let (found, stated) = (whole.finalize(), self.sections[number].checksum);
            ensure!(
                found == stated,
                Model,
                "{}",
                damaged(format!("section {number} has checksum {found}, not {stated}"))
            );
        }
        Ok(())
    }
}

fn initializers(model: &mut ModelProto) -> Vec<&mut TensorProto> {
    let (mut found, mut graphs) = (Vec::new(), Vec::from_iter(model.graph.as_mut()));
    while let Some(GraphProto { initializer, node, .. }) = graphs.pop() {
        found.extend(initializer);
        graphs.extend(
            node.iter_mut().flat_map(|node| &mut node.attribute).filter_map(|attribute| attribute.g.as_mut()),
        );
    }
    found
}
