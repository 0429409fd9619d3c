//! Running a session on a caller's inputs.

use std::sync::Mutex;
use std::time::Instant;

use sardonyx_ir::ensure;
use sardonyx_ir::limits::Account;
use smallvec::{SmallVec, smallvec};

use super::executable::Request;
use super::variants::Exceptions;
use super::{Session, lock};
use crate::binding::{Bindings, position};
use crate::execute::Context;
use crate::feed::Content;
use crate::options::log;
use crate::{Feed, Outputs, Result, RunOptions, TensorView, TensorViewMut, Value};

/// A caller's inputs, each at its port's position.
pub(super) type ByPort<T> = SmallVec<[Option<T>; 4]>;

impl Session {
    /// Computes the outputs from inputs given by name. For inputs of several types, convert each with [`Feed::from`].
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::new())
    }

    /// As [`run`](Self::run), for some of the outputs, or with a time limit, a cancel token or a profile.
    pub fn run_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        self.run_feeds(self.by_port(inputs)?, options)
    }

    /// Writes the named outputs to the caller's buffers, which must have exactly their types and shapes.
    ///
    /// It returns, and so computes, other outputs only if [`RunOptions::outputs`] names them. After an error the
    /// buffers' elements are unspecified.
    pub fn run_into<'a, 'b>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
        buffers: impl IntoIterator<Item = (impl AsRef<str>, TensorViewMut<'b>)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let located = |(name, buffer): (_, _)| {
            Ok((position("output", self.outputs(), AsRef::<str>::as_ref(&name))?, buffer))
        };
        let (ports, buffers): (Vec<_>, Vec<_>) = buffers.into_iter().map(located).collect::<Result<_>>()?;
        self.fill(self.by_port(inputs)?, &ports, buffers, options)
    }

    pub(super) fn by_port<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
    ) -> Result<ByPort<Feed<'a>>> {
        let mut feeds: ByPort<_> = smallvec![None; self.inputs().len()];
        for (index, (name, feed)) in inputs.into_iter().enumerate() {
            // Inputs in the model's order need no search.
            let (name, is_in_order) =
                (name.as_ref(), |name| self.inputs().get(index).is_some_and(|port| port.name() == name));
            let position = if is_in_order(name) { index } else { position("input", self.inputs(), name)? };
            ensure!(feeds[position].replace(feed.into()).is_none(), Input, "input {name:?} is given twice");
        }
        Ok(feeds)
    }

    /// The positions of the outputs that the options name.
    pub(super) fn wanted(&self, options: &RunOptions) -> Result<Option<Vec<usize>>> {
        let positions =
            |names: &Vec<String>| names.iter().map(|name| position("output", self.outputs(), name)).collect();
        options.outputs.as_ref().map(positions).transpose()
    }

    pub(super) fn run_feeds(&self, feeds: ByPort<Feed<'_>>, options: &RunOptions) -> Result<Outputs> {
        self.run_request(feeds, Request { outputs: self.wanted(options)?, ..Request::default() }, options)
    }

    pub(super) fn run_request(
        &self,
        feeds: ByPort<Feed<'_>>,
        request: Request,
        options: &RunOptions,
    ) -> Result<Outputs> {
        with_values(feeds, |values| {
            let mut outputs = self.execute(values, request, options)?;
            outputs.values.iter_mut().try_for_each(|(_, value)| value.end_loans())?;
            Ok(outputs)
        })
    }

    fn fill(
        &self,
        feeds: ByPort<Feed<'_>>,
        ports: &[usize],
        mut buffers: Vec<TensorViewMut<'_>>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let name = |index: usize| self.outputs()[ports[index]].name();
        let wanted = ports.iter().copied().chain(self.wanted(options)?.unwrap_or_default()).collect();
        let mut misplaced = Vec::new();
        let outputs = TensorViewMut::lend(&mut buffers, |tensors| {
            let place = |tensor: &crate::Tensor| tensor.as_bytes().ok().map(<[u8]>::as_ptr);
            let expected: Vec<_> = tensors.iter().map(|tensor| (tensor.to_string(), place(tensor))).collect();
            let request = Request {
                outputs: Some(wanted),
                buffers: ports.iter().copied().zip(tensors).collect(),
                carried: 0,
            };
            with_values(feeds, |values| {
                let mut outputs = self.execute(values, request, options)?;
                for (index, (_, mut value)) in outputs.values.drain(..ports.len()).enumerate() {
                    let (kind, address) = &expected[index];
                    ensure!(
                        value.to_string() == *kind,
                        Input,
                        "output {:?} is {value}, but its buffer is {kind}",
                        name(index)
                    );
                    if place(value.as_tensor()?) != *address {
                        value.end_loans()?;
                        misplaced.push((index, value));
                    }
                }
                outputs.values.iter_mut().try_for_each(|(_, value)| value.end_loans())?;
                Ok::<_, crate::Error>(outputs)
            })
        })?;
        misplaced.into_iter().try_for_each(|(index, value)| buffers[index].copy_from(value.as_tensor()?))?;
        Ok(outputs)
    }

    fn execute(
        &self,
        mut values: ByPort<Value>,
        mut request: Request,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let (started, entry, engine) = (Instant::now(), self.entry(), &self.shared.engine);
        if let Some(stream) = options.stream {
            values.iter_mut().flatten().try_for_each(|input| self.order_after(stream, input))?;
        }
        let bindings = Bindings::new(&entry.inputs, &values)?;
        let given = entry.inputs.iter().zip(&values).filter(|(_, value)| value.is_some());
        let overridden =
            given.filter_map(|(port, _)| port.default_value().map(|_| port.name().to_owned())).collect();
        let exceptions = Exceptions { overridden, names_disagree: !bindings.are_consistent };
        let executable = entry.variants.allowing(exceptions, engine)?;

        // An input that takes its default is a constant of the plan.
        let arguments = entry.inputs.iter().zip(values).filter_map(|(port, value)| match value {
            None if port.default_value().is_some() => None,
            value => Some(value.unwrap_or_default()),
        });
        let profile = (options.profile || engine.options.instrumentation).then(Mutex::default);
        let buffered = self.check_device_options(options, request.outputs.as_deref())?;
        let returned = request.outputs.as_ref().map_or(entry.outputs.len(), Vec::len) - request.carried;
        let asked = request.outputs.clone().filter(|_| engine.gpu.is_some());
        let is_returned = |output| asked.as_ref().is_none_or(|asked| asked[..returned].contains(&output));
        let stays_on_device =
            |output| !self.copies_to_host(options) || buffered.contains(&output) || !is_returned(output);
        let context = Context {
            stays_on_device: &stays_on_device,
            session: &engine.options,
            options,
            bounds: &entry.bounds,
            branches: engine.branches.as_ref(),
            account: Account::new(engine.limits),
            started,
            bindings: &bindings,
            profile: profile.as_ref(),
        };
        let results = executable.run(arguments, &mut request, &context);
        self.count_run();
        let results = results?;
        let mut values: SmallVec<_> = match request.outputs {
            Some(wanted) => wanted.into_iter().map(|port| (port, results[port].clone())).collect(),
            None => results.into_iter().enumerate().collect(),
        };
        if engine.gpu.is_some() {
            values
                .iter_mut()
                .take(returned)
                .try_for_each(|(port, value): &mut (_, _)| self.deliver(*port, value, options))?;
        }

        let (elapsed, profile) =
            (started.elapsed(), profile.map(|profile| std::mem::take(&mut *lock(&profile))));
        log!(engine.options, DEBUG, ?elapsed, "ran {}", entry.name);
        lock(&entry.recorder).record(elapsed, profile.as_ref().filter(|_| engine.options.instrumentation));
        Ok(Outputs { ports: entry.outputs.clone(), values, profile: profile.filter(|_| options.profile) })
    }
}

/// Calls `body` with the feeds as values, of which those that borrow must not outlive the call.
fn with_values<R>(feeds: ByPort<Feed<'_>>, body: impl FnOnce(ByPort<Value>) -> R) -> R {
    let mut values: ByPort<Value> = smallvec![None; feeds.len()];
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
        body(values)
    })
}
