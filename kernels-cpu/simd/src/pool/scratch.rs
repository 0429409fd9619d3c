//! Working memory that each thread keeps between kernels.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};

use super::shelf;

/// A thread keeps buffers of up to this size to itself. Larger ones go to the [`shelf`].
const MOST_OWN_BYTES: usize = 1 << 20;

/// What a kernel unwinds with when the system refuses its scratch memory. It is not a panic, so nothing is printed.
#[derive(Debug)]
pub struct ScratchRefused {
    /// How much was asked for.
    pub bytes: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; 64]);

#[derive(Default)]
pub(super) struct Buffer {
    pub(super) lines: Vec<CacheLine>,
    /// On the shelf: whether a kernel has needed it since the shelf was last trimmed.
    pub(super) was_needed: bool,
}

thread_local! {
    /// A stack, so that each depth of nesting gets the same buffer every time.
    static FREE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` elements, aligned to a cache line, that hold arbitrary values. Calls may nest.
///
/// If there is no memory, it unwinds with [`ScratchRefused`].
///
/// `body` is a closure, so call this outside a function that needs target features, not within one.
#[doc(hidden)]
pub fn with_scratch<T: Pod, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut buffer = take(bytes);
    let result =
        body(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut buffer.lines)[..bytes]));
    put(buffer, bytes);
    result
}

fn is_large(bytes: usize) -> bool {
    bytes > MOST_OWN_BYTES
}

fn take(bytes: usize) -> Buffer {
    let lines = bytes.div_ceil(size_of::<CacheLine>());
    let mut buffer = match is_large(bytes) {
        true => shelf::take(lines),
        false => FREE.try_with(|free| free.borrow_mut().pop()).ok().flatten().unwrap_or_default(),
    };
    if buffer.lines.len() < lines {
        // Headroom spares a decoder, whose needs grow with every token, an allocation each time.
        let grown = lines.max(std::mem::take(&mut buffer.lines).len() / 4 * 5);
        buffer.lines = bytemuck::try_zeroed_vec(grown)
            .unwrap_or_else(|()| std::panic::resume_unwind(Box::new(ScratchRefused { bytes })));
    }
    buffer
}

fn put(buffer: Buffer, bytes: usize) {
    if is_large(bytes) {
        shelf::put(buffer);
    } else {
        // A thread that is exiting has no stack left to return the buffer to.
        let _ = FREE.try_with(|free| free.borrow_mut().push(buffer));
    }
}
