//! `sardonyx compile`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sardonyx::{Program, SaveOptions};
use serde_json::json;

use crate::engine::Compiler;
use crate::library::{Runtime, is_library};
use crate::table::{printable, scaled};
use crate::{files, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx compile model.onnx -o model.sdx
  sardonyx compile model.onnx -o model.so
  sardonyx compile encoder.onnx decoder.onnx -o both.sdx --tag v2")]
pub(crate) struct Compile {
    /// ONNX, TensorFlow or .sdx files. Each of several becomes an entry point, named after its file or as in NAME=FILE
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The .sdx file to write. Ending in .json it is text, and in .so a shared library that also holds the engine
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// A label that can be checked when the file is loaded
    #[arg(long)]
    tag: Option<String>,
    /// Leave out the cache
    #[arg(long, conflicts_with_all = ["threads", "opt_level", "device", "precision"])]
    #[arg(conflicts_with_all = ["fast_math", "exhaustive_tuning", "strict"])]
    portable: bool,
    /// Print what was written as JSON
    #[arg(long)]
    json: bool,
    /// The libsardonyx.so to make a library from [default: SARDONYX_RUNTIME, or beside this command, or in ../lib]
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    #[command(flatten)]
    compiler: Compiler,
    #[command(flatten)]
    reading: crate::reading::Reading,
}

impl Compile {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let (ending, path) = (files::extension(&self.output), self.output.display());
        ensure!(
            !["onnx", "pb"].contains(&&*ending),
            "{path} would not be what its name says; end it in .sdx, or see `sardonyx optimize`"
        );
        let runtime = self.runtime()?;
        let mut program = self.open(&self.models[0])?;
        for model in &self.models[1..] {
            let other = self.open(model)?;
            for name in other.entry_points() {
                let added = program.add_entry_point(name, other.module(name)?.clone());
                added.with_context(|| format!("cannot add {}; name it as in NAME=FILE", model.display()))?;
            }
        }
        self.tag.iter().for_each(|tag| program.set_tag(tag));
        let options = SaveOptions::new().json(ending == "json");
        let options = if self.portable { options } else { options.compiled_for(&self.compiler.options()) };
        match runtime {
            Some(mut runtime) => {
                program.tag().map(|tag| runtime.set_tag(tag)).transpose()?;
                runtime.write(&self.output, &program.to_bytes(&options)?)?;
            }
            None => program.save(&self.output, &options)?,
        }
        let (bytes, names) = (self.output.metadata()?.len(), program.entry_points());
        if self.json {
            let report = json!({ "output": path.to_string(), "bytes": bytes, "entry_points": names });
            return terminal::print_json(out, &report);
        }
        let (size, names) = (scaled(bytes, "B"), printable(&names.join(", ")));
        Ok(writeln!(out, "wrote {path} ({size}) with entry points {names}")?)
    }

    /// The engine that goes into the output, if that is a library.
    fn runtime(&self) -> Result<Option<Runtime>> {
        if !is_library(&self.output)? {
            ensure!(self.runtime.is_none(), "--runtime is for an output that ends in .so");
            return Ok(None);
        }
        let runtime = Runtime::find(self.runtime.clone())?;
        if !self.portable {
            runtime.check_build()?;
        }
        Ok(Some(runtime))
    }

    fn open(&self, model: &Path) -> Result<Program> {
        let named = model.to_str().and_then(|text| text.split_once('=')).filter(|_| !model.exists());
        let mut program =
            self.reading.parse_options().open(named.map_or(model, |(_, path)| Path::new(path)))?;
        let main = program.main().name().to_owned();
        if let Some((name, _)) = named {
            program.rename(&main, name)?;
        } else if self.models.len() > 1 && main == Program::MAIN {
            program.rename(&main, &model.file_stem().unwrap_or_default().to_string_lossy())?;
        }
        Ok(program)
    }
}
