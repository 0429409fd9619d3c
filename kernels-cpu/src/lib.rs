//! The CPU back end of Sardonyx: a kernel for each operator, on the microkernels of `sardonyx-simd`.

mod backend;
mod custom;
mod dispatch;
mod table;
mod widen;
mod working;

// Elementwise maths, casts, reductions and quantization.
mod elementwise;
mod quantize;
mod reduce;

// Shapes, data movement, indexing and containers.
mod container;
mod index;
mod movement;
mod random;
mod shape;
mod strings;

// Products, convolution, pooling, normalization and lowered forms.
mod arrange;
mod lowered;
mod normalize;
mod product;
mod window;

// Attention and recurrence.
mod attention;
mod recurrent;

// Images and signals.
mod algebra;
mod image;
mod real;
mod signal;

// Classical machine learning.
mod ml;

pub use backend::CpuBackend;
pub use sardonyx_simd::gemm::{Format, PackedBytes, Record, Store};
pub use sardonyx_simd::pool::{release_scratch, trim_scratch};
pub use sardonyx_simd::{Isa, ThreadPool, discard_pages, return_free_pages};

/// Enters every family's kernels.
fn register(table: &mut table::Table) {
    custom::register(table);

    // Elementwise maths, casts, reductions and quantization.
    elementwise::register(table);
    quantize::register(table);
    reduce::register(table);

    // Shapes, data movement, indexing and containers.
    container::register(table);
    index::register(table);
    movement::register(table);
    random::register(table);
    shape::register(table);
    strings::register(table);

    // Products, convolution, pooling, normalization and lowered forms.
    lowered::register(table);
    normalize::register(table);
    product::register(table);
    window::register(table);

    // Attention and recurrence.
    attention::register(table);
    recurrent::register(table);

    // Images and signals.
    algebra::register(table);
    image::register(table);
    signal::register(table);

    // Classical machine learning.
    ml::register(table);
}

/// What the kernels have in common.
mod prelude {
    pub(crate) use sardonyx_ir::backend::{Inputs, Outputs};
    pub(crate) use sardonyx_ir::{
        DType, Element, Lengths, NodeRef, Result, Tensor, Value, bail, ensure, error, ops,
    };
    pub(crate) use sardonyx_simd::Cpu;

    pub(crate) use crate::dispatch::dispatch;
    pub(crate) use crate::table::{Compute, Table};
    pub(crate) use crate::working::{IntoVec, filled, reserve, with_room};
}
