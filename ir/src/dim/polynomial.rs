//! The canonical form of a symbolic dimension: a sum of products of atoms.

use std::fmt;

use smallvec::SmallVec;

use super::{Dim, Symbol};

/// A factor that polynomial arithmetic cannot look into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(hidden)]
pub enum Atom {
    /// A size that is bound at run time. It is never negative.
    Symbol(Symbol),
    /// The quotient, rounded down.
    Div(Dim, Dim),
    /// The lesser.
    Min(Dim, Dim),
    /// The greater.
    Max(Dim, Dim),
    /// The second if the first is 1, else the first.
    Broadcast(Dim, Dim),
}

impl Atom {
    pub(super) fn operands(&self) -> Option<[&Dim; 2]> {
        match self {
            Self::Symbol(_) => None,
            Self::Div(a, b) | Self::Min(a, b) | Self::Max(a, b) | Self::Broadcast(a, b) => Some([a, b]),
        }
    }
}

/// A coefficient times a product of atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Term {
    /// The atoms, sorted, with a power written as repeats.
    pub factors: SmallVec<[Atom; 1]>,
    /// Never zero.
    pub coefficient: i64,
}

impl Term {
    pub(super) fn constant(coefficient: i64) -> Self {
        Self { factors: SmallVec::new(), coefficient }
    }

    pub(super) fn times(&self, other: &Self) -> Option<Self> {
        let mut factors: SmallVec<_> = self.factors.iter().chain(&other.factors).cloned().collect();
        factors.sort();
        Some(Self { factors, coefficient: self.coefficient.checked_mul(other.coefficient)? })
    }

    /// The quotient, if there is no remainder.
    pub(super) fn over(&self, divisor: &Self) -> Option<Self> {
        let mut factors = self.factors.clone();
        for atom in &divisor.factors {
            factors.remove(factors.iter().position(|factor| factor == atom)?);
        }
        let exact = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        exact.then(|| Self { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

/// Terms with distinct products, sorted, with the constant one last.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Polynomial {
    pub(super) terms: Vec<Term>,
    /// The number of atoms at any depth.
    pub(super) size: usize,
}

impl Polynomial {
    /// Collects like terms. `None` if a coefficient overflows.
    pub(super) fn new(mut unsorted: Vec<Term>) -> Option<Self> {
        unsorted.sort_by(|a, b| (a.factors.is_empty(), &a.factors).cmp(&(b.factors.is_empty(), &b.factors)));
        let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
        for term in unsorted {
            match terms.last_mut() {
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.checked_add(term.coefficient)?;
                }
                _ => terms.push(term),
            }
        }
        terms.retain(|term| term.coefficient != 0);
        let atom_size = |atom: &Atom| 1 + atom.operands().map_or(0, |[a, b]| a.size() + b.size());
        let size = terms.iter().flat_map(|term| &term.factors).map(atom_size).sum();
        Some(Self { terms, size })
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(symbol) => write!(f, "{symbol}"),
            Self::Div(a, b) => write!(f, "div({a}, {b})"),
            Self::Min(a, b) => write!(f, "min({a}, {b})"),
            Self::Max(a, b) => write!(f, "max({a}, {b})"),
            Self::Broadcast(a, b) => write!(f, "broadcast({a}, {b})"),
        }
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in self.terms.iter().enumerate() {
            f.write_str(match (index, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = term.coefficient.unsigned_abs();
            let coefficient = (magnitude != 1 || term.factors.is_empty()).then(|| magnitude.to_string());
            let factors: Vec<_> =
                coefficient.into_iter().chain(term.factors.iter().map(Atom::to_string)).collect();
            f.write_str(&factors.join("*"))?;
        }
        Ok(())
    }
}
