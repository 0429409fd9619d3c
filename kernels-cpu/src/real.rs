//! The two types in which real arithmetic is done.

use sardonyx_ir::Element;

/// `f32` or `f64`.
pub(crate) trait Real:
    Element + bytemuck::Pod + num_traits::Float + num_traits::NumAssign + Into<f64>
{
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    fn of(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    fn of(value: f64) -> Self {
        value
    }
}
