//! How elements combine into one, as the C++ struct that `fold.h` describes.

use super::types::{stored, widened, with_arithmetic};
use super::{kernel, walk};
use crate::prelude::*;

/// The bytes of the largest `Total`.
pub(super) const TOTAL_BYTES: usize = 16;

/// The elements that a thread loads at once.
pub(super) const ITEMS: usize = 4;

/// The members of the struct.
#[derive(Clone)]
pub(super) struct Fold {
    pub(super) input: DType,
    pub(super) result: DType,
    pub(super) total: String,
    pub(super) identity: String,
    /// Of `x`, its `position` and the `scope`.
    pub(super) term: String,
    /// Of `a` and `b`.
    pub(super) combine: String,
    /// Of the `total` and the `scope`.
    pub(super) finish: String,
}

/// The type `Wide`. Lanes exchange at least 32 bits.
fn wide(dtype: DType) -> DType {
    if widened(dtype).size() < 4 { DType::I32 } else { widened(dtype) }
}

impl Fold {
    fn new(dtype: DType, identity: impl Into<String>, combine: &str) -> Result<Self> {
        Ok(Self {
            input: dtype,
            result: dtype,
            total: stored(wide(dtype))?.into(),
            identity: identity.into(),
            term: "x".into(),
            combine: format!("maths::{combine}(a, b)"),
            finish: "total".into(),
        })
    }

    pub(super) fn sum(dtype: DType) -> Result<Self> {
        Self::new(dtype, "0", "plus")
    }

    pub(super) fn product(dtype: DType) -> Result<Self> {
        Self::new(dtype, "1", "times")
    }

    pub(super) fn max(dtype: DType) -> Result<Self> {
        Self::new(dtype, format!("maths::Limits<{}>::lowest()", stored(widened(dtype))?), "maximum")
    }

    pub(super) fn min(dtype: DType) -> Result<Self> {
        Self::new(dtype, format!("maths::Limits<{}>::highest()", stored(widened(dtype))?), "minimum")
    }

    /// The mean. That of integers needs an element.
    pub(super) fn mean(dtype: DType) -> Result<Self> {
        let sum = Self::sum(dtype)?;
        Ok(match dtype {
            _ if dtype.is_float() => {
                sum.of("x * scope.shrink()").finish("total / (scope.count * scope.shrink())")
            }
            DType::U64 => sum.finish("total / u64(scope.count)"),
            _ => Self { total: "i64".into(), ..sum.finish("total / scope.count") },
        })
    }

    /// The `p`-norm of floats.
    pub(super) fn norm(dtype: DType, p: usize) -> Result<Self> {
        let sum = Self { total: "double".into(), ..Self::sum(dtype)? };
        Ok(match p {
            1 => sum.of("fabs(x)").finish("Wide(total)"),
            2 => sum.of("double(x) * x").finish("Wide(sqrt(total))"),
            _ => {
                sum.of(format!("pow(fabs(double(x)), {p}.0)")).finish(format!("Wide(pow(total, 1 / {p}.0))"))
            }
        })
    }

    /// The position of the first or the last extreme element, or -1.
    pub(super) fn position(dtype: DType, is_greatest: bool, is_last: bool) -> Self {
        Self {
            input: dtype,
            result: DType::I64,
            total: "Ranked<Wide>".into(),
            identity: "Total{Wide(0), -1}".into(),
            term: "Total{x, position}".into(),
            combine: format!("winner<{is_greatest}, {is_last}>(a, b)"),
            finish: "total.position".into(),
        }
    }

    /// The same fold of a function of the elements.
    pub(super) fn of(self, term: impl Into<String>) -> Self {
        Self { term: term.into(), ..self }
    }

    pub(super) fn finish(self, finish: impl Into<String>) -> Self {
        Self { finish: finish.into(), ..self }
    }

    /// The same fold with a result that is not rounded to a half.
    pub(super) fn unrounded(self) -> Self {
        Self { result: widened(self.result), ..self }
    }

    /// Adds what the structs for this input need, after the headers for arithmetic.
    pub(super) fn prepare(&self, source: Source) -> Result<Source> {
        let types =
            format!("typedef {} Input;\ntypedef {} Wide;", stored(self.input)?, stored(wide(self.input))?);
        Ok(source.text(&types).text(kernel!("fold.h")))
    }

    pub(super) fn declare(&self, name: &str) -> Result<String> {
        let (Self { total, identity, term, combine, finish, .. }, result) = (self, stored(self.result)?);
        Ok(format!(
            "struct {name} {{\n\
             typedef {total} Total;\n\
             typedef {result} Result;\n\
             static DEVICE Total identity() {{ return {identity}; }}\n\
             static DEVICE Total term(Wide x, i64 position, const Scope& scope) {{ return {term}; }}\n\
             static DEVICE Total combine(Total a, Total b) {{ return {combine}; }}\n\
             static DEVICE Result finish(Total total, const Scope& scope) {{ return Result({finish}); }}\n\
             }};"
        ))
    }

    /// The start of a kernel that has this as its `Fold`.
    pub(super) fn source(&self, name: &'static str, threads: usize) -> Result<Source> {
        let source = with_arithmetic(Source::new(name, threads), [self.input].into_iter()).text(walk::HEADER);
        Ok(self.prepare(source)?.text(&self.declare("Fold")?).define("ITEMS", ITEMS))
    }
}

/// The `Parameters` of a fold of at most `count` elements.
pub(super) struct Parameters<'a> {
    pub(super) count: usize,
    /// Up to four.
    pub(super) operands: &'a [Operand],
}

impl Argument for Parameters<'_> {
    fn append_to(&self, arguments: &mut Arguments) {
        let shrink = (self.count.checked_next_power_of_two().unwrap_or(1) as f64).recip();
        arguments.push(&shrink).push(&[0, 1, 2, 3].map(|index| self.operands.get(index).cloned()));
    }
}
