//! Working memory that each thread keeps between kernels.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

thread_local! {
    /// A stack, so that each depth of nesting gets the same buffer every time.
    static FREE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` elements, aligned to a cache line, that hold arbitrary values. Calls may nest.
///
/// `body` is a closure, so call this outside a function that needs target features, not within one.
#[doc(hidden)]
pub fn with_scratch<T: Pod, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    let bytes = len.checked_mul(size_of::<T>()).expect("the scratch size fits in memory");
    let mut buffer = take(bytes.div_ceil(size_of::<CacheLine>()));
    let result = body(bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut buffer)[..bytes]));
    // A thread that is exiting has no stack left to return the buffer to.
    let _ = FREE.try_with(|free| free.borrow_mut().push(buffer));
    result
}

fn take(lines: usize) -> Vec<CacheLine> {
    let buffer = FREE.try_with(|free| free.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    if buffer.len() >= lines {
        return buffer;
    }
    // Headroom spares a decoder, whose needs grow with every token, an allocation each time.
    let grown = lines.max(buffer.len() + buffer.len() / 4);
    drop(buffer);
    bytemuck::zeroed_vec(grown)
}
