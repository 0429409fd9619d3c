//! Depthwise convolutions and their light neighbours as one `ConvChain`, whose inner images stay in the cache.

use sardonyx_ir::ops::{ConvChain, Link, Links};

use super::applies;
use crate::prelude::*;

/// With more weights, the time goes into arithmetic and not into moving images.
const MAX_WEIGHTS: usize = 16 << 10;
/// An image with fewer values stays in the cache anyway.
const MIN_IMAGE: usize = 96 << 10;
/// Each link widens the rows that neighbouring threads both compute.
const MAX_LINKS: usize = 6;

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::new("conv-chain", node_of([OpKind::ChannelsLastConv]), join)]
}

/// A node as links, if it is a chain or could be part of one.
fn links_of(node: NodeRef<'_>) -> Option<Vec<Link>> {
    let conv = match &node.op {
        Op::ConvChain(chain) => return Some(chain.links.0.clone()),
        Op::ChannelsLastConv(conv) => (**conv).clone(),
        _ => return None,
    };
    let weights = node.constant(1).filter(|weights| weights.len() <= MAX_WEIGHTS)?;
    let &[filters, depth, height, width] = weights.shape() else { return None };
    // Other convolutions may have a faster algorithm for whole images.
    let is_direct = match conv.conv.group {
        1 => height * width == 1 || conv.conv.window.strides.iter().any(|&stride| stride > 1),
        groups => [filters, depth] == [groups, 1],
    };
    let has_fixed_bias = node.input(2).is_none() || node.constant(2).is_some();
    (is_direct && has_fixed_bias).then(|| vec![Link { conv, operands: node.inputs.len() - 1 }])
}

fn join(found: &mut Match<'_, '_>) -> Option<Patch> {
    applies(found, |wanted| wanted.conv_chains)?;
    let (root, between) = (found.root(), found.input(0)?);
    let earlier = found.node(between)?;
    let links = [links_of(earlier)?, links_of(root)?].concat();
    if links.len() > MAX_LINKS || links.iter().rev().take(2).all(|link| link.conv.conv.group == 1) {
        return None;
    }
    found.require(found.graph().uses(between).len() == 1, "the image before it is also used elsewhere")?;
    let values = found.dims(between)?.iter().skip(1).product::<Dim>().as_usize();
    found.require(values.is_none_or(|values| values >= MIN_IMAGE), "the image before it is small")?;
    let mut inputs = earlier.inputs.to_vec();
    inputs.resize(1 + links.iter().rev().skip(1).map(|link| link.operands).sum::<usize>(), None);
    inputs.extend(&root.inputs[1..]);
    found.replace(ConvChain { links: Links(links) }, inputs)
}
