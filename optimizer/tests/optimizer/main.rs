//! Tests of the optimizer.

mod api;
mod cases;
mod compare;
mod quantize;
