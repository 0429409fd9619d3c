//! Rotary position embedding.

use crate::Isa;
use crate::simd::{Simd, kernel};

/// Turns pairs of a head's values by the angles of its position.
#[derive(Clone, Copy, Debug)]
pub struct Rotary {
    /// The values in a head.
    pub head_size: usize,
    /// Whether a pair is two neighbours, and not one value from each half of the rotated part.
    pub interleaved: bool,
}

impl Rotary {
    /// Rotates whole heads that share a position, on one thread.
    ///
    /// `cos` and `sin` have one value for each pair. The values of a head after its pairs are copied.
    ///
    /// # Panics
    /// If the lengths differ, the input is not whole heads, or a head has too few values for the pairs.
    pub fn apply(self, isa: Isa, input: &[f32], cos: &[f32], sin: &[f32], output: &mut [f32]) {
        let (rotary, size) = (self, self.head_size);
        assert_eq!(input.len(), output.len(), "the input and the output differ in length");
        assert_eq!(cos.len(), sin.len(), "the cosines and the sines differ in number");
        assert!(input.len().is_multiple_of(size), "{} values are not whole heads of {size}", input.len());
        assert!(2 * cos.len() <= size, "a head of {size} values does not have {} pairs", cos.len());
        if input.is_empty() {
            return;
        }
        isa.dispatch(kernel!(|s,
                              rotary: Rotary,
                              input: &'a [f32],
                              cos: &'a [f32],
                              sin: &'a [f32],
                              output: &'a mut [f32]| {
            let (size, rotated) = (rotary.head_size, 2 * cos.len());
            for (input, output) in input.chunks_exact(size).zip(output.chunks_exact_mut(size)) {
                if rotary.interleaved {
                    turn_neighbours(s, &input[..rotated], cos, sin, &mut output[..rotated]);
                } else {
                    turn_halves(s, &input[..rotated], cos, sin, &mut output[..rotated]);
                }
                if rotated < size {
                    output[rotated..].copy_from_slice(&input[rotated..]);
                }
            }
        }));
    }
}

#[inline(always)]
fn turn<S: Simd>(s: S, x: S::F32, y: S::F32, cos: &[f32], sin: &[f32]) -> (S::F32, S::F32) {
    let (cos, sin) = (s.read(cos), s.read(sin));
    (s.neg_mul_add(y, sin, s.mul(x, cos)), s.mul_add(x, sin, s.mul(y, cos)))
}

#[inline(always)]
fn turn_halves<S: Simd>(s: S, input: &[f32], cos: &[f32], sin: &[f32], output: &mut [f32]) {
    let ((xs, ys), (new_xs, new_ys)) = (input.split_at(cos.len()), output.split_at_mut(cos.len()));
    for at in (0..cos.len()).step_by(S::LANES) {
        let (x, y) = turn(s, s.read(&xs[at..]), s.read(&ys[at..]), &cos[at..], &sin[at..]);
        s.write(&mut new_xs[at..], x);
        s.write(&mut new_ys[at..], y);
    }
}

#[inline(always)]
fn turn_neighbours<S: Simd>(s: S, input: &[f32], cos: &[f32], sin: &[f32], output: &mut [f32]) {
    for at in (0..cos.len()).step_by(S::LANES) {
        let (first, second) = (2 * at, input.len().min(2 * at + S::LANES));
        let (mut x, mut y) = (s.read(&input[first..]), s.read(&input[second..]));
        // Interleaving this many times undoes interleaving once.
        for _ in 0..S::LANES.ilog2() {
            (x, y) = s.zip(x, y);
        }
        let (x, y) = turn(s, x, y, &cos[at..], &sin[at..]);
        let (low, high) = s.zip(x, y);
        s.write(&mut output[first..], low);
        s.write(&mut output[second..], high);
    }
}
