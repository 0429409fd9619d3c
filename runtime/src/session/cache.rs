//! The cache of an `.sdx` file: each entry point's optimized graph, and what its kernels packed.
//!
//! A plan is built from the graph again, which is quick once its packers are given their results.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use sardonyx_ir::onnx::exact;
use sardonyx_ir::onnx::proto::Bytes;
use sardonyx_ir::ops::CustomOperators;
use sardonyx_ir::{Graph, error};
use sardonyx_kernels_cpu::{Format, PackedBytes, Record};
use serde::{Deserialize, Serialize};

use super::engine::Engine;
use super::executable::Executable;
use super::variants::{Variants, usual_graph};
use super::{Entry, Session};
use crate::file::{Archive, Saved, SavedCache, damaged};
use crate::options::log;
use crate::{Model, Module, Options, Port, Program, Result};

#[derive(Default, Serialize, Deserialize)]
struct Cache {
    entries: Vec<CachedEntry>,
    /// The sections of tensors that are read. A weight that is only packed is not among them.
    read: BTreeSet<usize>,
}

#[derive(Serialize, Deserialize)]
struct CachedEntry {
    /// The sections of models whose parameters are the ports. The first also has the metadata.
    ports: [usize; 2],
    graph: usize,
    packed: Vec<CachedRecord>,
}

#[derive(Serialize, Deserialize)]
struct CachedRecord {
    section: usize,
    /// The position in [`Format::ALL`].
    format: usize,
    shape: [usize; 3],
    /// The section and offset that it was packed from, unless a kernel prepared that.
    source: Option<(usize, usize)>,
}

/// Compiles the entry points, and adds the outcome to the archive.
pub(crate) fn add_cache(archive: &mut Archive, program: &Program, options: &Options) -> Result<SavedCache> {
    let (engine, mut cache) = (Engine::new(options)?, Cache::default());
    for module in program.modules.iter().filter(|module| module.is_entry_point) {
        cache.add(archive, module, &engine)?;
    }
    Ok(SavedCache { engine: engine.fingerprint(), section: archive.add_json(&cache)? })
}

fn graph_of(ports: Vec<Port>) -> Graph {
    let mut graph = Graph::default();
    for port in ports {
        graph.add_optional_input(port.name(), port.fact(), port.default_value().cloned());
    }
    graph
}

impl Cache {
    fn add(&mut self, archive: &mut Archive, module: &Module, engine: &Engine) -> Result<()> {
        let (mut custom, mut header) = (CustomOperators::default(), module.model.clone());
        let source = std::mem::replace(&mut header.graph, graph_of(module.parameters()));
        let mut add = |model: Model| archive.add_model(exact::encode(&model, true, &mut custom)?);
        let ports = [add(header)?, add(Model::new(graph_of(module.outputs())))?];
        let graph = add(Model::new(usual_graph(source, engine)?))?;
        self.read.extend(archive.model(ports[0])?.1);

        // The plan is built as it will be at loading, from the graph as it is read back.
        let (proto, weights) = archive.model(graph)?;
        let (executable, records) = Executable::build(exact::decode(&proto, &custom)?.graph, engine, None)?;
        let records = records.ok_or_else(|| error!(Internal, "the packed weights were not recorded"))?;
        let range = |&section: &usize| Ok((section, archive.section(section)?.as_ptr_range()));
        let ranges: Vec<_> = weights.iter().map(range).collect::<Result<_>>()?;
        let holders = |address: usize| {
            let holders = ranges
                .iter()
                .filter(move |(_, range)| (range.start.addr()..range.end.addr()).contains(&address));
            holders.map(move |(section, range)| (*section, address - range.start.addr()))
        };
        let locate = |&address: &usize| holders(address).next().filter(|_| holders(address).count() == 1);

        let mut unread: BTreeSet<_> = records
            .iter()
            .flat_map(|record| &record.sources)
            .filter_map(locate)
            .map(|(section, _)| section)
            .collect();
        for tensor in executable.plan.constants().into_iter().filter_map(|tensor| tensor.to_raw_data().ok()) {
            for (section, _) in holders(tensor.as_ptr().addr()) {
                unread.remove(&section);
            }
        }
        self.read.extend(weights.iter().filter(|section| !unread.contains(section)));

        let save = |record: Record| CachedRecord {
            source: record.sources.first().and_then(locate),
            section: archive.add(Bytes::from_owner(record.bytes)),
            format: record.format as usize,
            shape: record.shape,
        };
        let packed: Vec<_> = records.into_iter().map(save).collect();
        self.read.extend(packed.iter().map(|record| record.section));
        self.entries.push(CachedEntry { ports, graph, packed });
        Ok(())
    }
}

impl CachedRecord {
    fn load(&self, archive: &Archive) -> Result<Record> {
        let address = |(section, offset)| Ok(archive.section(section)?.as_ptr().addr().wrapping_add(offset));
        Ok(Record {
            bytes: PackedBytes::new(archive.section(self.section)?.clone())
                .map_err(|cause| error!(OutOfMemory, "{cause}"))?,
            format: *Format::ALL
                .get(self.format)
                .ok_or_else(|| damaged("packed weights have an unknown format"))?,
            shape: self.shape,
            sources: self.source.into_iter().map(address).collect::<Result<_>>()?,
        })
    }
}

/// A run is checked against the ports, and the kernels rely on that, so each graph of a file must agree with them.
fn check_ports<'a>(graph: &Graph, inputs: impl Iterator<Item = &'a Port>, outputs: &[Port]) -> Result<()> {
    // In text, all unnamed dimensions look alike.
    let parameters = graph.inputs().iter().map(|input| graph.fact(input.value).to_string());
    let agrees =
        parameters.eq(inputs.map(|port| port.fact().to_string())) && graph.outputs().len() == outputs.len();
    if agrees { Ok(()) } else { Err(damaged("a graph has other inputs or outputs than its cache lists")) }
}

impl CachedEntry {
    /// Gives `None` if the kernels do not ask for what was packed.
    fn load(&self, saved: &Arc<Saved>, position: usize, engine: &Engine) -> Result<Option<Entry>> {
        let read = |section| exact::decode(&saved.archive.model(section)?.0, &saved.custom);
        let replay = self.packed.iter().map(|record| record.load(&saved.archive)).collect::<Result<_>>()?;
        let (module, mut model, file) =
            (&saved.manifest.modules[position], read(self.ports[0])?, saved.clone());
        let graphs = [std::mem::take(&mut model.graph), read(self.ports[1])?.graph];
        let ports = graphs.map(|graph| Port::inputs_of(&graph, &module.bounds));
        model.opsets.clone_from(&module.source_opsets);

        let graph = read(self.graph)?.graph;
        check_ports(&graph, ports[0].iter().filter(|port| port.default_value().is_none()), &ports[1])?;
        let (usual, Some(_)) = Executable::build(graph, engine, Some(replay))? else { return Ok(None) };
        let [inputs, outputs] = ports.clone();
        let source = move || {
            let graph = file.module(position)?.model.graph;
            check_ports(&graph, inputs.iter(), &outputs).map(|()| graph)
        };
        let variants = Variants::new(usual, Some(Box::new(source)));
        Entry::new(module.name.clone(), ports, model, module.bounds.clone(), variants, engine).map(Some)
    }
}

impl Session {
    /// The session in a file's cache, if it has one for this engine.
    pub(crate) fn from_cache(
        saved: &Arc<Saved>,
        path: Option<&Path>,
        options: &Options,
    ) -> Result<Option<Self>> {
        let Some(stated) = &saved.manifest.cache else { return Ok(None) };
        let engine = Engine::new(options)?;
        let (theirs, ours) = (&stated.engine, engine.fingerprint());
        if *theirs != ours {
            log!(
                options,
                WARN,
                "the file's cache is for {theirs}, not for {ours}, so the program is compiled again"
            );
            return Ok(None);
        }
        let cache: Cache = saved.archive.json(stated.section)?;
        saved.archive.verify(&Vec::from_iter(cache.read), Some(engine.cpu.threads()))?;
        let modules = &saved.manifest.modules;
        let positions: Vec<_> =
            (0..modules.len()).filter(|&position| modules[position].entry_point).collect();
        if positions.len() != cache.entries.len() {
            return Err(damaged("its cache has other entry points than its manifest"));
        }
        let entries =
            cache.entries.iter().zip(positions).map(|(entry, position)| entry.load(saved, position, &engine));
        let Some(entries) = entries.collect::<Result<_>>()? else {
            log!(
                options,
                WARN,
                "the file's cache does not suit the kernels, so the program is compiled again"
            );
            return Ok(None);
        };
        Ok(Some(Self::of(engine, entries, saved.manifest.tag.clone(), path.map(Path::to_owned), true)))
    }
}
