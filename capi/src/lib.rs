//! The C API of Sardonyx. `include/sardonyx.h` is generated from the declarations here, and is the reference.
#![expect(unsafe_code, reason = "the crate is a foreign interface")]

#[macro_use]
mod boundary;

mod custom;
mod embedded;
mod handles;
#[cfg(test)]
mod header;
mod module;
mod operation;
mod options;
mod program;
mod run;
mod session;
mod shape;
mod status;
mod tensor;
mod transform;
mod values;
