//! The size of the activations in each short stretch.

use bytemuck::{Pod, Zeroable};

use super::{Centring, LONG, UNIT};
use crate::Isa;

/// No energy is greater, so that two of them and a limit add up within 16 bits.
const CEILING: u16 = 0x3fff;
/// The greatest limit. It is below the energy of a value that is out of reach.
pub(super) const MOST_ALLOWED: u16 = 255 * 64 - 1;

/// For both halves of a word in each of two short stretches, at least a quarter of the sum of the squared distances
/// from the zero point, or else [`CEILING`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Energies(pub(super) u64);

/// Centres `bytes`, and writes the energies of each long stretch.
pub(super) fn measure(isa: Isa, centring: Centring, bytes: &mut [u8], energies: &mut [Energies]) {
    let done = measure_most(isa, centring, bytes, energies);
    for (bytes, energies) in bytes.chunks_exact_mut(4 * LONG).zip(energies).skip(done) {
        let mut sums = [0u16; 4];
        for (at, byte) in bytes.iter_mut().enumerate() {
            let value = *byte ^ centring.input.flip;
            *byte = value.wrapping_sub(centring.lowering());
            let distance = value.abs_diff(centring.input.zero_point);
            let distance = u16::from(if distance > centring.reach() { u8::MAX } else { distance });
            let sum = &mut sums[at / (4 * UNIT) * 2 + at / 2 % 2];
            *sum = CEILING.min(*sum + distance * distance.div_ceil(4));
        }
        *energies = bytemuck::cast(sums);
    }
}

/// Does the same for some of the first long stretches, and gives their number.
#[cfg(not(target_arch = "x86_64"))]
fn measure_most(_: Isa, _: Centring, _: &mut [u8], _: &mut [Energies]) -> usize {
    0
}

/// Does the same for some of the first long stretches, and gives their number.
#[cfg(target_arch = "x86_64")]
fn measure_most(isa: Isa, centring: Centring, bytes: &mut [u8], energies: &mut [Energies]) -> usize {
    use std::arch::x86_64::*;

    /// The saturated sums of adjacent words, for each half of `a` and then of `b`.
    #[target_feature(enable = "avx2")]
    fn fold(a: __m256i, b: __m256i) -> __m256i {
        let (a, b) = (_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
        let [even, odd] =
            [_mm256_shuffle_ps::<0b10_00_10_00>(a, b), _mm256_shuffle_ps::<0b11_01_11_01>(a, b)];
        _mm256_adds_epu16(_mm256_castps_si256(even), _mm256_castps_si256(odd))
    }

    #[target_feature(enable = "avx2")]
    fn quartets<const PLAIN: bool>(centring: Centring, bytes: &mut [u8], energies: &mut [Energies]) -> usize {
        let Centring { input, .. } = centring;
        let [flip, zero_point, lowering, reach, zero] =
            [input.flip, input.zero_point, centring.lowering(), centring.reach(), 0]
                .map(|byte| _mm256_set1_epi8(byte.cast_signed()));
        let (quartets, _) = energies.as_chunks_mut::<4>();
        for (bytes, energies) in
            bytes.as_chunks_mut::<{ 4 * LONG }>().0.chunks_exact_mut(4).zip(&mut *quartets)
        {
            let mut squares = [zero; 4];
            for (bytes, squares) in bytes.iter_mut().zip(&mut squares) {
                let mut distance: __m256i = bytemuck::cast(*bytes);
                if !PLAIN {
                    let value = _mm256_xor_si256(distance, flip);
                    *bytes = bytemuck::cast(_mm256_sub_epi8(value, lowering));
                    distance = _mm256_or_si256(
                        _mm256_subs_epu8(value, zero_point),
                        _mm256_subs_epu8(zero_point, value),
                    );
                    let is_near = _mm256_cmpeq_epi8(_mm256_subs_epu8(distance, reach), zero);
                    distance = _mm256_or_si256(distance, _mm256_cmpeq_epi8(is_near, zero));
                }
                *squares =
                    _mm256_maddubs_epi16(distance, _mm256_avg_epu8(_mm256_avg_epu8(distance, zero), zero));
            }
            let sums = fold(fold(squares[0], squares[1]), fold(squares[2], squares[3]));
            let sums = _mm256_permutevar8x32_epi32(sums, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            *energies = bytemuck::cast(_mm256_min_epu16(sums, _mm256_set1_epi16(CEILING.cast_signed())));
        }
        4 * quartets.len()
    }

    if !isa.dispatch(crate::simd::kernel!(|_s| -> bool { S::HAS_NIBBLE_DOT })) {
        return 0;
    }
    // SAFETY: on x86, the instruction sets that have these products include AVX2.
    unsafe {
        if centring.input.flip == 0 && centring.input.zero_point == 0 {
            quartets::<true>(centring, bytes, energies)
        } else {
            quartets::<false>(centring, bytes, energies)
        }
    }
}
