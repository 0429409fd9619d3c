//! Running totals along an axis.

use super::fold::{Fold, ITEMS, TOTAL_BYTES};
use super::team::{self, Lines, Team};
use super::walk::Divisor;
use super::{around, kernel, way};
use crate::prelude::*;

const THREADS: usize = 256;

pub(super) fn register(table: &mut Table) {
    table
        .add(|op: &ops::CumSum, setup| scan(setup, Fold::sum, [op.exclusive, op.reverse]))
        .reads_on_host(&[1]);
    table
        .add(|op: &ops::CumProd, setup| scan(setup, Fold::product, [op.exclusive, op.reverse]))
        .reads_on_host(&[1]);
}

fn scan(setup: &mut Setup<'_>, fold: fn(DType) -> Result<Fold>, manner: [bool; 2]) -> Result<Box<dyn Emit>> {
    let source = fold(setup.input_type(0)?)?.source("scan", THREADS)?;
    let function = setup.function(source.text(team::HEADER).text(kernel!("scan.cu")));
    way("scan", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let [outer, length, inner] =
            around(&x.shape, ops::resolve_axis(call.host(1)?.to_i64()?, x.shape.len())?);
        let lines = Lines { count: outer * inner, length, items: ITEMS, side_by_side: inner };
        let team = Team::new(call.info(), THREADS, lines);
        let piece = team.piece(call.info(), lines);
        let pieces = length.div_ceil(piece);
        let totals =
            (pieces > 1).then(|| call.scratch(DType::U8, &[lines.count, pieces, TOTAL_BYTES])).transpose()?;
        for y in [None, Some(y)].iter().filter(|y| y.is_some() || pieces > 1) {
            let fields: [&dyn Argument; _] =
                [&x, y, &totals, &[lines.count, length, piece], &Divisor(inner), &team, &manner];
            call.launch(&function, [team.blocks, pieces, 1], &fields)?;
        }
        Ok(())
    })
}
