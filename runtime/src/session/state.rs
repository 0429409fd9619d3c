//! Runs whose outputs feed the next run.

use sardonyx_ir::ensure;

use super::Session;
use super::executable::Request;
use crate::binding::position;
use crate::{Feed, Outputs, Result, RunOptions, Value};

/// One stream of runs, such as a conversation: some outputs of each run are inputs of the next.
///
/// The first run gives those inputs itself, and a later one may too. A run that fails leaves the state as it was. A clone
/// goes on from the same point, on its own.
///
/// An `f32` key/value cache that an attention operator extends grows in place, so a step does not copy it. On a GPU,
/// the carried values stay there.
#[derive(Clone, Debug)]
pub struct State {
    session: Session,
    links: Vec<Link>,
}

#[derive(Clone, Debug)]
struct Link {
    output: usize,
    input: usize,
    value: Option<Value>,
}

impl Session {
    /// A state in which the output named first in each pair feeds the input named second.
    pub fn state(
        &self,
        links: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<State> {
        let mut state = State { session: self.clone(), links: Vec::new() };
        links.into_iter().try_for_each(|(output, input)| state.link(output.as_ref(), input.as_ref()))?;
        Ok(state)
    }
}

impl State {
    fn link(&mut self, output_name: &str, input_name: &str) -> Result<()> {
        let (outputs, inputs) = (self.session.outputs(), self.session.inputs());
        let (output, input) =
            (position("output", outputs, output_name)?, position("input", inputs, input_name)?);
        let (given, taken) = (outputs[output].fact(), inputs[input].fact());
        let fits = given.ty.unwrapped() == taken.ty.unwrapped();
        ensure!(fits, Input, "output {output_name:?} is {given}, but input {input_name:?} is {taken}");
        ensure!(
            self.links.iter().all(|link| link.input != input),
            Input,
            "input {input_name:?} is fed twice"
        );
        self.links.push(Link { output, input, value: None });
        Ok(())
    }

    /// Runs once, and returns the outputs that feed no input.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, &RunOptions::new())
    }

    /// As [`run`](Self::run), with options, which may name any outputs.
    pub fn run_with<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'a>>)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let mut feeds = self.session.by_port(inputs)?;
        for link in &self.links {
            feeds[link.input] = feeds[link.input].take().or_else(|| link.value.clone().map(Feed::from));
        }
        let is_free = |output: &usize| self.links.iter().all(|link| link.output != *output);
        let mut wanted = self
            .session
            .wanted(options)?
            .unwrap_or_else(|| (0..self.session.outputs().len()).filter(is_free).collect());
        let returned = wanted.len();
        wanted.extend(self.links.iter().map(|link| link.output));

        let mut outputs = self.session.run_request(
            feeds,
            Request { outputs: Some(wanted), carried: self.links.len(), ..Request::default() },
            options,
        )?;
        for (link, (_, value)) in self.links.iter_mut().zip(outputs.values.drain(returned..)) {
            link.value =
                Some(if let Value::Tensor(tensor) = value { tensor.growable().into() } else { value });
        }
        Ok(outputs)
    }

    /// What the next run will get for an input, if an output feeds it and there has been a run.
    pub fn value(&self, input: &str) -> Option<&Value> {
        self.links.iter().find(|link| self.session.inputs()[link.input].name() == input)?.value.as_ref()
    }

    /// Forgets the earlier runs.
    pub fn reset(&mut self) {
        self.links.iter_mut().for_each(|link| link.value = None);
    }
}
