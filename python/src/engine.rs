//! A compiled program at one entry point, which `sardonyx.Session` and `sardonyx.ort` wrap.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use sardonyx::{Memory, Session};

use crate::buffers::Buffers;
use crate::error::OrRaise;
use crate::keywords::Keywords;
use crate::options::{Source, compile_options, parse_options};
use crate::output::Delivery;
use crate::program::{Program, metadata};
use crate::run::Run;
use crate::signals::interruptible;
use crate::types::ports_to_python;

#[pyclass(frozen, module = "sardonyx._native")]
pub(crate) struct Engine(Session);

#[pymethods]
impl Engine {
    #[staticmethod]
    fn load(py: Python<'_>, source: Source, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (parse, options) =
            Keywords::read(options, |keywords| Ok((parse_options(keywords)?, compile_options(keywords)?)))?;
        let load = || match source {
            Source::Bytes(bytes) => parse.load_bytes(bytes, &options),
            Source::Path(path) => parse.load(path, &options),
        };
        interruptible(py, load).map(Self)
    }

    #[staticmethod]
    fn compile(py: Python<'_>, program: PyRef<'_, Program>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (program, options) = (program.0.clone(), Keywords::read(options, compile_options)?);
        interruptible(py, || Session::new(program, &options)).map(Self)
    }

    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        outputs: Option<&Bound<'py, PyAny>>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyList>> {
        let run = Run::new(options)?.without_copies().only(outputs, Some(self.0.outputs()))?;
        let inputs = run.inputs(inputs, &self.0)?;
        let feeds = inputs.feeds()?;
        run.call(|options| self.0.run_with(feeds, options))
    }

    fn run_into<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        buffers: &Bound<'py, PyDict>,
        outputs: Option<&Bound<'py, PyAny>>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyList>> {
        let run = Run::new(options)?;
        let mut inputs = run.inputs(inputs, &self.0)?;
        let mut buffers = Buffers::new(buffers, run.stream())?;
        buffers.separate(&mut inputs)?;
        let (run, returned) = run.with_device_buffers(outputs, buffers.on_device())?;
        let (feeds, views) = (inputs.feeds()?, buffers.views()?);
        Ok(run.call(|options| self.0.run_into(feeds, views, options))?.get_slice(0, returned))
    }

    fn state(&self, links: Vec<(String, String)>) -> PyResult<State> {
        Ok(State { state: self.0.state(links).or_raise()?, session: self.0.clone() })
    }

    fn select(&self, entry_point: &str) -> PyResult<Self> {
        self.0.select(entry_point).or_raise().map(Self)
    }

    fn entry_points(&self) -> Vec<&str> {
        self.0.entry_points()
    }

    fn entry_point(&self) -> &str {
        self.0.entry_point()
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        ports_to_python(py, self.0.inputs())
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        ports_to_python(py, self.0.outputs())
    }

    fn input_signature(&self) -> String {
        self.0.input_signature()
    }

    fn output_signature(&self) -> String {
        self.0.output_signature()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        metadata(py, self.0.metadata())
    }

    fn tag(&self) -> Option<&str> {
        self.0.tag()
    }

    fn device(&self) -> String {
        self.0.target().to_string()
    }

    fn stream(&self) -> Option<usize> {
        self.0.queue().native()
    }

    fn cpu_nodes(&self) -> Vec<String> {
        self.0.cpu_nodes()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn is_from_cache(&self) -> bool {
        self.0.is_from_cache()
    }

    fn plan(&self) -> String {
        self.0.plan().to_string()
    }

    fn instrumentation(&self) -> Option<String> {
        self.0.instrumentation().map(|table| table.to_string())
    }

    fn latency(&self) -> (u64, [f64; 6]) {
        let sardonyx::Latency { runs, mean, min, max, median, p95, p99, .. } = self.0.latency();
        (runs, [mean, min, max, median, p95, p99].map(|time| time.as_secs_f64()))
    }

    // These two wait for a run that is compiling a plan, which may want the GIL to log that.
    fn memory(&self, py: Python<'_>) -> (usize, usize, u64, u64, usize, usize, u64) {
        let memory = py.detach(|| self.0.memory());
        let Memory { packed_weights, buffers, host_total, host_available, .. } = memory;
        let Memory { device_weights, device_buffers, device_total, .. } = memory;
        (packed_weights, buffers, host_total, host_available, device_weights, device_buffers, device_total)
    }

    fn release_buffers(&self, py: Python<'_>) {
        py.detach(|| self.0.release_buffers());
    }
}

#[pyclass(module = "sardonyx._native")]
pub(crate) struct State {
    state: sardonyx::State,
    session: Session,
}

#[pymethods]
impl State {
    fn run<'py>(
        &mut self,
        inputs: &Bound<'py, PyAny>,
        outputs: Option<&Bound<'py, PyAny>>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (state, run) = (&mut self.state, Run::new(options)?.only(outputs, None)?);
        let inputs = run.inputs(inputs, &self.session)?;
        let feeds = inputs.feeds()?;
        run.call(|options| state.run_with(feeds, options))
    }

    fn value<'py>(&self, py: Python<'py>, input: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.state.value(input).map(|value| Delivery::default().convert(py, value.clone())).transpose()
    }

    fn reset(&mut self) {
        self.state.reset();
    }

    fn copy(&self) -> Self {
        Self { state: self.state.clone(), session: self.session.clone() }
    }
}
