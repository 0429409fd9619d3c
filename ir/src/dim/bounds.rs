//! Comparing symbolic dimensions by interval arithmetic.

use super::{Atom, Dim, Repr};

/// The least and greatest possible value; the ends of `i128` stand for infinity.
type Interval = (i128, i128);

const ANYTHING: Interval = (i128::MIN, i128::MAX);
/// No axis that can be allocated is longer, which lets a slice's end of `i64::MAX` compare as beyond any size.
const LONGEST_AXIS: i128 = 1 << 48;

fn product(a: Interval, b: Interval) -> Interval {
    let corners =
        [a.0.saturating_mul(b.0), a.0.saturating_mul(b.1), a.1.saturating_mul(b.0), a.1.saturating_mul(b.1)];
    corners
        .into_iter()
        .fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}

fn sum(a: Interval, b: Interval) -> Interval {
    let add = |x: i128, y: i128, infinity| {
        if x == infinity || y == infinity { infinity } else { x.saturating_add(y) }
    };
    (add(a.0, b.0, i128::MIN), add(a.1, b.1, i128::MAX))
}

fn atom_interval(atom: &Atom) -> Interval {
    let Some([a, b]) = atom.operands().map(|operands| operands.map(Dim::interval)) else {
        return (0, LONGEST_AXIS);
    };
    match atom {
        Atom::Div(..) if b.0 > 0 && b.0 == b.1 => (a.0.div_euclid(b.0), a.1.div_euclid(b.0)),
        Atom::Div(..) if a.0 >= 0 && b.0 >= 0 => (0, a.1),
        Atom::Min(..) => (a.0.min(b.0), a.1.min(b.1)),
        Atom::Max(..) => (a.0.max(b.0), a.1.max(b.1)),
        Atom::Broadcast(..) => (a.0.min(b.0).max(0), a.1.max(b.1)),
        Atom::Div(..) | Atom::Symbol(_) => ANYTHING,
    }
}

impl Dim {
    fn interval(&self) -> Interval {
        let exactly = |value: i64| (i128::from(value), i128::from(value));
        match &self.0 {
            Repr::Fixed(value) => exactly(*value),
            Repr::Unknown => ANYTHING,
            Repr::Expression(polynomial) => (polynomial.terms.iter())
                .map(|term| term.factors.iter().map(atom_interval).fold(exactly(term.coefficient), product))
                .fold((0, 0), sum),
        }
    }

    /// A lower bound on `other - self`.
    fn least_gap(&self, other: &Self) -> i128 {
        let apart = other.interval().0.saturating_sub(self.interval().1);
        if self.size() == 0 || other.size() == 0 { apart } else { apart.max((other - self).interval().0) }
    }

    /// Whether `self <= other` for certain.
    pub(crate) fn is_at_most(&self, other: &Self) -> bool {
        self.least_gap(other) >= 0
            || matches!(self.as_atom(), Some(Atom::Min(a, b)) if a.least_gap(other) >= 0 || b.least_gap(other) >= 0)
            || matches!(other.as_atom(), Some(Atom::Max(a, b)) if self.least_gap(a) >= 0 || self.least_gap(b) >= 0)
    }

    /// Whether `self < other` for certain.
    pub fn is_less_than(&self, other: &Self) -> bool {
        self.least_gap(other) > 0
    }

    /// Whether `self >= 0` for certain.
    pub(crate) fn is_non_negative(&self) -> bool {
        self.interval().0 >= 0
    }
}
