//! The sizes in which an instruction set likes to multiply words.

use crate::Isa;
use crate::gemm::microkernel::TILE_ROWS;

#[derive(Clone, Copy)]
pub(crate) struct Grain {
    /// The rows that are multiplied at once.
    pub(crate) rows: usize,
    /// The least and the most rows in a block: enough to repay a pass over the weights, and few enough for their sums
    /// to stay hot.
    pub(crate) block_rows: [usize; 2],
    /// The words of depth that are multiplied at once.
    pub(crate) depth: usize,
    /// Whether a row may be in pieces, of a multiple of that depth.
    pub(crate) takes_pieces: bool,
    /// How many times faster than vectors it is, roughly.
    pub(crate) speed: usize,
}

impl Grain {
    const VECTORS: Self = Self {
        rows: TILE_ROWS,
        block_rows: [9 * TILE_ROWS, 16 * TILE_ROWS],
        depth: 1,
        takes_pieces: false,
        speed: 1,
    };

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn of(isa: Isa) -> Self {
        use crate::simd::amx::SIDE;
        const AMX: Grain = Grain {
            rows: SIDE,
            block_rows: [8 * SIDE, 16 * SIDE],
            depth: SIDE,
            takes_pieces: true,
            speed: 4,
        };
        if isa.amx().is_some() { AMX } else { Self::VECTORS }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) fn of(_: Isa) -> Self {
        Self::VECTORS
    }

    /// The depth to which `words` are padded with zeros.
    pub(crate) fn padded(self, words: usize) -> usize {
        if words < self.depth { words.max(1) } else { words.next_multiple_of(self.depth) }
    }
}
