//! A model that is ready to run.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use sardonyx_ir::ensure;
use smallvec::{SmallVec, smallvec};

use crate::binding::{Bindings, position};
use crate::execute::Context;
use crate::feed::Content;
use crate::variants::{Exceptions, Variants};
use crate::{Feed, Model, Options, Outputs, Port, Profile, Result, RunOptions, TensorView, Value};

/// A compiled model. Any number of threads may run it at once, at any shapes that the model allows.
pub struct Session {
    inputs: Vec<Port>,
    outputs: Arc<[Port]>,
    variants: Variants,
}

/// The memory that a session holds between runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The bytes of weights that kernels have packed. Other weights are read from the model's file.
    pub packed_weights: usize,
    /// The bytes of the buffers for intermediate results and outputs.
    pub buffers: usize,
}

/// A caller's inputs, each at its port's position.
type Slots<T> = SmallVec<[Option<T>; 8]>;

impl Session {
    /// Loads and compiles a model file with the default options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Model::open(path)?, &Options::new())
    }

    /// Compiles a model.
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        let (inputs, outputs) = (Port::inputs_of(&model.graph), Port::outputs_of(&model.graph).into());
        Ok(Self { inputs, outputs, variants: Variants::compile(model.graph, options)? })
    }

    /// The inputs, in the model's order. Those that are not [required](Port::is_required) may be left out.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Computes the outputs from inputs given by name. For inputs of several types, convert each with [`Feed::from`].
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::new())
    }

    /// As [`run`](Self::run), with a time limit, a cancel token or a profile.
    pub fn run_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let mut feeds = smallvec![None; self.inputs.len()];
        for (name, feed) in inputs {
            self.place(name.as_ref(), feed.into(), &mut feeds)?;
        }
        self.run_feeds(feeds, options)
    }

    fn place<'a>(&self, name: &str, feed: Feed<'a>, feeds: &mut Slots<Feed<'a>>) -> Result<()> {
        let previous = feeds[position("input", &self.inputs, name)?].replace(feed);
        ensure!(previous.is_none(), Input, "input {name:?} is given twice");
        Ok(())
    }

    fn run_feeds(&self, feeds: Slots<Feed<'_>>, options: &RunOptions) -> Result<Outputs> {
        let mut values: Slots<Value> = smallvec![None; feeds.len()];
        let (mut positions, mut views) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 4]>::new());
        for (position, feed) in feeds.into_iter().enumerate() {
            match feed.map(|feed| feed.0) {
                Some(Content::Owned(value)) => values[position] = Some(value),
                Some(Content::Borrowed(view)) => {
                    positions.push(position);
                    views.push(view);
                }
                None => {}
            }
        }
        TensorView::lend(&views, |tensors| {
            positions
                .into_iter()
                .zip(tensors)
                .for_each(|(position, tensor)| values[position] = Some(tensor.into()));
            let mut outputs = self.run_values(values, options)?;
            outputs.values.iter_mut().try_for_each(Value::end_loans)?;
            Ok(outputs)
        })
    }

    fn run_values(&self, values: Slots<Value>, options: &RunOptions) -> Result<Outputs> {
        let bindings = Bindings::new(&self.inputs, &values)?;
        let given = self.inputs.iter().zip(&values).filter(|(_, value)| value.is_some());
        let overridden =
            given.filter_map(|(port, _)| port.default_value().map(|_| port.name().to_owned())).collect();
        let executable =
            self.variants.allowing(Exceptions { overridden, names_disagree: !bindings.are_consistent })?;

        // An input that takes its default is a constant of the plan.
        let arguments = self.inputs.iter().zip(values).filter_map(|(port, value)| match value {
            None if port.default_value().is_some() => None,
            value => Some(value.unwrap_or_default()),
        });
        let profile = options.profile.then(Profile::default);
        let mut context = Context { options, started: Instant::now(), bindings: &bindings, profile };
        let values = executable.run(arguments, &mut context)?;
        Ok(Outputs { ports: self.outputs.clone(), values, profile: context.profile })
    }

    /// The compiled steps with their kernels and buffers, for people to read.
    pub fn plan(&self) -> impl fmt::Display {
        &self.variants.usual.plan
    }

    /// The instruction set of the kernels, such as `avx2`.
    pub fn isa(&self) -> &'static str {
        self.variants.backend.isa().name()
    }

    /// How many threads share the work of an operator.
    pub fn threads(&self) -> usize {
        self.variants.backend.threads()
    }

    /// The memory that the session holds, apart from what runs in progress use.
    pub fn memory(&self) -> Memory {
        self.variants.all().iter().fold(Memory::default(), |sum, executable| Memory {
            packed_weights: sum.packed_weights + executable.plan.packed_bytes(),
            buffers: sum.buffers + executable.buffer_bytes(),
        })
    }

    /// Frees the buffers, which have grown to fit the largest run so far. The next run allocates what it needs.
    pub fn release_buffers(&self) {
        self.variants.all().iter().for_each(|executable| executable.release_buffers());
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
