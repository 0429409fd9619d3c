//! The table of operators. To add one, list it in its family's `RULES` and give it a case in `xtask/python/tf_cases`.

mod elementwise;
mod format;
mod image;
mod index;
mod movement;
mod neural;
mod reduce;
mod shape;
mod slice;
mod window;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use self::prelude::*;

/// How a node becomes operators of the graph.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    One(fn(&Node) -> Result<ValueId>),
    Several(fn(&Node) -> Result<Vec<ValueId>>),
}

impl Rule {
    pub(crate) fn convert(self, node: &Node) -> Result<Vec<ValueId>> {
        match self {
            One(convert) => Ok(vec![convert(node)?]),
            Several(convert) => convert(node),
        }
    }
}

/// Each rule with the names of its operators, separated by spaces.
type Rules = &'static [(&'static str, Rule)];

const FAMILIES: [Rules; 9] = [
    elementwise::RULES,
    image::RULES,
    index::RULES,
    movement::RULES,
    neural::RULES,
    reduce::RULES,
    shape::RULES,
    slice::RULES,
    window::RULES,
];

pub(crate) fn rules() -> impl Iterator<Item = (&'static str, Rule)> {
    FAMILIES.into_iter().flatten().flat_map(|&(names, rule)| names.split(' ').map(move |name| (name, rule)))
}

pub(crate) fn find(operator: &str) -> Option<(&'static str, Rule)> {
    static BY_NAME: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| rules().collect());
    BY_NAME.get_key_value(operator).map(|(&name, &rule)| (name, rule))
}

/// What the families have in common.
mod prelude {
    pub(super) use sardonyx_ir::ops::*;
    pub(super) use sardonyx_ir::{DType, Dim, Result, Tensor, ValueId, bail, ensure, error};

    pub(super) use super::Rule::{One, Several};
    pub(super) use super::Rules;
    pub(super) use crate::node::Node;
}
