//! Copies the rows of a tile, and finds the stretches that might overflow.

use std::arch::x86_64::*;

use super::{Centring, LONG, Limits, TILE, Unit, Verdict};
use crate::Isa;

/// Fills `units`, two for each long stretch of `rows`, with their centred values, and judges each such stretch.
pub(super) fn tile(
    isa: Isa,
    centring: Centring,
    rows: [&[u8]; TILE],
    limits: &[Limits],
    units: &mut [Unit],
    verdicts: &mut [Verdict],
) {
    assert!(super::are_possible(isa));
    // SAFETY: the processor has AVX2, as was just checked.
    unsafe {
        if centring.input.flip == 0 && centring.input.zero_point == 0 {
            copy::<true>(centring, rows, limits, units, verdicts);
        } else {
            copy::<false>(centring, rows, limits, units, verdicts);
        }
    }
}

/// The values are `PLAIN` if they are their own distances from the zero point.
#[target_feature(enable = "avx2")]
fn copy<const PLAIN: bool>(
    Centring { input, centre }: Centring,
    rows: [&[u8]; TILE],
    limits: &[Limits],
    units: &mut [Unit],
    verdicts: &mut [Verdict],
) {
    let splat = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
    let (flip, zero_point, lowering, zero) =
        (splat(input.flip), splat(input.zero_point), splat(input.zero_point - centre), splat(0));
    let reach = splat(if centre == 0 { u8::MAX } else { 128 - centre });
    let mut stretches: [&[[u8; 4 * LONG]]; TILE] = [&[]; TILE];
    for (stretches, row) in stretches.iter_mut().zip(rows) {
        *stretches = &row.as_chunks().0[..limits.len()];
    }
    // Rows that are read in place are followed by those of the next tile.
    let next = stretches[TILE - 1].as_ptr_range().end;
    let (units, verdicts) =
        (&mut units.as_chunks_mut::<2>().0[..limits.len()], &mut verdicts[..limits.len()]);
    for stretch in 0..limits.len() {
        let ([first, second], limits) = (&mut units[stretch], limits[stretch]);
        for row in (0..TILE).step_by(2) {
            _mm_prefetch::<_MM_HINT_T0>(next.wrapping_add(stretch * TILE + row).cast());
        }
        let mut squares = [zero; TILE];
        for row in 0..TILE {
            let mut held: __m256i = bytemuck::cast(stretches[row][stretch]);
            let mut distance = held;
            if !PLAIN {
                let value = _mm256_xor_si256(held, flip);
                held = _mm256_sub_epi8(value, lowering);
                distance =
                    _mm256_or_si256(_mm256_subs_epu8(value, zero_point), _mm256_subs_epu8(zero_point, value));
                // A value that is out of reach counts as 255, which is beyond every limit.
                let is_near = _mm256_cmpeq_epi8(_mm256_subs_epu8(distance, reach), zero);
                distance = _mm256_or_si256(distance, _mm256_cmpeq_epi8(is_near, zero));
            }
            [first[row], second[row]] = bytemuck::cast(held);
            let quarter = _mm256_avg_epu8(_mm256_avg_epu8(distance, zero), zero);
            squares[row] = _mm256_maddubs_epi16(distance, quarter);
        }
        let last = fold(squares[4], squares[5]);
        let (top, bottom) =
            (fold(fold(squares[0], squares[1]), fold(squares[2], squares[3])), fold(last, last));
        let [first, second] =
            [_mm256_permute2x128_si256::<0x20>(top, bottom), _mm256_permute2x128_si256::<0x31>(top, bottom)];
        let beyond = |energies: __m256i, limit: [u16; 2]| {
            let excess = _mm256_subs_epu16(energies, _mm256_set1_epi32(bytemuck::cast(limit)));
            !_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(excess, zero))) as u8
        };
        let both = _mm256_adds_epu16(first, second);
        verdicts[stretch] = [beyond(first, limits[0]), beyond(second, limits[1]), beyond(both, limits[2])];
    }
}

/// The saturated sums of the halves of adjacent words: in each 128 bits, those of `a` and then of `b`.
#[target_feature(enable = "avx2")]
fn fold(a: __m256i, b: __m256i) -> __m256i {
    let (a, b) = (_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
    let [even, odd] = [_mm256_shuffle_ps::<0b10_00_10_00>(a, b), _mm256_shuffle_ps::<0b11_01_11_01>(a, b)];
    _mm256_adds_epu16(_mm256_castps_si256(even), _mm256_castps_si256(odd))
}
