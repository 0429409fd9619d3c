//! A program that is ready to run.

mod cache;
mod device;
mod engine;
mod executable;
mod housekeeping;
mod optimized;
mod queue;
mod run;
mod state;
mod statistics;
mod variants;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use cache::add_cache;
pub use queue::{Pending, Queue};
use sardonyx_ir::{ensure, error};
pub use state::State;
pub use statistics::{Instrumentation, Latency, Memory, NodeTime};

use self::engine::Engine;
use self::housekeeping::RunCount;
use self::statistics::Recorder;
use self::variants::Variants;
use crate::port::signature;
use crate::program::Bounds;
use crate::{Model, Module, Options, ParseOptions, Port, Program, Result, Target};

/// A compiled program, at one of its entry points.
///
/// Any number of threads may run it at once, at any shapes that the model allows. Clones share everything.
#[derive(Clone)]
pub struct Session {
    shared: Arc<Shared>,
    selected: usize,
}

struct Shared {
    engine: Engine,
    entries: Vec<Entry>,
    tag: Option<String>,
    path: Option<PathBuf>,
    is_from_cache: bool,
    queue: Queue,
    runs: RunCount,
}

/// A compiled entry point.
struct Entry {
    name: String,
    inputs: Vec<Port>,
    outputs: Arc<[Port]>,
    /// Without its graph.
    model: Model,
    bounds: Bounds,
    variants: Variants,
    recorder: Mutex<Recorder>,
}

/// What these locks guard is whole between any two statements, so a panic elsewhere does it no harm.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Entry {
    fn compile(module: Module, engine: &Engine) -> Result<Self> {
        let ports = [module.parameters(), module.outputs()];
        let Module { name, mut model, bounds, .. } = module;
        let variants = Variants::compile(std::mem::take(&mut model.graph), engine)?;
        Self::new(name, ports, model, bounds, variants, engine)
    }

    fn new(
        name: String,
        [inputs, outputs]: [Vec<Port>; 2],
        model: Model,
        bounds: Bounds,
        variants: Variants,
        engine: &Engine,
    ) -> Result<Self> {
        ensure!(!outputs.is_empty(), Model, "{name:?} has no outputs");
        if engine.options.arena {
            variants.usual.prepare(&bounds, engine.limits)?;
        }
        Ok(Self {
            name,
            inputs,
            outputs: outputs.into(),
            model,
            bounds,
            variants,
            recorder: Mutex::default(),
        })
    }
}

impl Session {
    /// Reads and compiles a model file with the default options. See [`ParseOptions::load`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ParseOptions::new().load(path, &Options::new())
    }

    /// Compiles every entry point of a [`Program`], or a [`Model`], and selects the default one.
    pub fn new(program: impl Into<Program>, options: &Options) -> Result<Self> {
        Self::compile(program.into(), options)
    }

    fn compile(program: Program, options: &Options) -> Result<Self> {
        program.check_main()?;
        let Program { modules, tag, path, .. } = program;
        let engine = Engine::new(options)?;
        let entries = modules.into_iter().filter(|module| module.is_entry_point);
        let entries = entries.map(|module| Entry::compile(module, &engine)).collect::<Result<_>>()?;
        Ok(Self::of(engine, entries, tag, path, false))
    }

    fn of(
        engine: Engine,
        entries: Vec<Entry>,
        tag: Option<String>,
        path: Option<PathBuf>,
        is_from_cache: bool,
    ) -> Self {
        let queue = Queue::new(engine.gpu.as_ref().map(|gpu| gpu.stream()));
        Self {
            shared: Arc::new(Shared {
                engine,
                entries,
                tag,
                path,
                is_from_cache,
                queue,
                runs: RunCount::default(),
            }),
            selected: 0,
        }
    }

    fn entry(&self) -> &Entry {
        &self.shared.entries[self.selected]
    }

    /// The names of the entry points, the default one first.
    pub fn entry_points(&self) -> Vec<&str> {
        self.shared.entries.iter().map(|entry| &*entry.name).collect()
    }

    /// The name of the entry point that this session runs.
    pub fn entry_point(&self) -> &str {
        &self.entry().name
    }

    /// The same compiled program at another entry point.
    pub fn select(&self, entry_point: &str) -> Result<Self> {
        let names = self.entry_points();
        let unknown = || {
            error!(Options, "the program has no entry point {entry_point:?}; its entry points are {names:?}")
        };
        let selected = names.iter().position(|name| *name == entry_point).ok_or_else(unknown)?;
        Ok(Self { shared: self.shared.clone(), selected })
    }

    /// The inputs, in the model's order. Those that are not [required](Port::is_required) may be left out.
    pub fn inputs(&self) -> &[Port] {
        &self.entry().inputs
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[Port] {
        &self.entry().outputs
    }

    /// The inputs that have no default, as in `[{"name":"image","type":"f32","dims":[-1,28,28]}]`.
    pub fn input_signature(&self) -> String {
        signature(self.inputs().iter().filter(|port| port.default_value().is_none()))
    }

    /// The outputs, in the form of [`input_signature`](Self::input_signature).
    pub fn output_signature(&self) -> String {
        signature(self.outputs().iter())
    }

    /// The model's producer, opsets, description and metadata. Its graph is empty.
    pub fn metadata(&self) -> &Model {
        &self.entry().model
    }

    /// The file that the program was read from.
    pub fn model_path(&self) -> Option<&Path> {
        self.shared.path.as_deref()
    }

    /// Whether it was mapped from the cache of an `.sdx` file, and so was neither optimized nor packed.
    pub fn is_from_cache(&self) -> bool {
        self.shared.is_from_cache
    }

    /// The program's [tag](Program::tag).
    pub fn tag(&self) -> Option<&str> {
        self.shared.tag.as_deref()
    }

    /// Where it runs, which is never [`Target::Auto`].
    pub fn target(&self) -> Target {
        self.shared.engine.device.target
    }

    /// The compiled steps with their kernels and buffers, for people to read.
    pub fn plan(&self) -> impl fmt::Display {
        &self.entry().variants.usual.plan
    }

    /// The instruction set of the CPU's kernels, such as `avx2`.
    pub fn isa(&self) -> &'static str {
        self.shared.engine.cpu.isa().name()
    }

    /// How many threads share the work of an operator.
    pub fn threads(&self) -> usize {
        self.shared.engine.cpu.threads()
    }

    fn executables(&self) -> impl Iterator<Item = Arc<executable::Executable>> {
        self.shared.entries.iter().flat_map(|entry| entry.variants.all())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Session({}: {} -> {})",
            self.entry_point(),
            self.input_signature(),
            self.output_signature()
        )
    }
}
