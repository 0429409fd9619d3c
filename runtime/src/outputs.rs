//! The results of a run.

use std::sync::Arc;

use ndarray::ArrayViewD;

use crate::binding::position;
use crate::execute::Values;
use crate::{Element, Port, Profile, Result, Tensor, Value};

/// The results of a run, in the model's order. They do not borrow the session or the inputs.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) ports: Arc<[Port]>,
    pub(crate) values: Values,
    pub(crate) profile: Option<Profile>,
}

impl Outputs {
    /// The output of this name.
    pub fn value(&self, name: &str) -> Result<&Value> {
        Ok(&self.values[position("output", &self.ports, name)?])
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
        self.ports.iter().map(Port::name).zip(&self.values)
    }

    /// The outputs without their names.
    pub fn into_values(self) -> Vec<Value> {
        self.values.into_vec()
    }

    /// The time that each operator took, if [`RunOptions::profile`](crate::RunOptions::profile) asked for it.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }
}
