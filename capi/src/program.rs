//! Programs, and their files.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sardonyx::{Result, SaveOptions};
use serde_json::json;

use crate::module::{Module, Numbering};
use crate::options::{Options, read};

/// Shared with the handles of its modules, so that they can be destroyed in any order.
#[derive(Clone)]
pub(crate) struct Program(Arc<Mutex<(sardonyx::Program, Numbering)>>);

impl Program {
    pub(crate) fn new(program: sardonyx::Program) -> Self {
        Self(Arc::new(Mutex::new((program, Numbering::new()))))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, (sardonyx::Program, Numbering)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The program as it is now, sharing its weights, for work that need not hold the lock.
    pub(crate) fn snapshot(&self) -> sardonyx::Program {
        self.lock().0.clone()
    }
}

api!(
    /// A program with an empty main module.
    #[gives(program)]
    fn sardonyx_program_create() -> Result<Program> {
        Ok(Program::new(sardonyx::Program::new()))
    }

    /// Reads an ONNX file, a TensorFlow frozen graph, an .sdx file or a compiled library, with options for reading.
    /// The weights are mapped, so the file must not be rewritten in place while they are in use.
    #[gives(program)]
    fn sardonyx_program_open(path: &Path, options: Option<&Options>) -> Result<Program> {
        read(options, |options| options.parsing())?.open(path).map(Program::new)
    }

    /// Likewise from a copy of a file's bytes.
    #[gives(program)]
    fn sardonyx_program_parse(#[count(size)] data: &[u8], options: Option<&Options>) -> Result<Program> {
        read(options, |options| options.parsing())?.parse(data.to_vec()).map(Program::new)
    }

    /// A copy, which shares the weights.
    #[gives(copy)]
    fn sardonyx_program_clone(program: &Program) -> Result<Program> {
        Ok(Program::new(program.snapshot()))
    }

    /// Writes an .sdx file, atomically. Its options are "json" and "cache" and, with "cache", those for compiling.
    fn sardonyx_program_save(program: &Program, path: &Path, options: Option<&Options>) -> Result<()> {
        let options = read(options, |options| {
            let save = SaveOptions::new().json(options.get("json")?.unwrap_or(false));
            Ok(if options.get("cache")? == Some(true) {
                save.compiled_for(&options.compiling()?)
            } else {
                save
            })
        })?;
        program.snapshot().save(path, &options)
    }

    /// The module of this name or, without one, the main module.
    #[gives(module)]
    fn sardonyx_program_module(program: &Program, name: Option<&str>) -> Result<Module> {
        Module::find(program, name)
    }

    /// Adds an empty module, or a copy of one from any program. Sessions can run it if it is an entry point. A copy
    /// has instructions of its own.
    #[gives(module)]
    fn sardonyx_program_add_module(
        program: &mut Program,
        name: &str,
        is_entry_point: bool,
        source: Option<&Module>,
    ) -> Result<Module> {
        let mut module = source.map(Module::snapshot).unwrap_or_default();
        // A plain copy would take an instruction that is later added to its source for one of its own.
        module.set_model(module.model().clone());
        if is_entry_point {
            program.lock().0.add_entry_point(name, module)?;
        } else {
            program.lock().0.add_module(name, module)?;
        }
        Module::find(program, Some(name))
    }

    /// Gives a module another name. Its handles stay valid.
    fn sardonyx_program_rename_module(program: &mut Program, name: &str, new_name: &str) -> Result<()> {
        program.lock().0.rename(name, new_name)
    }

    /// Sets the label that the option "tag" checks when the saved program is read.
    fn sardonyx_program_set_tag(program: &mut Program, tag: &str) -> Result<()> {
        program.lock().0.set_tag(tag);
        Ok(())
    }

    /// An object with "tag", and the names of the "modules" and "entry_points".
    #[gives(json)]
    fn sardonyx_program_describe(program: &Program) -> Result<String> {
        let (program, _) = &*program.lock();
        let modules: Vec<_> = program.modules().iter().map(sardonyx::Module::name).collect();
        Ok(json!({"tag": program.tag(), "modules": modules, "entry_points": program.entry_points()})
            .to_string())
    }

    /// Whether the tags and modules are the same.
    #[gives(equal)]
    fn sardonyx_program_equal(program: &Program, other: &Program) -> Result<bool> {
        Ok(program.snapshot() == other.snapshot())
    }

    /// The modules' graphs, for people to read.
    #[gives(text)]
    fn sardonyx_program_to_string(program: &Program) -> Result<String> {
        Ok(program.lock().0.to_string())
    }
);
