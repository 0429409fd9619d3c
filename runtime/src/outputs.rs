//! The results of a run.

use std::sync::Arc;

use ndarray::ArrayViewD;
use sardonyx_ir::error;
use smallvec::SmallVec;

use crate::binding::position;
use crate::{Element, Port, Profile, Result, Tensor, Value};

/// The results of a run, in the model's order or that asked for. They do not borrow the session or the inputs.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) ports: Arc<[Port]>,
    /// Each with its port's position.
    pub(crate) values: SmallVec<[(usize, Value); 4]>,
    pub(crate) profile: Option<Profile>,
}

impl Outputs {
    /// The output of this name.
    pub fn value(&self, name: &str) -> Result<&Value> {
        let position = position("output", &self.ports, name)?;
        let found = self.values.iter().find(|(port, _)| *port == position).map(|(_, value)| value);
        found
            .ok_or_else(|| error!(Input, "output {name:?} was not asked for, or went to the caller's buffer"))
    }

    /// The output of this name, which must be a tensor.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.value(name)?.as_tensor().map_err(|error| error.note(format!("for output {name:?}")))
    }

    /// A view of the output of this name, which must be a tensor of `T`.
    pub fn array<T: Element>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        self.tensor(name)?.as_array().map_err(|error| error.note(format!("for output {name:?}")))
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.values.iter().map(|(port, value)| (self.ports[*port].name(), value))
    }

    /// The outputs without their names.
    pub fn into_values(self) -> Vec<Value> {
        self.values.into_iter().map(|(_, value)| value).collect()
    }

    /// The time that each operator took, if [`RunOptions::profile`](crate::RunOptions::profile) asked for it.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }
}
