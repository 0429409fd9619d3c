//! `.sdx` files, which `docs/format.md` describes: the portable part. The cache is the session's.

mod archive;
mod encoding;
mod library;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

pub(crate) use archive::{Archive, damaged};
pub use library::names_library;
use sardonyx_ir::onnx::exact;
use sardonyx_ir::onnx::proto::{Bytes, write_atomically};
use sardonyx_ir::ops::CustomOperators;
use sardonyx_ir::{ensure, error};
use serde::{Deserialize, Serialize};

use crate::program::Bounds;
use crate::{Module, Options, Program, Result};

/// How a [`Program`] is saved.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    json: bool,
    cache: Option<Options>,
}

impl SaveOptions {
    /// The defaults: a binary file without a cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the file is JSON, which is larger and cannot be mapped.
    pub fn json(self, json: bool) -> Self {
        Self { json, ..self }
    }

    /// Adds the optimized graphs and the packed weights, for [`ParseOptions::load`](crate::ParseOptions::load) with
    /// these options on such a machine.
    pub fn compiled_for(self, options: &Options) -> Self {
        Self { cache: Some(options.clone()), ..self }
    }

    fn write(&self, archive: &Archive, out: &mut dyn Write) -> io::Result<()> {
        if self.json { archive.write_json(out) } else { archive.write_binary(out) }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) tag: Option<String>,
    /// The main module first.
    pub(crate) modules: Vec<SavedModule>,
    pub(crate) cache: Option<SavedCache>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedModule {
    pub(crate) name: String,
    pub(crate) entry_point: bool,
    section: usize,
    pub(crate) source_opsets: BTreeMap<String, i64>,
    #[serde(rename = "limits")]
    pub(crate) bounds: Bounds,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCache {
    /// Only an engine that describes itself so reads the section.
    pub(crate) engine: String,
    pub(crate) section: usize,
}

impl Program {
    /// Writes an `.sdx` file. The write is atomic, and may replace the file that the program was read from.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        ensure!(
            !names_library(path.as_ref()),
            Options,
            "{:?} is named as a shared library, but would be an .sdx file; `sardonyx compile` makes libraries",
            path.as_ref()
        );
        let archive = self.archive(options)?;
        Ok(write_atomically(path.as_ref(), &mut |file| options.write(&archive, file))?)
    }

    /// The bytes that [`save`](Self::save) would write.
    pub fn to_bytes(&self, options: &SaveOptions) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        options.write(&self.archive(options)?, &mut bytes).map_err(|cause| error!(Io, "{cause}"))?;
        Ok(bytes)
    }

    fn archive(&self, options: &SaveOptions) -> Result<Archive> {
        self.check_main()?;
        let (mut archive, mut custom) = (Archive::default(), CustomOperators::default());
        let save = |module: &Module| {
            Ok(SavedModule {
                name: module.name.clone(),
                entry_point: module.is_entry_point,
                section: archive.add_model(exact::encode(&module.model, false, &mut custom)?)?,
                source_opsets: module.model.opsets.clone(),
                bounds: module.bounds.clone(),
            })
        };
        let modules = self.modules.iter().map(save).collect::<Result<_>>()?;
        let cache =
            options.cache.as_ref().map(|options| crate::session::add_cache(&mut archive, self, options));
        archive.add_json(&Manifest { tag: self.tag.clone(), modules, cache: cache.transpose()? })?;
        Ok(archive)
    }
}

/// An open `.sdx` file, of which only the manifest has been read.
pub(crate) struct Saved {
    pub(crate) archive: Archive,
    pub(crate) manifest: Manifest,
    pub(crate) custom: CustomOperators,
}

impl Saved {
    /// Gives `None` for a file of another kind.
    pub(crate) fn read(bytes: &Bytes, custom: &CustomOperators) -> Result<Option<Self>> {
        let Some(archive) = Archive::read(bytes)? else { return Ok(None) };
        let manifest: Manifest = archive.json(archive.sections.len().saturating_sub(1))?;
        if !manifest.modules.first().is_some_and(|main| main.entry_point) {
            return Err(damaged("it has no main module"));
        }
        Ok(Some(Self { archive, manifest, custom: custom.clone() }))
    }

    pub(crate) fn module(&self, position: usize) -> Result<Module> {
        let saved = &self.manifest.modules[position];
        let (proto, weights) = self.archive.model(saved.section)?;
        self.archive.verify(&weights, None)?;
        let mut module = Module::from(exact::decode(&proto, &self.custom)?);
        (module.name, module.is_entry_point) = (saved.name.clone(), saved.entry_point);
        (module.model.opsets, module.bounds) = (saved.source_opsets.clone(), saved.bounds.clone());
        Ok(module)
    }

    pub(crate) fn program(&self) -> Result<Program> {
        let modules =
            (0..self.manifest.modules.len()).map(|position| self.module(position)).collect::<Result<_>>()?;
        Ok(Program { modules, tag: self.manifest.tag.clone(), path: None })
    }
}
