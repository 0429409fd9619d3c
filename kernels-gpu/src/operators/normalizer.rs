//! Generated kernels that fold lines to one or two statistics, and map the elements with those.

use super::fold::{Fold, ITEMS, Parameters};
use super::kernel;
use super::map::{Expression, Input, Map, View};
use super::reducer::Reducer;
use super::team::{self, Lines, Team};
use crate::prelude::*;

const THREADS: usize = 256;

/// One block takes longer for a longer row than several launches do, which spread it over the device.
const LONG_ROW: usize = 16 * 1024;

/// A normalization.
pub(super) struct Recipe {
    pub(super) centre: Option<Fold>,
    /// Its scope has the centre.
    pub(super) spread: Fold,
    /// Its first input is `x`. It also sees `centre`, if there is one, and `spread`.
    pub(super) result: Expression,
}

/// What is known of the lines before any shape is, so that only the kernels that can be needed are compiled.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// They are contiguous, and perhaps their length is fixed.
    Rows(Option<usize>),
    /// They are thought not to be contiguous, or their statistics are results.
    Other,
}

/// A launch for each statistic, and one for the result.
struct Stages {
    centre: Option<Reducer>,
    spread: Reducer,
    result: Map,
    statistic: DType,
}

/// The kernels for a [`Recipe`].
pub(super) struct Normalizer {
    rows: Option<Function>,
    stages: Option<Stages>,
}

impl Normalizer {
    pub(super) fn new(setup: &mut Setup<'_>, recipe: Recipe, layout: Layout) -> Result<Self> {
        let (centre, spread, mut result) =
            (recipe.centre.map(Fold::unrounded), recipe.spread.unrounded(), recipe.result);
        let (fetched, statistic) = (result.inputs.len(), spread.result);
        result.inputs[0] = Input::new("x", spread.input);
        result.inputs.extend(centre.as_ref().map(|_| Input::new("centre", statistic)));
        result.inputs.push(Input::new("spread", statistic));

        let mut normalizer = Self { rows: None, stages: None };
        if let Layout::Rows(_) = layout {
            let source =
                spread.prepare(result.define(Source::new("normalize_rows", THREADS), fetched, ITEMS)?)?;
            let centre = centre.as_ref().map(|fold| fold.declare("Centre")).transpose()?;
            let source =
                source.define("HAS_CENTRE", u8::from(centre.is_some())).text(&centre.unwrap_or_default());
            let source = source.text(&spread.declare("Spread")?).text(team::HEADER).text(kernel!("rows.cu"));
            normalizer.rows = Some(setup.function(source));
        }
        if !matches!(layout, Layout::Rows(Some(..=LONG_ROW))) {
            let centre = centre.map(|fold| Reducer::new(setup, &fold)).transpose()?;
            let (spread, result) = (Reducer::new(setup, &spread)?, Map::new(setup, &result)?);
            normalizer.stages = Some(Stages { centre, spread, result, statistic });
        }
        Ok(normalizer)
    }

    /// Normalizes the lines over the `reduced` axes of `y`. The operands broadcast to it, and the first has its shape.
    ///
    /// The centres and the spreads go to `statistics` where those are given, which needs [`Layout::Other`].
    pub(super) fn run(
        &self,
        call: &mut Call<'_>,
        y: &Operand,
        mut operands: Vec<Operand>,
        reduced: &dyn Fn(usize) -> bool,
        statistics: [Option<Operand>; 2],
    ) -> Result<()> {
        let kept: Vec<_> =
            (0..y.shape.len()).map(|axis| if reduced(axis) { 1 } else { y.shape[axis] }).collect();
        let count: usize = kept.iter().product();
        let length = y.len() / count;
        let suits_rows = length <= LONG_ROW || count >= call.info().multiprocessors;
        if let Some(function) = self.rows.as_ref().filter(|_| suits_rows || self.stages.is_none()) {
            let team =
                Team::new(call.info(), THREADS, Lines { count, length, items: ITEMS, side_by_side: 1 });
            let views = View::all(&operands, &y.shape, ITEMS, count == 1 || length.is_multiple_of(ITEMS))?;
            let parameters = Parameters { count: length, operands: &[] };
            return call.launch(
                function,
                [team.blocks, 1, 1],
                &[y, &count, &length, &team, &parameters, &views],
            );
        }
        let stages = self.stages.as_ref().ok_or_else(|| error!(Internal, "a normalization has no kernel"))?;
        let mut earlier = None;
        for (reducer, given) in [stages.centre.as_ref(), Some(&stages.spread)].into_iter().zip(statistics) {
            let Some(reducer) = reducer else { continue };
            let found = given.map_or_else(|| call.scratch(stages.statistic, &kept), Ok)?;
            reducer.run(call, &found, &operands[0], reduced, earlier.replace(found.clone()), &[])?;
            operands.push(found);
        }
        stages.result.run(call, y, &operands)
    }
}
