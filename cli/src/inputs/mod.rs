//! A model's inputs: from files, from the command line, or generated.

mod sizes;
mod source;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{Port, Value};
pub(crate) use sizes::{Sizes, check_dimension, dimension, shape};
pub(crate) use source::Source;

use crate::files::{Formats, Named, Reader, Side};
use crate::{names, terminal};

#[derive(clap::Args, Default)]
pub(crate) struct Inputs {
    /// One input: a file, values such as 1,2,3, or a folder of samples
    #[arg(short, long, value_name = "[NAME=]FILE", allow_hyphen_values = true, conflicts_with_all = ["dim", "seed"])]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    input: Vec<OsString>,
    /// All inputs: .npz, .safetensors, JSON, CSV or a folder [default: generated values]
    #[arg(long, value_name = "PATH", conflicts_with_all = ["dim", "seed"])]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    sizes: Sizes,
    /// The seed of generated inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    pub(crate) formats: Formats,
}

/// The sets of inputs that the flags name, each to be read when its turn comes.
pub(crate) struct Samples<'a> {
    flags: &'a Inputs,
    ports: &'a [Port],
    reader: Reader<'a>,
    /// What every sample has.
    common: Vec<Source<'a>>,
    /// The entries of a folder, if this is a batch job.
    batch: Option<Vec<Source<'a>>>,
}

impl Inputs {
    /// Those in a file, or else generated ones whose open dimensions have this length.
    pub(crate) fn new(file: Option<PathBuf>, open_length: usize) -> Self {
        Self { inputs: file, sizes: Sizes::open_at(open_length), ..Self::default() }
    }

    pub(crate) fn are_generated(&self) -> bool {
        self.input.is_empty() && self.inputs.is_none()
    }

    /// Whether a flag gives inputs their sizes or their seed.
    pub(crate) fn are_adjusted(&self) -> bool {
        !self.sizes.is_empty() || self.seed != 0
    }

    /// One set of inputs.
    pub(crate) fn load(&self, ports: &[Port]) -> Result<Named> {
        let samples = self.samples(ports)?;
        if let Some(path) = samples.path(0).filter(|_| samples.is_batch()) {
            bail!(
                "this command takes one sample and not a folder of them; name one, such as {}",
                path.display()
            );
        }
        samples.load(0)
    }

    /// Every set of inputs.
    pub(crate) fn samples<'a>(&'a self, ports: &'a [Port]) -> Result<Samples<'a>> {
        self.sizes.check(ports)?;
        // The parser cannot see this conflict between `bench` and its `--vs`.
        ensure!(self.are_generated() || self.sizes.dim.is_empty(), "--dim is only for generated inputs");
        let named = self.input.iter().map(|argument| Source::parse(argument, ports, Side::Input));
        let (mut common, mut batch) = (Vec::new(), None);
        for source in self.inputs.iter().map(|path| Ok(Source::All(path.clone()))).chain(named) {
            let source = source?;
            match source.samples(ports)? {
                Some(entries) => {
                    ensure!(batch.replace(entries).is_none(), "only one input can be a folder of samples");
                }
                None => common.push(source),
            }
        }
        let reader = Reader::new(&self.formats, Side::Input, batch.is_none());
        Ok(Samples { flags: self, ports, reader, common, batch })
    }
}

impl Samples<'_> {
    pub(crate) fn is_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub(crate) fn count(&self) -> usize {
        self.batch.as_ref().map_or(1, Vec::len)
    }

    /// The file or folder of a sample, unless it has none.
    pub(crate) fn path(&self, index: usize) -> Option<&Path> {
        self.sources(index).find_map(Source::path)
    }

    fn sources(&self, index: usize) -> impl Iterator<Item = &Source<'_>> {
        self.batch.iter().map(move |entries| &entries[index]).chain(&self.common)
    }

    pub(crate) fn load(&self, index: usize) -> Result<Named> {
        if self.flags.are_generated() {
            self.reader.check_flags_were_used()?;
            return self.generate();
        }
        let mut values = Named::new();
        for source in self.sources(index) {
            values.extend(source.read(&self.reader, self.ports)?);
        }
        self.reader.check_flags_were_used()?;
        for (name, value) in &mut values {
            names::check_port("input", name, self.ports)?;
            if let (Some(shape), Value::Tensor(tensor)) = (self.flags.sizes.given(name), value) {
                let reshaped = tensor.reshaped(shape).ok();
                *tensor = reshaped.with_context(|| {
                    format!("input {name:?} is {tensor}, which cannot have the shape {shape:?}")
                })?;
            }
        }
        Ok(values)
    }

    fn generate(&self) -> Result<Named> {
        /// The most inputs that the note describes.
        const DESCRIBED: usize = 4;
        let (seed, values) = (self.flags.seed, self.flags.sizes.generate(self.ports, self.flags.seed)?);
        let mut described: Vec<_> =
            values.iter().take(DESCRIBED).map(|(name, value)| format!("{name:?} {value}")).collect();
        described
            .extend((values.len() > DESCRIBED).then(|| format!("and {} more", values.len() - DESCRIBED)));
        if !values.is_empty() {
            terminal::note(format_args!(
                "no inputs are given, so they are generated (seed {seed}): {}",
                described.join(", ")
            ));
        }
        Ok(values)
    }
}
