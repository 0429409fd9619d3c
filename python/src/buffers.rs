//! The caller's arrays that a run writes its outputs to.
#![allow(unsafe_code)]

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::{Tensor, TensorViewMut, Value};

use crate::array::Array;
use crate::error::failure;
use crate::input::{Input, Inputs, blame};
use crate::types::helper;

/// Buffers by the names of their outputs. None on the host overlaps another.
#[derive(Default)]
pub(crate) struct Buffers<'py> {
    on_host: Vec<(String, Array<'py>, Range<usize>)>,
    on_device: Vec<(String, Tensor)>,
}

impl<'py> Buffers<'py> {
    pub(crate) fn new(given: &Bound<'py, PyDict>, stream: Option<usize>) -> PyResult<Self> {
        let mut buffers = Self::default();
        for (name, object) in given {
            let name: &str = name.extract()?;
            buffers.push(name, &object, stream).map_err(|error| blame(given.py(), error, "output", name))?;
        }
        Ok(buffers)
    }

    fn push(&mut self, name: &str, object: &Bound<'py, PyAny>, stream: Option<usize>) -> PyResult<()> {
        // Anything else would be converted, and the results lost with the copy.
        let is_usable = helper(object.py(), "is_usable_in_place")?.call1((object,))?.is_truthy()?;
        match is_usable.then(|| Input::in_place(object, None, stream)).transpose()? {
            Some(Input::Array(array)) => {
                let span = array.writable_span()?;
                if self.overlap(&span) {
                    return Err(failure!(Input, "the buffer overlaps another output's"));
                }
                self.on_host.push((name.to_owned(), array, span));
            }
            Some(Input::Value(Value::Tensor(tensor))) if tensor.device().is_some() => {
                self.on_device.push((name.to_owned(), tensor));
            }
            _ => {
                return Err(failure!(
                    Input,
                    "a buffer must be an array of numbers in the machine's byte order"
                ));
            }
        }
        Ok(())
    }

    fn overlap(&self, span: &Range<usize>) -> bool {
        self.on_host.iter().any(|(.., other)| span.start < other.end && other.start < span.end)
    }

    /// Copies the inputs that are also buffers, as a state that is updated in place is.
    pub(crate) fn separate(&self, inputs: &mut Inputs<'_, 'py>) -> PyResult<()> {
        for (_, input) in &mut inputs.0 {
            if let Input::Array(array) = input
                && self.overlap(&array.span()?)
            {
                *array = array.copied()?;
            }
        }
        Ok(())
    }

    /// Those on the host, to be passed with [separate](Self::separate) inputs.
    pub(crate) fn views(&mut self) -> PyResult<Vec<(&str, TensorViewMut<'_>)>> {
        // SAFETY: the buffers overlap neither each other nor an input, and `self` is borrowed exclusively.
        self.on_host.iter().map(|(name, array, _)| Ok((&**name, unsafe { array.view_mut() }?))).collect()
    }

    pub(crate) fn on_device(&self) -> &[(String, Tensor)] {
        &self.on_device
    }
}
