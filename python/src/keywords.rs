//! Reading keyword arguments that several functions share.

use std::str::FromStr;

use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{OrRaise, failure};

/// A `**options` dictionary, in which `None` stands for the default.
pub(crate) struct Keywords<'a, 'py> {
    given: &'a Bound<'py, PyDict>,
    known: Vec<&'static str>,
}

impl<'a, 'py> Keywords<'a, 'py> {
    /// Calls `read`, and fails if there is a keyword that it did not ask for.
    pub(crate) fn read<T>(
        given: &'a Bound<'py, PyDict>,
        read: impl FnOnce(&mut Self) -> PyResult<T>,
    ) -> PyResult<T> {
        let mut keywords = Self { given, known: Vec::new() };
        let result = read(&mut keywords)?;
        keywords.check().map(|()| result)
    }

    fn check(&self) -> PyResult<()> {
        for (key, _) in self.given {
            let key: &str = key.extract()?;
            if !self.known.contains(&key) {
                let known = self.known.join(", ");
                return Err(PyTypeError::new_err(format!(
                    "{key:?} is not an option here; the options are {known}"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn get<T: FromPyObjectOwned<'py>>(&mut self, name: &'static str) -> PyResult<Option<T>> {
        if !self.known.contains(&name) {
            self.known.push(name);
        }
        let Some(value) = self.given.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        value.extract().map(Some).map_err(|cause| refusal(name, &value, Into::into(cause)))
    }

    /// An option that is one of some words.
    pub(crate) fn word<T: FromStr<Err = sardonyx::Error>>(
        &mut self,
        name: &'static str,
    ) -> PyResult<Option<T>> {
        self.get::<String>(name)?.map(|word| word.parse::<T>()).transpose().or_raise()
    }

    /// Gives a builder the option, if it is there.
    pub(crate) fn apply<B, T: FromPyObjectOwned<'py>>(
        &mut self,
        builder: B,
        name: &'static str,
        set: impl FnMut(B, T) -> B,
    ) -> PyResult<B> {
        Ok(self.get(name)?.into_iter().fold(builder, set))
    }
}

fn refusal(name: &str, value: &Bound<'_, PyAny>, cause: PyErr) -> PyErr {
    failure!(Options, "the option {name} cannot be {value:?}: {}", cause.value(value.py()))
}
