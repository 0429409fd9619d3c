//! One call into the engine: its options and its results.

use std::collections::HashSet;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use sardonyx::{Outputs, Port, RunOptions, Session, Tensor};

use crate::error::failure;
use crate::input::Inputs;
use crate::keywords::Keywords;
use crate::output::Delivery;
use crate::signals::{interruptible, is_interrupted};
use crate::types::helper;

/// Stops runs from another thread: pass it to them as `cancel`.
///
/// >>> token = sardonyx.CancelToken()
/// >>> token.cancel()
/// >>> session.run([image], cancel=token)
/// Traceback (most recent call last):
/// sardonyx.errors.CancelledError: the run was cancelled
#[pyclass(frozen, module = "sardonyx")]
pub(crate) struct CancelToken(sardonyx::CancelToken);

#[pymethods]
impl CancelToken {
    #[new]
    fn new() -> Self {
        Self(sardonyx::CancelToken::new())
    }

    /// Stops every run that has this token, now or later.
    fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether `cancel` has been called.
    #[getter]
    fn cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

pub(crate) struct Run<'py> {
    py: Python<'py>,
    options: RunOptions,
    delivery: Delivery,
    /// The caller's list for the profile.
    events: Option<Bound<'py, PyList>>,
}

impl<'py> Run<'py> {
    pub(crate) fn new(keywords: &Bound<'py, PyDict>) -> PyResult<Self> {
        let options = RunOptions::new().cancel_when(is_interrupted);
        let run = Self { py: keywords.py(), options, delivery: Delivery::default(), events: None };
        if keywords.is_empty() { Ok(run) } else { Keywords::read(keywords, |keywords| run.with(keywords)) }
    }

    #[allow(unsafe_code)]
    fn with(mut self, keywords: &mut Keywords<'_, 'py>) -> PyResult<Self> {
        if let Some(seconds) = keywords.get::<f64>("timeout")? {
            let invalid = |_| failure!(Options, "the timeout {seconds} is not a number of seconds");
            self.options = self.options.timeout(Duration::try_from_secs_f64(seconds).map_err(invalid)?);
        }
        let cancel =
            |options: RunOptions, token: Bound<'_, CancelToken>| options.cancel_token(&token.get().0);
        self.options = keywords.apply(self.options, "cancel", cancel)?;
        self.delivery.as_tensors = keywords.get("tensors")?.unwrap_or(false);
        self.options = self.options.offload_copy(!self.delivery.as_tensors);
        self.delivery.stream = keywords.get("stream")?;
        if let Some(stream) = self.delivery.stream {
            // SAFETY: the option's documentation asks the caller for a live stream of the session's device.
            self.options = unsafe { self.options.stream(stream) };
        }
        self.events = keywords.get("profile")?;
        self.options = self.options.profile(self.events.is_some());
        Ok(self)
    }

    /// Gives only the outputs of these names. Naming all of `usual`, as many callers do, costs nothing.
    pub(crate) fn only(
        mut self,
        names: Option<&Bound<'py, PyAny>>,
        usual: Option<&[Port]>,
    ) -> PyResult<Self> {
        let Some(names) = names else { return Ok(self) };
        let is_named = |(name, port): (Bound<'_, PyAny>, &Port)| {
            name.cast::<PyString>().is_ok_and(|name| name == port.name())
        };
        let is_usual = usual.zip(names.cast::<PyList>().ok()).is_some_and(|(ports, names)| {
            ports.len() == names.len() && names.iter().zip(ports).all(is_named)
        });
        if !is_usual {
            let names = output_names(names)?;
            // An output that is named twice is one buffer.
            self.delivery.is_unshared &= names.iter().collect::<HashSet<_>>().len() == names.len();
            self.options = self.options.outputs(names);
        }
        Ok(self)
    }

    /// Writes outputs to these tensors. They then follow the named outputs, whose number this returns.
    pub(crate) fn with_device_buffers(
        mut self,
        names: Option<&Bound<'py, PyAny>>,
        buffers: &[(String, Tensor)],
    ) -> PyResult<(Self, usize)> {
        let mut names = names.map(output_names).transpose()?.unwrap_or_default();
        let named = names.len();
        for (name, buffer) in buffers {
            self.options = self.options.output_buffer(name, buffer.clone());
            names.push(name.clone());
        }
        self.options = self.options.outputs(names);
        Ok((self, named))
    }

    pub(crate) fn stream(&self) -> Option<usize> {
        self.delivery.stream
    }

    pub(crate) fn inputs<'s>(
        &self,
        given: &Bound<'py, PyAny>,
        session: &'s Session,
    ) -> PyResult<Inputs<'s, 'py>> {
        Inputs::new(given, session.inputs(), self.stream())
    }

    /// Hands over the outputs' own buffers, which is right unless the callee keeps some of its results.
    pub(crate) fn without_copies(mut self) -> Self {
        (self.options, self.delivery.is_unshared) = (self.options.unshared_outputs(true), true);
        self
    }

    /// Calls the engine without the GIL.
    pub(crate) fn call(
        self,
        body: impl FnOnce(&RunOptions) -> sardonyx::Result<Outputs> + Send,
    ) -> PyResult<Bound<'py, PyList>> {
        let options = &self.options;
        self.deliver(interruptible(self.py, || body(options))?)
    }

    fn deliver(&self, outputs: Outputs) -> PyResult<Bound<'py, PyList>> {
        if let Some((events, profile)) = self.events.as_ref().zip(outputs.profile()) {
            let class = helper(self.py, "Event")?;
            for event in profile.events() {
                let (start, duration) = (event.start.as_secs_f64(), event.duration.as_secs_f64());
                let (node, kernel, shapes) = (&event.node, &event.kernel, &event.shapes);
                let fields =
                    (node, event.operator, kernel, shapes, start, duration, event.flops, event.bytes);
                events.append(class.call1(fields)?)?;
            }
        }
        let list = PyList::empty(self.py);
        for value in outputs.into_values() {
            list.append(self.delivery.convert(self.py, value)?)?;
        }
        Ok(list)
    }
}

fn output_names(names: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    names.extract().map_err(|_| failure!(Input, "the outputs must be a list of names, not {names:?}"))
}
