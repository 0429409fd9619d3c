//! Copies of short, evenly spaced pieces of memory.

use crate::convert::store_bf16;
use crate::simd::Simd;

/// `count` pieces. Offsets and lengths in the source are in the bytes of the copy.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// The offset of the first in the source, and the distance to the next.
    pub(super) from: [usize; 2],
    pub(super) to: (*mut u8, usize),
    pub(super) len: usize,
    pub(super) count: usize,
}

impl Pieces {
    /// Spares a few bytes the call of `memcpy`, which would take longer than the copy.
    ///
    /// # Safety
    /// The pieces lie within `source` and within writable memory.
    #[inline(always)]
    pub(super) unsafe fn copy(self, source: *const u8) {
        // SAFETY: the caller vouches for the pieces, and no chunk reaches beyond one.
        unsafe {
            match self.len {
                8..16 => self.in_chunks::<8, 1>(source),
                16..32 => self.in_chunks::<16, 1>(source),
                32..=64 => self.in_chunks::<32, 1>(source),
                65..=128 => self.in_chunks::<64, 1>(source),
                129..=192 => self.in_chunks::<64, 2>(source),
                len => {
                    self.places().for_each(|(from, to)| to.copy_from_nonoverlapping(source.add(from), len))
                }
            }
        }
    }

    /// Rounds `f32` values to bfloat16.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy), and there is leave to round.
    #[inline(always)]
    pub(super) unsafe fn round<S: Simd>(self, s: S, source: *const u8) {
        for (from, to) in self.places() {
            // SAFETY: the caller vouches for the pieces and the instruction.
            unsafe { store_bf16(s, source.add(2 * from).cast(), to.cast(), self.len / 2) };
        }
    }

    #[inline(always)]
    fn places(self) -> impl Iterator<Item = (usize, *mut u8)> {
        let Self { from: [from, next], to: (to, stride), count, .. } = self;
        (0..count).map(move |piece| (from + piece * next, to.wrapping_add(piece * stride)))
    }

    /// Copies the first `WHOLE` chunks of `N` bytes of each piece, and its last `N` bytes.
    #[inline(always)]
    unsafe fn in_chunks<const N: usize, const WHOLE: usize>(self, source: *const u8) {
        for (from, to) in self.places() {
            for chunk in 0..=WHOLE {
                let at = if chunk < WHOLE { chunk * N } else { self.len - N };
                // SAFETY: the caller vouches that these lie within the piece.
                unsafe { to.add(at).copy_from_nonoverlapping(source.add(from + at), N) };
            }
        }
    }
}
