//! Convolution in which each filter reads one channel, which leaves a matrix product nothing to share.

use sardonyx_ir::ops::Formula;

use super::epilogue::Epilogue;
use super::layout::{Factor, Layout};
use super::terms::Radix;
use super::window::Windows;
use crate::prelude::*;

/// With more filters for each channel, a product's tiles are worth their padding.
const MOST_FILTERS: usize = 8;

/// Whether weights in [this layout](super::window::Direction::weights) are those of such a convolution.
pub(super) fn suits(weights: &Layout) -> bool {
    matches!(weights.lengths, [_, ..=MOST_FILTERS, _, 1])
}

pub(super) fn prepare(
    setup: &mut Setup<'_>,
    windows: Windows,
    weights: &Layout,
    formula: &Formula,
) -> Result<Box<dyn Emit>> {
    let [channels, multiplier, taps, _] = weights.lengths;
    let layout = Layout::permuted([1, 1, channels * multiplier, taps], [0, 1, 3, 2]);
    let epilogue = Epilogue::new(setup, (multiplier == 1).then_some(channels), 2, formula)?;
    let source = windows.declare(epilogue.source("depthwise_convolution", 128)?);
    Ok(Box::new(Depthwise {
        function: setup.function(source.text(header!("products/depthwise.h"))),
        image: Factor::new(setup, 0, |shape| windows.image(shape))?,
        weights: Factor::new(setup, 1, |_| Some(layout))?,
        layout,
        windows,
        epilogue,
    }))
}

struct Depthwise {
    function: Function,
    windows: Windows,
    image: Factor,
    weights: Factor,
    /// Of the weights: by tap, then by filter.
    layout: Layout,
    epilogue: Epilogue,
}

impl Emit for Depthwise {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let ([image, _], [.., taps, filters]) = (self.windows.layouts(call)?, self.layout.lengths);
        let channels = image.lengths[2];
        let (image, weights) = (self.image.get(call, &image)?, self.weights.get(call, &self.layout)?);
        let (epilogue, geometry) = (self.epilogue.bind(call, filters)?, self.windows.geometry(call)?);
        let (multiplier, counts) = (Radix::new(filters / channels)?, [int(channels)?, int(taps)?]);
        let packs = epilogue.result.len() / self.epilogue.pack;
        call.launch_over(
            &self.function,
            packs,
            &[&image, &weights, &epilogue, &geometry, &multiplier, &counts, &packs],
        )?;
        self.windows.conclude(call, &epilogue.result)
    }

    fn name(&self) -> std::borrow::Cow<'static, str> {
        "depthwise convolution".into()
    }
}
