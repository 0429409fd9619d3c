//! Tensors on a session's GPU.

use std::any::Any;
use std::sync::Arc;

use sardonyx_ir::{ensure, error};

use super::Session;
use crate::accelerator::Accelerator;
use crate::binding::position;
use crate::{DType, Result, RunOptions, Tensor, Value};

impl Session {
    fn gpu(&self, what: &str) -> Result<&dyn Accelerator> {
        self.shared
            .engine
            .gpu
            .as_deref()
            .ok_or_else(|| error!(Options, "{what} needs a GPU, but the session runs on the CPU"))
    }

    /// The same elements on this session's GPU, which are copied only if they are elsewhere.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        self.gpu("uploading a tensor")?.upload(tensor)
    }

    /// A tensor over the caller's memory on this session's GPU. `owner` is dropped once nothing uses that any more.
    ///
    /// Reading the tensor on the host keeps a copy, so make a new one whenever the elements have changed.
    ///
    /// # Safety
    /// The memory must hold a dense row-major tensor of this type and shape, and stay allocated while `owner` lives.
    /// Whatever writes it must have ended before a run reads it, or come earlier on that run's stream.
    #[allow(unsafe_code)]
    pub unsafe fn device_tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        address: u64,
        owner: impl Any + Send + Sync,
    ) -> Result<Tensor> {
        // SAFETY: the contract is the same.
        unsafe { self.gpu("a tensor on a device")?.wrap(dtype, shape, address, Arc::new(owner)) }
    }

    /// Copies any tensor into one on this session's GPU of the same type and shape, and returns the latter anew.
    pub fn overwrite(&self, to: &Tensor, from: &Tensor) -> Result<Tensor> {
        self.gpu("overwriting a tensor")?.overwrite(to, from, None)
    }

    /// Waits for the default stream of this session's GPU, on which other libraries work unless they are told otherwise.
    pub fn finish_default_stream(&self) -> Result<()> {
        self.gpu("waiting for a stream")?.finish_default_stream()
    }

    pub(super) fn copies_to_host(&self, options: &RunOptions) -> bool {
        options.offload_copy.unwrap_or(self.shared.engine.options.offload_copy)
    }

    /// The nodes that run on the CPU although the target is a GPU, each as its operator and name.
    pub fn cpu_nodes(&self) -> Vec<String> {
        self.shared.engine.cpu_nodes(&self.entry().variants.usual.plan)
    }

    /// The positions of the outputs that have a [buffer](RunOptions::output_buffer), once the options suit the target.
    pub(super) fn check_device_options(
        &self,
        options: &RunOptions,
        wanted: Option<&[usize]>,
    ) -> Result<Vec<usize>> {
        if options.stream.is_some() {
            self.gpu("running on a stream")?;
        }
        let locate = |(name, _): &(String, Tensor)| {
            self.gpu("an output's buffer on a device")?;
            let output = position("output", self.outputs(), name)?;
            ensure!(
                wanted.is_none_or(|wanted| wanted.contains(&output)),
                Options,
                "output {name:?} has a buffer, but is not asked for"
            );
            Ok(output)
        };
        options.output_buffers.iter().map(locate).collect()
    }

    /// Orders all reads of an input after the caller's stream, since the host's copies do not go through that.
    pub(super) fn order_after(&self, stream: usize, input: &mut Value) -> Result<()> {
        match input {
            Value::Tensor(tensor) if tensor.device().is_some() => {
                *tensor = self.gpu("running on a stream")?.after(tensor, stream)?;
                Ok(())
            }
            Value::Sequence(items) => items.iter_mut().try_for_each(|item| self.order_after(stream, item)),
            _ => Ok(()),
        }
    }

    /// The last buffer that is given for an output, under any of its names.
    fn buffer_of<'a>(&self, output: usize, options: &'a RunOptions) -> Option<&'a Tensor> {
        let is_for_it = |name: &str| position("output", self.outputs(), name).is_ok_and(|at| at == output);
        options.output_buffers.iter().rfind(|(name, _)| is_for_it(name)).map(|(_, buffer)| buffer)
    }

    /// Moves an output to where the caller wants it, if the step that made it could not.
    pub(super) fn deliver(&self, output: usize, value: &mut Value, options: &RunOptions) -> Result<()> {
        let (name, engine) = (self.outputs()[output].name(), &self.shared.engine);
        let buffer = self.buffer_of(output, options);
        let Some(gpu) = &engine.gpu else { return Ok(()) };
        let moved = match (buffer, &mut *value) {
            (Some(buffer), value) => {
                value.as_tensor().and_then(|tensor| gpu.overwrite(buffer, tensor, options.stream))
            }
            (None, Value::Tensor(tensor))
                if self.copies_to_host(options) || tensor.dtype() == DType::String =>
            {
                tensor.to_host()
            }
            (None, Value::Tensor(tensor)) => gpu.upload(tensor),
            (None, Value::Sequence(items)) => {
                return items.iter_mut().try_for_each(|item| self.deliver(output, item, options));
            }
            (None, _) => return Ok(()),
        };
        *value = moved.map_err(|error| error.note(format!("for output {name:?}")))?.into();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Model, Options, RunOptions, Session, Tensor, ir};

    #[test]
    fn an_output_gets_the_last_buffer_that_names_it() {
        let graph = ir::Graph::parse("graph(%x: f32[]) { %y = Neg(%x) return %y, %x as z }").unwrap();
        let session = Session::new(Model::new(graph), &Options::new()).unwrap();
        for names in [["y", "y"], ["y", "y:0"], ["y:0", "y"], ["z", "y:0"]] {
            let [first, last] = [1f32, 2.0].map(Tensor::scalar);
            let options =
                RunOptions::new().output_buffer(names[0], first).output_buffer(names[1], last.clone());
            assert_eq!(session.buffer_of(0, &options), Some(&last));
            assert_eq!(session.buffer_of(1, &options).is_some(), names[0] == "z");
        }
    }
}
