//! One output buffer that several tasks write, each its own part.

use std::marker::PhantomData;

/// A mutable slice shared between tasks that promise not to overlap.
#[doc(hidden)]
pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    _borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element is reached by one thread at a time, as the accessors require.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    /// Shares `slice` for as long as it is borrowed.
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), _borrow: PhantomData }
    }

    /// The first element, for strided writes.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// The `len` elements from `start`; panics if they are out of bounds.
    ///
    /// # Safety
    /// Nothing else reaches these elements while the result is in use.
    #[inline(always)]
    pub unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start, "part of a shared slice is out of bounds");
        // SAFETY: in bounds by the check above, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
