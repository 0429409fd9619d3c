//! Arithmetic on dimensions, which keeps them canonical.

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use super::{Atom, Dim, Term};

impl Dim {
    fn plus(&self, other: &Self) -> Self {
        if let (Some(a), Some(b)) = (self.as_i64(), other.as_i64()) {
            return a.checked_add(b).map_or(Self::UNKNOWN, Self::from);
        }
        let (Some(a), Some(b)) = (self.terms(), other.terms()) else { return Self::UNKNOWN };
        Self::from_terms([a, b].concat())
    }

    fn minus(&self, other: &Self) -> Self {
        self.plus(&-other)
    }

    fn times(&self, other: &Self) -> Self {
        match (self.as_i64(), other.as_i64()) {
            (Some(a), Some(b)) => return a.checked_mul(b).map_or(Self::UNKNOWN, Self::from),
            (Some(1), _) | (_, Some(0)) => return other.clone(),
            (_, Some(1)) | (Some(0), _) => return self.clone(),
            _ => {}
        }
        let (Some(a), Some(b)) = (self.terms(), other.terms()) else { return Self::UNKNOWN };
        let products: Option<_> = a.iter().flat_map(|x| b.iter().map(|y| x.times(y))).collect();
        products.map_or(Self::UNKNOWN, Self::from_terms)
    }

    /// The quotient, if the division is exact whatever the symbols' values (and the divisor is not zero).
    #[doc(hidden)]
    pub fn div_exact(&self, divisor: &Self) -> Option<Self> {
        if let (Some(a), Some(b)) = (self.as_i64(), divisor.as_i64()) {
            return (a.checked_rem(b)? == 0).then(|| (a / b).into());
        }
        let (terms, divisors) = (self.terms()?, divisor.terms()?);
        let leading = divisors.iter().max_by_key(|term| term.factors.len())?;
        let quotient = Self::from_terms(terms.iter().filter_map(|term| term.over(leading)).collect());
        (&quotient * divisor).same_as(self).then_some(quotient)
    }

    /// The quotient, rounded down. Unknown if the divisor is zero.
    pub fn div_floor(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match (self.as_i64(), divisor.as_i64()) {
            (_, Some(0)) => Self::UNKNOWN,
            (_, Some(..0)) => (-self).div_floor(-divisor),
            (Some(a), Some(b)) => a.div_euclid(b).into(),
            (_, Some(b)) => self.div_floor_fixed(b),
            _ => {
                self.div_exact(&divisor).unwrap_or_else(|| Self::from_atom(Atom::Div(self.clone(), divisor)))
            }
        }
    }

    /// Moves the whole multiples of a positive divisor out of the quotient, and merges nested divisions.
    fn div_floor_fixed(&self, divisor: i64) -> Self {
        let Some(terms) = self.terms() else { return Self::UNKNOWN };
        let with = |coefficient: &dyn Fn(i64) -> i64| {
            let scaled = |term: &Term| Term {
                factors: term.factors.clone(),
                coefficient: coefficient(term.coefficient),
            };
            Self::from_terms(terms.iter().map(scaled).collect())
        };
        let (whole, rest) = (with(&|c| c.div_euclid(divisor)), with(&|c| c.rem_euclid(divisor)));
        if rest.as_i64().is_some() {
            return whole;
        }
        let offset = terms
            .last()
            .filter(|term| term.factors.is_empty())
            .map_or(0, |term| term.coefficient.rem_euclid(divisor));
        match (&rest - offset).as_atom() {
            Some(Atom::Div(inner, by)) if by.as_i64().is_some() => {
                whole + (inner + by * offset).div_floor(by * divisor)
            }
            _ => whole + Self::from_atom(Atom::Div(rest, divisor.into())),
        }
    }

    /// The quotient, rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        match divisor.into() {
            divisor if self.as_i64().is_none() && Self::ZERO.is_less_than(&divisor) => {
                (self + &divisor - 1).div_floor(divisor)
            }
            divisor => -(-self).div_floor(divisor),
        }
    }

    /// The lesser of the two.
    pub fn minimum(&self, other: impl Into<Self>) -> Self {
        self.extreme(other.into(), Self::is_at_most, Atom::Min)
    }

    /// The greater of the two.
    pub fn maximum(&self, other: impl Into<Self>) -> Self {
        self.extreme(other.into(), |a, b| b.is_at_most(a), Atom::Max)
    }

    fn extreme(&self, other: Self, wins: fn(&Self, &Self) -> bool, atom: fn(Self, Self) -> Atom) -> Self {
        if wins(self, &other) {
            self.clone()
        } else if wins(&other, self) {
            other
        } else {
            Self::commutative(atom, self, &other)
        }
    }

    fn commutative(atom: fn(Self, Self) -> Atom, a: &Self, b: &Self) -> Self {
        Self::from_atom(atom(a.min(b).clone(), a.max(b).clone()))
    }

    /// The length of an axis when axes of these two lengths are broadcast, or `None` if they cannot be.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        Some(match (self.as_i64(), other.as_i64()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            (Some(a), Some(b)) if a != b => return None,
            (Some(_), _) => self.clone(),
            (_, Some(_)) => other.clone(),
            _ if self.absorbs(other) => self.clone(),
            _ if other.absorbs(self) => other.clone(),
            _ => Self::commutative(Atom::Broadcast, self, other),
        })
    }

    /// Whether broadcasting with `other`, if it succeeds, leaves this length unchanged.
    fn absorbs(&self, other: &Self) -> bool {
        self.same_as(other)
            || Self::ONE.is_less_than(self)
            || matches!(self.as_atom(), Some(Atom::Broadcast(a, b)) if a.absorbs(other) || b.absorbs(other))
            // A table sliced to `min(n, limit)` rows: if `n` is 1, so is that.
            || matches!(other.as_atom(), Some(Atom::Min(limit, n)) if n == self && Self::ZERO.is_less_than(limit))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $body:ident),*) => {$(
        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$body(&other.into())
            }
        }

        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$body(&other.into())
            }
        }
    )*};
}

operators!(Add add plus, Sub sub minus, Mul mul times);

impl Neg for &Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        self.times(&Dim::from(-1))
    }
}

impl Neg for Dim {
    type Output = Dim;
    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Self {
        dims.fold(Self::ZERO, |total, dim| total + dim)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Self {
        dims.fold(Self::ONE, |total, dim| total * dim)
    }
}
