//! Reading a program from a model file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sardonyx_ir::onnx::proto::{Bytes, ModelProto, map_file, read_file};
use sardonyx_ir::ops::CustomOperators;
use sardonyx_ir::{Input, bail, ensure, error};

use super::tensorflow::{self, ImageLayout, TensorFlowOptions};
use super::{Bounds, Module, Program};
use crate::file::Saved;
use crate::{CustomOperator, Dim, Dimension, Fact, Limits, Model, Options, Result, Session};

/// How a model is read.
///
/// ```no_run
/// # use sardonyx::{Dimension, ParseOptions};
/// let batch = Dimension::from(1..=32).preferring([8]);
/// let program = ParseOptions::new().dimension("batch", batch).loop_limit(1000).open("model.onnx")?;
/// # Ok::<(), sardonyx::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ParseOptions {
    pub(super) shapes: BTreeMap<String, Vec<Dimension>>,
    pub(super) dimensions: BTreeMap<String, Dimension>,
    pub(super) default_dimension: Option<Dimension>,
    default_loop_trips: Option<u64>,
    most_loop_trips: Option<u64>,
    external_data: Option<PathBuf>,
    copies_files: bool,
    limits: Option<Limits>,
    tag: Option<String>,
    custom: CustomOperators,
    pub(super) tensorflow: TensorFlowOptions,
}

impl ParseOptions {
    /// The defaults: the shapes that the model declares, and no limit on loops.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives an input these dimensions, whatever the model declares.
    pub fn input_shape(
        mut self,
        input: &str,
        dimensions: impl IntoIterator<Item = impl Into<Dimension>>,
    ) -> Self {
        self.shapes.insert(input.to_owned(), dimensions.into_iter().map(Into::into).collect());
        self
    }

    /// Gives the inputs' dimension of this name a length or a range.
    pub fn dimension(mut self, name: &str, dimension: impl Into<Dimension>) -> Self {
        self.dimensions.insert(name.to_owned(), dimension.into());
        self
    }

    /// Gives every other dimension of the inputs that is not fixed a length or a range. Inputs that have a default
    /// value are left as they are.
    pub fn default_dimension(self, dimension: impl Into<Dimension>) -> Self {
        Self { default_dimension: Some(dimension.into()), ..self }
    }

    /// Fails a run in which a loop that has no trip count would go on after so many trips.
    pub fn default_loop_limit(self, trips: u64) -> Self {
        Self { default_loop_trips: Some(trips), ..self }
    }

    /// Fails a run in which any loop would go on after so many trips.
    pub fn loop_limit(self, trips: u64) -> Self {
        Self { most_loop_trips: Some(trips), ..self }
    }

    /// Looks for external data in this folder, not in the model's. A buffer with external data needs one.
    pub fn external_data(self, folder: impl Into<PathBuf>) -> Self {
        Self { external_data: Some(folder.into()), ..self }
    }

    /// Whether files are mapped, as by default. If not, they are copied into memory, and may then change freely.
    pub fn memory_map(self, memory_map: bool) -> Self {
        Self { copies_files: !memory_map, ..self }
    }

    /// The most that reading may ask for. By default, [those in force](Limits::current).
    ///
    /// For [`load`](Self::load), limits that are set only here or only in its options hold for reading and for the
    /// session alike.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Refuses a program that does not have this [tag](Program::tag).
    pub fn tag(self, tag: &str) -> Self {
        Self { tag: Some(tag.to_owned()), ..self }
    }

    /// Lets the model use a custom operator, in place of any other of its name.
    pub fn operator(mut self, operator: Arc<dyn CustomOperator>) -> Self {
        self.custom.insert(operator);
        self
    }

    /// For a TensorFlow graph: the layout of the images that the caller gives and gets, and of their
    /// [shapes](Self::input_shape) here.
    pub fn image_layout(mut self, layout: ImageLayout) -> Self {
        self.tensorflow.layout = layout;
        self
    }

    /// For a TensorFlow graph: its outputs, each as `node`, `node:0` or `node:1`. What they do not need is left out.
    /// Without any, the outputs are the results of the nodes that nothing reads.
    pub fn output_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tensorflow.outputs = names.into_iter().map(Into::into).collect();
        self
    }

    /// Reads an ONNX file, the portable part of an `.sdx` file or, with the feature `tf`, a TensorFlow frozen graph.
    /// The kind is recognised by the content. A library from `sardonyx compile` counts as the `.sdx` file within it.
    ///
    /// Unless [`memory_map`](Self::memory_map) is off, the file must not be rewritten in place while they are in use.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Program> {
        self.within_limits(None, || self.read(self.file(path.as_ref())?, Some(path.as_ref())))
    }

    /// Reads the bytes of a file. The weights borrow from them.
    pub fn parse(&self, bytes: impl Into<Bytes>) -> Result<Program> {
        self.within_limits(None, || self.read(bytes.into(), None))
    }

    /// Reads and compiles a file. An `.sdx` file's cache is mapped instead, if it was made by this engine, for such
    /// hardware and these options, and no shapes or loop limits are set here.
    pub fn load(&self, path: impl AsRef<Path>, options: &Options) -> Result<Session> {
        let path = path.as_ref();
        self.within_limits(options.limits, || self.session(self.file(path)?, Some(path), options))
    }

    /// As [`load`](Self::load), from the bytes of a file.
    pub fn load_bytes(&self, bytes: impl Into<Bytes>, options: &Options) -> Result<Session> {
        self.within_limits(options.limits, || self.session(bytes.into(), None, options))
    }

    /// The operators of an ONNX file or a TensorFlow graph that cannot be run, each with its number of nodes.
    pub fn unsupported_operators(&self, path: impl AsRef<Path>) -> Result<BTreeMap<String, usize>> {
        let (bytes, path) = (self.file(path.as_ref())?, Some(path.as_ref()));
        self.within_limits(None, || {
            if tensorflow::is_graph(&bytes) {
                return self.survey_tensorflow(bytes).map_err(in_file(path));
            }
            sardonyx_ir::onnx::unsupported_operators(&decode(bytes, path)?, &self.custom)
        })
    }

    fn within_limits<T>(&self, fallback: Option<Limits>, body: impl FnOnce() -> Result<T>) -> Result<T> {
        self.limits.or(fallback).unwrap_or_else(Limits::current).apply(body)
    }

    fn file(&self, path: &Path) -> Result<Bytes> {
        tensorflow::check_path(path)?;
        Ok(if self.copies_files { read_file(path) } else { map_file(path) }?)
    }

    fn session(&self, bytes: Bytes, path: Option<&Path>, options: &Options) -> Result<Session> {
        let keeps_shapes =
            self.shapes.is_empty() && self.dimensions.is_empty() && self.default_dimension.is_none();
        if keeps_shapes
            && self.tensorflow == TensorFlowOptions::default()
            && self.default_loop_trips.or(self.most_loop_trips).is_none()
            && let Some(saved) = Saved::read(&bytes, &self.custom).map_err(in_file(path))?
        {
            self.check_tag(saved.manifest.tag.as_deref())?;
            if let Some(session) =
                Session::from_cache(&Arc::new(saved), path, options).map_err(in_file(path))?
            {
                return Ok(session);
            }
        }
        Session::new(self.read(bytes, path)?, options)
    }

    fn read(&self, bytes: Bytes, path: Option<&Path>) -> Result<Program> {
        if tensorflow::is_graph(&bytes) {
            let model = self.import_tensorflow(bytes).map_err(in_file(path))?;
            let plain =
                |(name, shape): (String, _)| (name.strip_suffix(":0").unwrap_or(&name).to_owned(), shape);
            let shapes = self.shapes.clone().into_iter().map(plain).collect();
            return Self { shapes, ..self.clone() }.finish(model.into(), path);
        }
        let program = match Saved::read(&bytes, &self.custom).map_err(in_file(path))? {
            Some(saved) => saved.program().map_err(in_file(path))?,
            None => self.import(bytes, path)?.into(),
        };
        self.tensorflow.check_unused().map_err(in_file(path))?;
        self.finish(program, path)
    }

    /// Applies the options that hold for every format.
    fn finish(&self, mut program: Program, path: Option<&Path>) -> Result<Program> {
        self.check_tag(program.tag())?;
        self.check_names(&program)?;
        program
            .modules
            .iter_mut()
            .filter(|module| module.is_entry_point)
            .try_for_each(|module| self.apply(module))?;
        Ok(Program { path: path.map(Path::to_owned), ..program })
    }

    fn import(&self, bytes: Bytes, path: Option<&Path>) -> Result<Model> {
        let mut proto = decode(bytes, path)?;
        if let Some(folder) = self.external_data.as_deref().or_else(|| path?.parent()) {
            let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
            if self.copies_files {
                proto.read_external_data(folder)
            } else {
                proto.load_external_data(folder)
            }?;
        }
        Model::from_proto_with(&proto, &self.custom)
    }

    fn check_tag(&self, tag: Option<&str>) -> Result<()> {
        match (&self.tag, tag) {
            (Some(wanted), None) => bail!(Options, "the program has no tag, but {wanted:?} is asked for"),
            (Some(wanted), Some(tag)) if wanted != tag => {
                bail!(Options, "the program's tag is {tag:?}, not {wanted:?}")
            }
            _ => Ok(()),
        }
    }

    /// Checks that some entry point has each input and dimension that is named here.
    fn check_names(&self, program: &Program) -> Result<()> {
        let graphs = program.modules.iter().filter(|module| module.is_entry_point).map(Module::graph);
        let inputs: Vec<_> = graphs
            .flat_map(|graph| graph.inputs().iter().map(|input| (&input.name, graph.fact(input.value))))
            .collect();
        let names: Vec<_> = inputs.iter().map(|&(name, _)| name).collect();
        for name in self.shapes.keys() {
            ensure!(
                names.contains(&name),
                Options,
                "the model has no input {name:?}; its inputs are {names:?}"
            );
        }
        let dims = inputs.iter().filter_map(|(_, fact)| fact.dims()).flatten();
        let names: std::collections::BTreeSet<_> = dims.filter_map(Dim::name).collect();
        for name in self.dimensions.keys() {
            ensure!(
                names.contains(&**name),
                Options,
                "no input has a dimension {name:?}; the named ones are {names:?}"
            );
        }
        Ok(())
    }

    fn apply(&self, module: &mut Module) -> Result<()> {
        let (graph, bounds) = (&mut module.model.graph, &mut module.bounds);
        bounds.default_loop_trips = self.default_loop_trips.or(bounds.default_loop_trips);
        bounds.most_loop_trips = self.most_loop_trips.or(bounds.most_loop_trips);

        let inputs = graph.inputs().to_vec();
        let mut changed = false;
        for (index, input) in inputs.iter().enumerate() {
            let fact = self.input_fact(input, graph.fact(input.value), bounds)?;
            changed |= fact != *graph.fact(input.value);
            graph.set_input_fact(index, &fact);
        }
        if changed {
            graph.infer_all().map_err(|error| error.note("with the input shapes of the options"))
        } else {
            Ok(())
        }
    }

    fn input_fact(&self, input: &Input, declared: &Fact, bounds: &mut Bounds) -> Result<Fact> {
        // A weight that may be overridden has lengths of its own, which a batch size must not replace.
        let default_dimension = self.default_dimension.as_ref().filter(|_| input.default.is_none());
        let input = &*input.name;
        let mut fact = declared.clone();
        if let Some(dimensions) = self.shapes.get(input) {
            let dims =
                dimensions.iter().enumerate().map(|(axis, dimension)| bounds.declare(dimension, input, axis));
            fact.shape = Some(dims.collect::<Result<_>>()?);
            return Ok(fact);
        }
        let open = fact
            .shape
            .iter_mut()
            .flatten()
            .enumerate()
            .filter(|(_, dim): &(_, &mut Dim)| dim.as_i64().is_none());
        for (axis, dim) in open {
            let name = dim.name();
            if let Some(given) = name.and_then(|name| self.dimensions.get(name)).or(default_dimension) {
                *dim =
                    bounds.declare(&name.into_iter().fold(given.clone(), Dimension::named), input, axis)?;
            }
        }
        Ok(fact)
    }
}

fn in_file(path: Option<&Path>) -> impl Fn(crate::Error) -> crate::Error {
    move |error| path.into_iter().fold(error, |error, path| error.note(format!("in {}", path.display())))
}

fn decode(bytes: Bytes, path: Option<&Path>) -> Result<ModelProto> {
    ModelProto::from_bytes(bytes.clone()).map_err(|error| match (tensorflow::other_file(&bytes), path) {
        (Some(what), Some(path)) => error!(Model, "{path:?} is {what}"),
        (Some(what), None) => error!(Model, "the model file is {what}"),
        (None, _) => path.into_iter().fold(error, |error, path| error.in_file(path)).into(),
    })
}
