//! Giving memory back to the system. An allocator keeps much of what is freed, for the next time.

/// Takes the whole pages of a buffer that is about to be freed out of memory. Its contents become arbitrary.
///
/// [`return_free_pages`] is not enough, as glibc keeps up to 64 MiB at the end of each thread's heap.
pub fn discard_pages(buffer: &mut [u8]) {
    /// A multiple of every page size in use.
    const PAGE: usize = 64 << 10;
    let start = buffer.as_ptr().addr().wrapping_neg() % PAGE;
    let (pages, _) = buffer.get_mut(start..).unwrap_or_default().as_chunks_mut::<PAGE>();
    if !pages.is_empty() {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: the pages lie within the buffer, which is borrowed exclusively, and stay mapped.
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_DONTNEED);
        }
    }
}

/// Gives the heap's free pages back to the system. Only glibc's allocator needs to be asked.
pub fn return_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: the function takes the allocator's own locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
