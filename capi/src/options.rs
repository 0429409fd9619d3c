//! One kind of options for every function. Keys are text, so that a release can add some without a new symbol.

use std::ffi::c_void;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use sardonyx::ir::{bail, ensure, error};
use sardonyx::{CancelToken, Dimension, Limits, ParseOptions, Result, RunOptions};

use crate::custom::CustomOperator;
use crate::shape::Shape;
use crate::tensor::Tensor;

/// The keys for which each setting adds an item. Any other keeps only its last, so that reused options do not grow.
const LISTS: [&str; 5] = ["output", "skip", "include", "exclude", "runs_on"];

#[derive(Default)]
pub(crate) struct Options {
    words: Vec<(String, String)>,
    /// The settings that are not text.
    parse: Option<ParseOptions>,
    run: Option<RunOptions>,
}

impl Options {
    fn set(&mut self, key: &str, value: &str) {
        self.words.retain(|(other, _)| other != key || LISTS.contains(&key));
        self.words.push((key.to_owned(), value.to_owned()));
    }

    fn for_parsing(&mut self, set: impl FnOnce(ParseOptions) -> ParseOptions) -> Result<()> {
        self.parse = Some(set(self.parse.take().unwrap_or_default()));
        Ok(())
    }

    fn for_running(&mut self, set: impl FnOnce(RunOptions) -> RunOptions) -> Result<()> {
        self.run = Some(set(self.run.take().unwrap_or_default()));
        Ok(())
    }
}

/// Takes the options that a function has a use for.
pub(crate) struct Reader<'a> {
    words: &'a [(String, String)],
    known: Vec<&'static str>,
    parse: Option<&'a ParseOptions>,
    run: Option<&'a RunOptions>,
}

/// Fails if `take` leaves an option, which would then have no effect.
pub(crate) fn read<T>(
    options: Option<&Options>,
    take: impl FnOnce(&mut Reader<'_>) -> Result<T>,
) -> Result<T> {
    let none = Options::default();
    let Options { words, parse, run } = options.unwrap_or(&none);
    let mut reader = Reader { words, known: Vec::new(), parse: parse.as_ref(), run: run.as_ref() };
    let taken = take(&mut reader)?;
    reader.finish().map(|()| taken)
}

impl Reader<'_> {
    fn finish(self) -> Result<()> {
        if let Some((key, _)) = self.words.iter().find(|(key, _)| !self.known.contains(&&**key)) {
            bail!(Options, "the option {key:?} does not apply here; those that do are {:?}", self.known);
        }
        ensure!(self.parse.is_none(), Options, "shapes and operators are options only for reading a model");
        ensure!(self.run.is_none(), Options, "streams, buffers and cancel tokens are options only for a run");
        Ok(())
    }

    pub(crate) fn list(&mut self, key: &'static str) -> Vec<String> {
        debug_assert!(LISTS.contains(&key), "{key} is not in LISTS");
        self.values(key)
    }

    fn values(&mut self, key: &'static str) -> Vec<String> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        self.words.iter().filter(|(other, _)| other == key).map(|(_, value)| value.clone()).collect()
    }

    pub(crate) fn get<T: FromStr<Err: Display>>(&mut self, key: &'static str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.parse().map_err(|cause| error!(Options, "the option {key:?} cannot be {text:?}: {cause}"))
        };
        self.values(key).pop().map(parse).transpose()
    }

    fn set<O, T: FromStr<Err: Display>>(
        &mut self,
        to: O,
        key: &'static str,
        set: fn(O, T) -> O,
    ) -> Result<O> {
        Ok(self.get(key)?.into_iter().fold(to, set))
    }

    pub(crate) fn limits(&mut self) -> Result<Limits> {
        Ok(self.get("limits")?.unwrap_or_default())
    }

    pub(crate) fn parsing(&mut self) -> Result<ParseOptions> {
        let mut options = self.parse.take().cloned().unwrap_or_default().output_names(self.list("output"));
        options = self.set(options, "tag", |options, tag: String| options.tag(&tag))?;
        options =
            self.set(options, "external_data", |options, folder: String| options.external_data(folder))?;
        options = self.set(options, "loop_limit", ParseOptions::loop_limit)?;
        options = self.set(options, "default_loop_limit", ParseOptions::default_loop_limit)?;
        options = self.set(options, "memory_map", ParseOptions::memory_map)?;
        options = self.set(options, "limits", ParseOptions::limits)?;
        self.set(options, "image_layout", ParseOptions::image_layout)
    }

    pub(crate) fn compiling(&mut self) -> Result<sardonyx::Options> {
        let mut options = sardonyx::Options::new();
        macro_rules! set {
            ($($key:ident)+) => { $(options = self.set(options, stringify!($key), sardonyx::Options::$key)?;)+ };
        }
        set!(target level threads parallel inter_op_threads arena memory_pattern instrumentation);
        set!(precision fast_math exhaustive_tuning offload_copy strict limits);
        Ok(options)
    }

    pub(crate) fn running(&mut self) -> Result<RunOptions> {
        let mut options = self.run.take().cloned().unwrap_or_default();
        if let Some(seconds) = self.get("timeout")? {
            let timeout = Duration::try_from_secs_f64(seconds);
            options =
                options.timeout(timeout.map_err(|_| error!(Options, "no timeout is {seconds} seconds"))?);
        }
        let outputs = self.list("output");
        Ok(if outputs.is_empty() { options } else { options.outputs(outputs) })
    }
}

api!(
    /// Options that are all at their defaults, as a null pointer's are.
    #[gives(options)]
    fn sardonyx_options_create() -> Result<Options> {
        Ok(Options::default())
    }

    /// Sets an option, as in ("threads", "2"), or adds an item to one that is a list. The function that is given the
    /// options checks them, and refuses any for which it has no use.
    fn sardonyx_options_set(options: &mut Options, key: &str, value: &str) -> Result<()> {
        options.set(key, value);
        Ok(())
    }

    /// For reading: gives an input the dimensions of a shape, whatever the model declares. Its type stays.
    fn sardonyx_options_set_input_shape(options: &mut Options, input: &str, shape: &Shape) -> Result<()> {
        let dimensions = shape.ranked()?.dimensions().to_vec();
        options.for_parsing(|options| options.input_shape(input, dimensions))
    }

    /// For reading: fixes or bounds the inputs' dimension of the same name or, without a name, every other open one.
    fn sardonyx_options_set_dimension(options: &mut Options, dimension: Dimension) -> Result<()> {
        options.for_parsing(|options| match dimension.name() {
            Some(name) => options.dimension(name, dimension.clone()),
            None => options.default_dimension(dimension),
        })
    }

    /// For reading: lets the model use a custom operator.
    fn sardonyx_options_add_operator(options: &mut Options, custom: &CustomOperator) -> Result<()> {
        options.for_parsing(|options| options.operator(custom.definition()))
    }

    /// For running: uses the caller's CUstream or hipStream_t, which must be of the session's device and outlive the
    /// run. The run does not wait for the GPU unless the host must see a result.
    fn sardonyx_options_set_stream(options: &mut Options, stream: *mut c_void) -> Result<()> {
        // SAFETY: the header passes the contract on.
        options.for_running(|options| unsafe { options.stream(stream.expose_provenance()) })
    }

    /// For running: writes an output to a tensor on the session's GPU, which must have exactly its shape.
    fn sardonyx_options_set_output_buffer(
        options: &mut Options,
        output: &str,
        buffer: &Tensor,
    ) -> Result<()> {
        let buffer = buffer.to_engine()?;
        options.for_running(|options| options.output_buffer(output, buffer))
    }

    /// For running: fails the run once the token is cancelled.
    fn sardonyx_options_set_cancel_token(options: &mut Options, token: &CancelToken) -> Result<()> {
        options.for_running(|options| options.cancel_token(token))
    }
);

#[cfg(test)]
mod tests {
    #[test]
    fn only_lists_grow() {
        let mut options = super::Options::default();
        for (key, value) in [("timeout", "1"), ("output", "a"), ("timeout", "2"), ("output", "b")] {
            options.set(key, value);
        }
        let values: Vec<_> = options.words.iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["a", "2", "b"]);
    }
}
