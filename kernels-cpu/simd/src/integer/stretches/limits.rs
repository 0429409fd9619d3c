//! How large activations may be, given the weights that they meet.

use super::energy::{Energies, MOST_ALLOWED};
use super::{LONG, UNIT};
use crate::Cpu;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::simd::{Simd, kernel};
use crate::words::WordMatrix;

/// For one long stretch, what takes an energy that is too great to bit 15 when it is added to it.
///
/// The first of each is for activations that are never negative, whose products with negative weights only shrink a
/// sum of those with positive ones. The second is for any.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::integer) struct Limits {
    short: [u64; 2],
    long: [u32; 2],
}

/// The greatest squared norms of the first short stretch, the second and both: as in [`Limits`], for each half.
type Norms = [[[f32; 2]; 2]; 3];

impl Limits {
    /// Those of each long stretch of a group.
    pub(in crate::integer) fn of(cpu: &Cpu, words: &WordMatrix, group: usize) -> Vec<Self> {
        let (panels, panel_len) = (words.panels(cpu.isa, group), words.depth() * panel_width(cpu.isa));
        let mut all = vec![Self::default(); words.depth().div_ceil(LONG)];
        cpu.pool.for_each_rows(&mut all, 1, 4 * LONG * words.dimensions.channels[1], |first, all| {
            for (stretch, limits) in (first..).zip(all) {
                let [first, second, both] = cpu.isa.dispatch(kernel!(|s,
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
                for sign in 0..2 {
                    limits.short[sign] = bytemuck::cast([first[sign].map(bias), second[sign].map(bias)]);
                    limits.long[sign] = bytemuck::cast(both[sign].map(bias));
                }
            }
        });
        all
    }

    /// Whether each short stretch might overflow.
    #[inline(always)]
    pub(super) fn short_spills(&self, Energies(energies): Energies, is_signed: bool) -> [bool; 2] {
        let excess = (energies + self.short[usize::from(is_signed)]) & 0x8000_8000_8000_8000;
        [excess as u32 != 0, excess >> 32 != 0]
    }

    /// Whether the long stretch might overflow.
    #[inline(always)]
    pub(super) fn long_spills(&self, Energies(energies): Energies, is_signed: bool) -> bool {
        (energies as u32 + (energies >> 32) as u32 + self.long[usize::from(is_signed)]) & 0x8000_8000 != 0
    }
}

/// An entry of [`Limits`] for weights of this squared norm. An energy is a quarter of such a norm.
fn bias(squared_norm: f32) -> u16 {
    let limit = i32::from(i16::MAX).pow(2) / (4 * squared_norm as i32).max(1);
    0x7fff - limit.min(MOST_ALLOWED.into()) as u16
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
                for kind in 0..2 {
                    sums[2][kind][half] = s.add(sums[0][kind][half], sums[1][kind][half]);
                }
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
