//! Rules, and the driver that applies them.
//!
//! A rule is a [`Pattern`] and a function of its [`Match`]. The function adds the nodes that it wants and returns a
//! [`Patch`], or declines. It never removes or rewires anything: the driver checks the patch, applies it, removes
//! what died, infers again and decides what to visit next.

mod driver;
mod found;
mod pattern;

pub(crate) use driver::{apply_rules, for_each_graph, remove_if_dead};
pub(crate) use found::Match;
pub(crate) use pattern::{Pattern, any, constant, either, node_of, node_where, number, op, product};
use sardonyx_ir::ValueId;
use smallvec::SmallVec;

type Rewrite = dyn Fn(&mut Match<'_, '_>) -> Option<Patch> + Send + Sync;

/// A local rewrite.
pub(crate) struct Rule {
    pub(crate) name: &'static str,
    pattern: Pattern,
    rewrite: Box<Rewrite>,
}

impl Rule {
    /// `rewrite` is tried on each way in which the pattern matches, until it gives a patch. It declines by returning
    /// `None`; through [`Match::require`] or [`Match::decline`] if the miss is near enough to tell a user about.
    pub(crate) fn new(
        name: &'static str,
        pattern: Pattern,
        rewrite: impl Fn(&mut Match<'_, '_>) -> Option<Patch> + Send + Sync + 'static,
    ) -> Self {
        Self { name, pattern, rewrite: Box::new(rewrite) }
    }
}

/// Values, each with an equal one to take its place. Make it with [`Match::replace`] or its relatives.
pub(crate) struct Patch(SmallVec<[(ValueId, ValueId); 2]>);

/// From pairs of an old value and a new one, which must not depend on any old one.
impl FromIterator<(ValueId, ValueId)> for Patch {
    fn from_iter<I: IntoIterator<Item = (ValueId, ValueId)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}
