//! Elementwise maths, reductions, normalization, pooling and data movement.
//!
//! Kernels that compute are generated: a [`map::Map`] from an expression, and the others from a [`fold::Fold`]. Kernels
//! that only move elements serve every type, in the widest units that the shapes allow.

mod arithmetic;
mod cast;
mod concat;
mod fold;
mod generate;
mod indices;
mod map;
mod normalize;
mod normalizer;
mod pool;
mod quantize;
mod reduce;
mod reducer;
mod remap;
mod resize;
mod rotary;
mod scan;
mod strided;
mod team;
mod types;
mod unary;
mod view;
mod walk;

use std::borrow::Cow;

use crate::prelude::*;

/// The text of a file in `kernels/operators`.
macro_rules! kernel {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/operators/", $name))
    };
}
use kernel;

pub(crate) fn register(table: &mut Table) {
    arithmetic::register(table);
    cast::register(table);
    concat::register(table);
    generate::register(table);
    indices::register(table);
    normalize::register(table);
    pool::register(table);
    quantize::register(table);
    reduce::register(table);
    remap::register(table);
    resize::register(table);
    rotary::register(table);
    scan::register(table);
    strided::register(table);
    unary::register(table);
    view::register(table);
}

/// The way to compute a node that a closure describes.
fn way(
    name: impl Into<Cow<'static, str>>,
    emit: impl Fn(&mut Call<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Box<dyn Emit>> {
    struct Way<F>(Cow<'static, str>, F);

    impl<F: Fn(&mut Call<'_>) -> Result<()> + Send + Sync + 'static> Emit for Way<F> {
        fn emit(&self, call: &mut Call<'_>) -> Result<()> {
            self.1(call)
        }

        fn name(&self) -> Cow<'static, str> {
            self.0.clone()
        }
    }
    Ok(Box::new(Way(name.into(), emit)))
}

/// The elements before an axis, along it and after it.
fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// The integers of an optional input that the host reads.
fn listed(call: &Call<'_>, input: usize) -> Result<Option<Vec<i64>>> {
    call.optional_host(input)?.map(Tensor::to_i64s).transpose()
}

/// The error for a node that its entry should not have been asked to prepare.
fn misplaced(node: NodeRef<'_>) -> sardonyx_ir::Error {
    error!(Internal, "{} is entered under the wrong kernel", node.op.kind())
}
