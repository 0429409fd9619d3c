//! The key/value cache.

use super::PAST;
use super::problem::Heads;
use crate::prelude::*;
use crate::products::terms::chunk_terms;

pub(super) struct Cache {
    function: Function,
    dtype: DType,
    /// The terms that a thread copies.
    piece: usize,
}

impl Cache {
    pub(super) fn new(setup: &mut Setup<'_>, dtype: DType, is_aligned: bool) -> Self {
        let piece = if is_aligned { "Pack<u32, 4>".to_owned() } else { format!("u{}", 8 * dtype.size()) };
        let source = Source::new("extend_cache", 128).text(&format!("typedef {piece} Piece;"));
        let function = setup.function(source.text(header!("attention/cache.h")));
        Self { function, dtype, piece: if is_aligned { chunk_terms(dtype) } else { 1 } }
    }

    /// The present keys and values: `cached` past ones, and then those that are added.
    pub(super) fn extend(
        &self,
        call: &mut Call<'_>,
        added: &[Heads; 2],
        cached: usize,
    ) -> Result<[Heads; 2]> {
        let [batch, heads, positions, _] = added[0].sizes;
        let length = cached + positions;
        let mut cache = |index: usize| -> Result<_> {
            let shape = [batch, heads, length, added[index].sizes[3]];
            let present =
                call.optional_output(1 + index)?.map_or_else(|| call.scratch(self.dtype, &shape), Ok)?;
            let [item, head, position] = added[index].strides;
            let numbers = [item, head, position, shape[3], present.len()].map(|terms| terms / self.piece);
            let pointers = [Some(present.clone()), call.optional(PAST + index)?, added[index].start.clone()];
            Ok((Heads::heads_first(present, shape), pointers, numbers))
        };
        let [keys, values] = [cache(0)?, cache(1)?];
        let blocks = keys.2[4].max(values.2[4]).div_ceil(self.function.threads()).min(1 << 20);
        call.launch(
            &self.function,
            [blocks, 2, 1],
            &[&keys.1, &keys.2, &values.1, &values.2, &[heads, cached, length]],
        )?;
        Ok([keys.0, values.0])
    }
}
