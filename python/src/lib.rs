//! `sardonyx._native`: what the Python package cannot do in Python. `sardonyx/_native.pyi` has its types.

mod array;
mod buffers;
mod custom;
mod device;
mod dlpack;
mod engine;
mod error;
mod input;
mod keywords;
mod logging;
mod module;
mod options;
mod output;
mod program;
mod proto;
mod run;
mod signals;
mod tensor;
mod transform;
mod types;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use sardonyx::Target;

    #[pymodule_export]
    use crate::device::finish_default_stream;
    #[pymodule_export]
    use crate::engine::{Engine, State};
    #[pymodule_export]
    use crate::module::{Handle, Module};
    #[pymodule_export]
    use crate::program::{Program, unsupported_operators};
    #[pymodule_export]
    use crate::proto::{describe, replace_initializers};
    #[pymodule_export]
    use crate::run::CancelToken;
    #[pymodule_export]
    use crate::tensor::{Tensor, borrow, view};
    #[pymodule_export]
    use crate::transform::{optimize, quantize};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn devices(py: Python<'_>) -> Vec<(String, String)> {
        let devices = py.detach(Target::available);
        devices.into_iter().map(|device| (device.target.to_string(), device.description)).collect()
    }

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sardonyx_cli::main(arguments))
    }
}
