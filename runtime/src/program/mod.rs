//! Programs: what is built or parsed, and then compiled.

mod bounds;
mod edit;
mod lineage;
mod module;
mod operation;
mod parse;
mod tensorflow;

use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use bounds::Bounds;
pub use module::{Instruction, InstructionKind, Module};
pub use operation::Operation;
pub use parse::ParseOptions;
use sardonyx_ir::{ensure, error};
pub use tensorflow::ImageLayout;

use crate::{Model, Result};

/// Named modules, of which some are entry points that a [`Session`](crate::Session) can run.
///
/// ```
/// use sardonyx::{DType, Options, Program, Session, Shape, Tensor};
///
/// let mut program = Program::new();
/// let main = program.main_mut();
/// let x = main.add_parameter("x", &Shape::new(DType::F32, ["n"]))?;
/// let y = main.add_instruction("Neg", [x])?;
/// main.add_return("y", y)?;
///
/// let outputs = Session::new(program, &Options::new())?.run([("x", Tensor::vector([1f32, -2.]))])?;
/// assert_eq!(outputs.tensor("y")?, &Tensor::vector([-1f32, 2.]));
/// # Ok::<(), sardonyx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    /// The main module first.
    pub(crate) modules: Vec<Module>,
    pub(crate) tag: Option<String>,
    pub(crate) path: Option<PathBuf>,
}

impl Program {
    /// The name of a main module that has not been renamed.
    pub const MAIN: &str = "run_main_graph";

    /// A program with an empty main module.
    pub fn new() -> Self {
        Model::new(Default::default()).into()
    }

    /// Reads a model file, which is recognised by its content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ParseOptions::new().open(path)
    }

    /// The main module, which is the default entry point.
    pub fn main(&self) -> &Module {
        &self.modules[0]
    }

    /// The main module, for building.
    pub fn main_mut(&mut self) -> &mut Module {
        &mut self.modules[0]
    }

    /// The main module, without the others.
    pub fn into_main(mut self) -> Module {
        self.modules.swap_remove(0)
    }

    /// The modules, the main one first.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The module of this name.
    pub fn module(&self, name: &str) -> Result<&Module> {
        Ok(&self.modules[self.position(name)?])
    }

    /// The module of this name, for building.
    pub fn module_mut(&mut self, name: &str) -> Result<&mut Module> {
        let position = self.position(name)?;
        Ok(&mut self.modules[position])
    }

    /// Adds a module that is not an entry point, such as a branch or a loop's body.
    pub fn add_module(&mut self, name: &str, module: impl Into<Module>) -> Result<&mut Module> {
        self.add(name, module.into(), false)
    }

    /// Adds a module that sessions can run. Weights that entry points have in common are held once.
    pub fn add_entry_point(&mut self, name: &str, module: impl Into<Module>) -> Result<&mut Module> {
        self.add(name, module.into(), true)
    }

    /// Gives a module another name.
    pub fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        if name != new_name {
            self.check_unused(new_name)?;
        }
        self.module_mut(name)?.name = new_name.to_owned();
        Ok(())
    }

    /// The names of the entry points, the default one first.
    pub fn entry_points(&self) -> Vec<&str> {
        self.modules.iter().filter(|module| module.is_entry_point).map(Module::name).collect()
    }

    /// The label that [`ParseOptions::tag`] checks when the saved program is read.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// Sets the [tag](Self::tag).
    pub fn set_tag(&mut self, tag: &str) {
        self.tag = Some(tag.to_owned());
    }

    /// [`main_mut`](Self::main_mut) lets a caller put any module in the main one's place.
    pub(crate) fn check_main(&self) -> Result<()> {
        ensure!(
            self.main().is_entry_point,
            Options,
            "the main module was replaced by one that is not an entry point; use Program::from(module)"
        );
        Ok(())
    }

    fn add(&mut self, name: &str, mut module: Module, is_entry_point: bool) -> Result<&mut Module> {
        self.check_unused(name)?;
        (module.name, module.is_entry_point) = (name.to_owned(), is_entry_point);
        self.modules.push(module);
        self.module_mut(name)
    }

    fn check_unused(&self, name: &str) -> Result<()> {
        ensure!(!name.is_empty(), Options, "a module needs a name");
        ensure!(self.position(name).is_err(), Options, "the program already has a module {name:?}");
        Ok(())
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.modules.iter().position(|module| module.name == name).ok_or_else(|| {
            let names: Vec<_> = self.modules.iter().map(Module::name).collect();
            error!(Options, "the program has no module {name:?}; its modules are {names:?}")
        })
    }
}

impl Default for Program {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Module> for Program {
    fn from(mut main: Module) -> Self {
        (main.name, main.is_entry_point) = (Self::MAIN.to_owned(), true);
        Self { modules: vec![main], tag: None, path: None }
    }
}

impl From<Model> for Program {
    fn from(model: Model) -> Self {
        Module::from(model).into()
    }
}

/// Programs are equal when their tags and modules are, wherever they were read from.
impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.tag == other.tag && self.modules == other.modules
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.modules.iter().try_for_each(|module| writeln!(f, "# {:?}\n{module}", module.name))
    }
}
