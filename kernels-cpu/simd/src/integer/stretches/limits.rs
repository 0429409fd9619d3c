//! How large activations may be, given the weights that they meet.

use super::{LONG, UNIT};
use crate::Cpu;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::simd::{Simd, kernel};
use crate::words::WordMatrix;

/// No limit allows a value of 255.
const MOST_ALLOWED: i32 = 255 * 64 - 1;

/// For the two halves of a long stretch and then all of it, and for each half of a word, the greatest *energy* that
/// is safe. That is at least a quarter of the squared norm of the activations.
pub(super) type Limits = [[u16; 2]; 3];

/// The greatest squared norms, in the order of [`Limits`]: of the weights of one sign, and of all.
type Norms = [[[f32; 2]; 2]; 3];

/// Those of each long stretch of a group: for activations that are never negative, whose products with negative
/// weights only shrink a sum of those with positive ones, and for any.
pub(super) fn of(cpu: &Cpu, words: &WordMatrix, group: usize) -> [Vec<Limits>; 2] {
    let (panels, panel_len) = (words.panels(cpu.isa, group), words.depth() * panel_width(cpu.isa));
    let mut all = vec![Norms::default(); words.depth().div_ceil(LONG)];
    cpu.pool.for_each_rows(&mut all, 1, 4 * LONG * words.dimensions.channels[1], |first, all| {
        for (stretch, found) in (first..).zip(all) {
            *found = cpu.isa.dispatch(kernel!(|s,
                                               panels: &'a [i32],
                                               panel_len: usize,
                                               stretch: usize|
             -> Norms {
                if const { S::HAS_NIBBLE_DOT } {
                    norms(s, panels, panel_len, stretch)
                } else {
                    unreachable!()
                }
            }));
        }
    });
    let limit = |norm: f32| (i32::from(i16::MAX).pow(2) / (4 * norm as i32).max(1)).min(MOST_ALLOWED) as u16;
    [0, 1].map(|signs| all.iter().map(|norms| norms.map(|norms| norms[signs].map(limit))).collect())
}

/// The sums of squares are small enough to be exact.
#[inline(always)]
fn norms<S: Simd>(s: S, panels: &[i32], panel_len: usize, stretch: usize) -> Norms {
    let width = S::LANES * panel_vectors(S::REGISTERS);
    let mut most = [[[s.zero(); 2]; 2]; 3];
    for panel in panels.chunks_exact(panel_len) {
        let rows = &panel[stretch * LONG * width..panel_len.min((stretch + 1) * LONG * width)];
        for within in (0..width).step_by(S::LANES) {
            // Of the positive weights and of all, for each half.
            let mut sums = [[[s.zero(); 2]; 2]; 3];
            for (unit, rows) in rows.chunks_exact(UNIT * width).take(2).enumerate() {
                let [mut positive, mut all] = [[s.zero(); 2]; 2];
                for row in rows.chunks_exact(width) {
                    let words = s.bits(s.read(bytemuck::cast_slice(&row[within..][..S::LANES])));
                    for byte in 0..4 {
                        let weight = s.to_f32(s.shift_right(s.shift_left(words, 24 - 8 * byte as i32), 24));
                        positive[byte / 2] = s.mul_add(weight, s.max(s.zero(), weight), positive[byte / 2]);
                        all[byte / 2] = s.mul_add(weight, weight, all[byte / 2]);
                    }
                }
                sums[unit] = [positive, all];
            }
            for half in 0..2 {
                sums[2][0][half] = s.add(sums[0][0][half], sums[1][0][half]);
                sums[2][1][half] = s.add(sums[0][1][half], sums[1][1][half]);
                for (most, [positive, all]) in most.iter_mut().zip(sums) {
                    let one_sided = s.max(positive[half], s.sub(all[half], positive[half]));
                    most[0][half] = s.max(most[0][half], one_sided);
                    most[1][half] = s.max(most[1][half], all[half]);
                }
            }
        }
    }
    let mut norms = Norms::default();
    for (norm, &most) in
        norms.as_flattened_mut().as_flattened_mut().iter_mut().zip(most.as_flattened().as_flattened())
    {
        *norm = s.reduce_max(most);
    }
    norms
}
