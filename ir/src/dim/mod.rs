//! Symbolic dimensions.

mod arithmetic;
mod bounds;
mod polynomial;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use polynomial::Polynomial;
pub use polynomial::{Atom, Term};

/// Expressions with more atoms than this become unknown, which bounds the cost and depth of every operation.
const SIZE_LIMIT: usize = 64;

/// A size that is not known until run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    /// Named by the model. Dimensions that share a name are equal.
    Named(Arc<str>),
    /// Made up for an unnamed or data-dependent size, and equal only to itself.
    Anonymous(u64),
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => crate::text::write_name(f, name),
            Self::Anonymous(_) => f.write_str("?"),
        }
    }
}

/// An integer, an expression over symbols in canonical form, or unknown.
///
/// `==` is structural. Use [`same_as`](Self::same_as) to ask whether two sizes are certainly equal: it differs in
/// that an unknown is not the same as anything. Arithmetic that overflows gives an unknown.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Repr {
    Fixed(i64),
    Expression(Arc<Polynomial>),
    Unknown,
}

impl Dim {
    /// A size about which nothing is known. A graph gives each one that a shape rule returns a symbol of its own.
    pub const UNKNOWN: Self = Self(Repr::Unknown);
    /// Zero.
    pub const ZERO: Self = Self(Repr::Fixed(0));
    /// One.
    pub const ONE: Self = Self(Repr::Fixed(1));

    /// The symbol with this name.
    pub fn named(name: &str) -> Self {
        Self::from_atom(Atom::Symbol(Symbol::Named(name.into())))
    }

    /// A symbol that differs from every other.
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::from_atom(Atom::Symbol(Symbol::Anonymous(NEXT.fetch_add(1, Ordering::Relaxed))))
    }

    fn from_atom(atom: Atom) -> Self {
        if atom.operands().is_some_and(|operands| operands.iter().any(|dim| dim.is_unknown())) {
            return Self::UNKNOWN;
        }
        Self::from_terms(vec![Term { factors: [atom].into(), coefficient: 1 }])
    }

    fn from_terms(terms: Vec<Term>) -> Self {
        let Some(polynomial) = Polynomial::new(terms).filter(|found| found.size <= SIZE_LIMIT) else {
            return Self::UNKNOWN;
        };
        match &polynomial.terms[..] {
            [] => Self::ZERO,
            [term] if term.factors.is_empty() => term.coefficient.into(),
            _ => Self(Repr::Expression(Arc::new(polynomial))),
        }
    }

    /// The terms whose sum this is, unless it is unknown.
    #[doc(hidden)]
    pub fn terms(&self) -> Option<Cow<'_, [Term]>> {
        match &self.0 {
            Repr::Fixed(0) => Some(Cow::Borrowed(&[])),
            Repr::Fixed(value) => Some(Cow::Owned(vec![Term::constant(*value)])),
            Repr::Expression(polynomial) => Some(Cow::Borrowed(&polynomial.terms)),
            Repr::Unknown => None,
        }
    }

    fn size(&self) -> usize {
        if let Repr::Expression(polynomial) = &self.0 { polynomial.size } else { 0 }
    }

    fn as_atom(&self) -> Option<&Atom> {
        let Repr::Expression(polynomial) = &self.0 else { return None };
        match &polynomial.terms[..] {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => factors.first(),
            _ => None,
        }
    }

    /// The value, if it is fixed.
    pub fn as_i64(&self) -> Option<i64> {
        if let Repr::Fixed(value) = self.0 { Some(value) } else { None }
    }

    /// The value, if it is fixed and not negative.
    pub fn as_usize(&self) -> Option<usize> {
        self.as_i64()?.try_into().ok()
    }

    /// The symbol, if this is exactly one.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let Atom::Symbol(symbol) = self.as_atom()? { Some(symbol) } else { None }
    }

    /// The name, if this is exactly one symbol that the model named.
    pub fn name(&self) -> Option<&str> {
        if let Symbol::Named(name) = self.as_symbol()? { Some(name) } else { None }
    }

    /// Whether this is [`UNKNOWN`](Self::UNKNOWN).
    pub fn is_unknown(&self) -> bool {
        matches!(self.0, Repr::Unknown)
    }

    /// Whether the two are certainly equal.
    pub fn same_as(&self, other: &Self) -> bool {
        self == other && !self.is_unknown()
    }

    /// Whether the two are certainly different.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (self.as_i64(), other.as_i64()) {
            (Some(a), Some(b)) => a != b,
            _ => self != other && (self.is_less_than(other) || other.is_less_than(self)),
        }
    }

    /// The more informative of two sizes that must be equal, or `None` if they cannot be.
    pub(crate) fn unify(&self, other: &Self) -> Option<Self> {
        let rank = |dim: &Self| if dim.is_unknown() { usize::MAX } else { dim.size() };
        (!self.differs_from(other))
            .then(|| if rank(other) < rank(self) { other.clone() } else { self.clone() })
    }

    /// The symbols that occur in the expression, with repeats.
    pub fn symbols(&self) -> Vec<&Symbol> {
        let Repr::Expression(polynomial) = &self.0 else { return Vec::new() };
        let atoms = polynomial.terms.iter().flat_map(|term| &term.factors);
        atoms
            .flat_map(|atom| match atom {
                Atom::Symbol(symbol) => vec![symbol],
                _ => atom.operands().into_iter().flatten().flat_map(Self::symbols).collect(),
            })
            .collect()
    }

    /// The expression with each symbol replaced by what `lookup` gives for it, if anything.
    pub fn substitute(&self, lookup: &dyn Fn(&Symbol) -> Option<Self>) -> Self {
        let Repr::Expression(polynomial) = &self.0 else { return self.clone() };
        let value = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => lookup(symbol).unwrap_or_else(|| Self::from_atom(atom.clone())),
            Atom::Div(a, b) => a.substitute(lookup).div_floor(b.substitute(lookup)),
            Atom::Min(a, b) => a.substitute(lookup).minimum(b.substitute(lookup)),
            Atom::Max(a, b) => a.substitute(lookup).maximum(b.substitute(lookup)),
            Atom::Broadcast(a, b) => {
                a.substitute(lookup).broadcast(&b.substitute(lookup)).unwrap_or(Self::UNKNOWN)
            }
        };
        polynomial
            .terms
            .iter()
            .map(|term| term.factors.iter().map(value).product::<Self>() * term.coefficient)
            .sum()
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Repr::Fixed(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        Self(Repr::Fixed(value.into()))
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::UNKNOWN, Self::from)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, value: &i64) -> bool {
        self.as_i64() == Some(*value)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Fixed(value) => write!(f, "{value}"),
            Repr::Expression(polynomial) => write!(f, "{polynomial}"),
            Repr::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
