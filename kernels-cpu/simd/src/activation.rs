//! The stages of an epilogue that are cheap enough to apply while the sums are still in registers.

use crate::epilogue::{Operand, Stage};
use crate::math::{Binary, Floats, Unary};
use crate::simd::Simd;

/// A curve, then a scale and a shift. It gives the same bits as the stages that it stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Activation {
    curve: Curve,
    affine: Option<[f32; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Curve {
    Straight,
    Clamp(f32, f32),
    Leaky(f32),
    HardSwish,
}

impl Activation {
    /// The activation that changes nothing.
    pub const NONE: Self = Self { curve: Curve::Straight, affine: None };

    /// Takes the leading stages that make up an activation off `stages`.
    pub(crate) fn take(stages: &mut &[Stage]) -> Self {
        let curve = take_if(stages, |stage| match stage {
            Stage::Unary(Unary::LeakyRelu { alpha }) => Some(Curve::Leaky(alpha)),
            Stage::Unary(Unary::HardSwish) => Some(Curve::HardSwish),
            Stage::Unary(function) => function.bounds().map(|(low, high)| Curve::Clamp(low, high)),
            _ => None,
        });
        let [scale, shift] = [Binary::Mul, Binary::Add].map(|wanted| {
            take_if(stages, |stage| match stage {
                Stage::Binary(function, Operand::Scalar(x))
                | Stage::Reversed(function, Operand::Scalar(x)) => (function == wanted).then_some(x),
                _ => None,
            })
        });
        // Only the negative zero leaves every sum as it is.
        let affine = scale.or(shift).map(|_| [scale.unwrap_or(1.0), shift.unwrap_or(-0.0)]);
        Self { curve: curve.unwrap_or(Curve::Straight), affine }
    }

    /// Applies it to a tile.
    #[inline(always)]
    pub(crate) fn apply<S: Simd, const ROWS: usize, const N: usize>(
        &self,
        s: S,
        tile: &mut [[S::F32; N]; ROWS],
    ) {
        macro_rules! map {
            (|$x:ident| $formula:expr) => {
                for vectors in &mut *tile {
                    let $x = Floats { s, vectors: *vectors };
                    *vectors = $formula.vectors;
                }
            };
        }
        match self.curve {
            Curve::Straight => {}
            Curve::Clamp(low, high) => map!(|x| x.at_least(low).at_most(high)),
            Curve::Leaky(alpha) => map!(|x| x.leaky_relu(alpha)),
            Curve::HardSwish => map!(|x| x.hard_swish()),
        }
        if let Some([scale, shift]) = self.affine {
            map!(|x| x * scale + shift);
        }
    }

    /// Applies it to one vector.
    #[inline(always)]
    pub(crate) fn of<S: Simd>(&self, s: S, x: S::F32) -> S::F32 {
        let mut tile = [[x]];
        self.apply(s, &mut tile);
        tile[0][0]
    }
}

fn take_if<T>(stages: &mut &[Stage], read: impl Fn(Stage) -> Option<T>) -> Option<T> {
    let found = read(*stages.first()?)?;
    *stages = &stages[1..];
    Some(found)
}
