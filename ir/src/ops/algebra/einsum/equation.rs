//! Reading an equation against its operands' shapes.

use std::collections::BTreeMap;
use std::fmt;

use crate::ops::prelude::*;

/// The name of an axis. Labels order as the axes of an implicit result do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// An axis that an ellipsis stands for, counted from its end: -1 is the last.
    Elided(isize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elided(position) => write!(f, "axis {position} of the ellipsis"),
            Self::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

pub(super) struct Equation {
    pub(super) inputs: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
    pub(super) lengths: BTreeMap<Label, Dim>,
}

/// The labels of a term. `elided` is told the number of letters, and says how many axes an ellipsis stands for.
fn labels(term: &str, elided: impl FnOnce(usize) -> Inferred<usize>) -> Inferred<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    let is_valid = before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_valid, Model, "{term:?} in the equation must be letters with at most one ellipsis");
    let elided = if term.contains("...") { elided(before.len() + after.len())? as isize } else { 0 };
    let [before, after] = [before, after].map(|letters| letters.chars().map(Label::Letter));
    Ok(before.chain((-elided..0).map(Label::Elided)).chain(after).collect())
}

impl Equation {
    pub(super) fn parse(text: &str, operands: &[&Fact]) -> Inferred<Self> {
        let text: String = text.split_whitespace().collect();
        let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
        let (terms, given) = (left.split(',').count(), operands.len());
        ensure!(terms == given, Model, "the equation {text:?} has {terms} operands, but {given} are given");

        let (mut inputs, mut lengths) = (Vec::new(), BTreeMap::<Label, Dim>::new());
        for (term, fact) in left.split(',').zip(operands) {
            let labels =
                labels(term, |letters| Ok(fact.rank().ok_or(Stop::Unknown)?.saturating_sub(letters)))?;
            let dims = fact.shape.clone().unwrap_or_else(|| smallvec![Dim::UNKNOWN; labels.len()]);
            ensure!(dims.len() == labels.len(), "{term:?} in the equation does not describe {fact}");
            for (label, dim) in labels.iter().zip(&dims) {
                let is_square =
                    labels.iter().zip(&dims).all(|(other, side)| other != label || !side.differs_from(dim));
                ensure!(is_square, "the axes of {fact} that are labelled {label} differ in length");
                let length = lengths.entry(*label).or_insert(Dim::ONE);
                *length = length
                    .broadcast(dim)
                    .ok_or_else(|| error!("{label} is both {length} and {dim} long in {text:?}"))?;
            }
            inputs.push(labels);
        }

        let is_elided = |label: &&Label| matches!(label, Label::Elided(_));
        let is_single = |label: &Label| inputs.iter().flatten().filter(|&other| other == label).count() == 1;
        let output = match right {
            Some(term) => labels(term, |_| Ok(lengths.keys().filter(is_elided).count()))?,
            None => lengths.keys().filter(|label| is_elided(label) || is_single(label)).copied().collect(),
        };
        for (position, label) in output.iter().enumerate() {
            ensure!(lengths.contains_key(label), Model, "no operand of {text:?} has {label}");
            ensure!(!output[..position].contains(label), Model, "the result of {text:?} has {label} twice");
        }
        Ok(Self { inputs, output, lengths })
    }
}
