//! Generated kernels that fold any set of axes.

use super::fold::{Fold, ITEMS, Parameters, TOTAL_BYTES};
use super::kernel;
use super::team::{self, Lines, Team};
use super::walk::{Walk, dense};
use crate::prelude::*;

const THREADS: usize = 512;

/// The kernel for a [`Fold`].
pub(super) struct Reducer(Function);

impl Reducer {
    pub(super) fn new(setup: &mut Setup<'_>, fold: &Fold) -> Result<Self> {
        Ok(Self(
            setup.function(fold.source("reduce", THREADS)?.text(team::HEADER).text(kernel!("reduce.cu"))),
        ))
    }

    /// Folds the axes of `x` that are `reduced` into `y`. `centres` and `parameters` are for the fold's scope.
    pub(super) fn run(
        &self,
        call: &mut Call<'_>,
        y: &Operand,
        x: &Operand,
        reduced: &dyn Fn(usize) -> bool,
        centres: Option<Operand>,
        parameters: &[Operand],
    ) -> Result<()> {
        let axes = dense(&x.shape);
        let walk = |wanted| Walk::new((0..axes.len()).filter(|&k| reduced(k) == wanted).map(|k| axes[k]));
        let (across, along) = (walk(false)?, walk(true)?);
        let (count, inner) = (along.len(), along.innermost());
        let is_packed = inner.stride == 1 && inner.length.is_multiple_of(ITEMS);
        let side_by_side = if inner.stride == 1 { 1 } else { across.innermost().length };
        let lines =
            Lines { count: y.len(), length: count, items: if is_packed { ITEMS } else { 1 }, side_by_side };
        let team = Team::new(call.info(), THREADS, lines);
        let piece = team.piece(call.info(), lines);
        let pieces = count.div_ceil(piece).max(1);
        let totals =
            (pieces > 1).then(|| call.scratch(DType::U8, &[y.len(), pieces, TOTAL_BYTES])).transpose()?;

        let parameters = Parameters { count, operands: parameters };
        let launch =
            |call: &mut Call<'_>, x: Option<Operand>, team: Team, [length, piece, pieces]: [usize; 3]| {
                let (sizes, is_packed) = ([y.len(), length, piece, count], usize::from(is_packed));
                let fields: [&dyn Argument; _] =
                    [&x, y, &totals, &centres, &sizes, &team, &is_packed, &parameters, &across, &along];
                call.launch(&self.0, [team.blocks, pieces, 1], &fields)
            };
        launch(call, Some(x.clone()), team, [count, piece, pieces])?;
        if pieces > 1 {
            let team =
                Team::new(call.info(), THREADS, Lines { length: pieces, items: 1, side_by_side: 1, ..lines });
            launch(call, None, team, [pieces, pieces, 1])?;
        }
        Ok(())
    }
}
