//! Elementwise operators and casts: `f32` on the vector programs, and the other types in plain loops.

mod arithmetic;
mod cast;
mod logic;
mod loops;
mod number;
mod select;
mod strings;
mod unary;

pub(crate) use cast::{cast, cast_into};
pub(crate) use loops::map;
pub(crate) use number::Number;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    arithmetic::register(table);
    cast::register(table);
    logic::register(table);
    select::register(table);
    unary::register(table);
}
