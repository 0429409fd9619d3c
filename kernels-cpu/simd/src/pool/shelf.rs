//! Large scratch buffers. All threads share them, so that they can be freed while the workers sleep.

use std::sync::{Mutex, MutexGuard};

use super::scratch::Buffer;

/// A buffer counts as needed if at least one part in so many of it is used.
const MOST_WASTE: usize = 4;
const LOCK_ATTEMPTS: usize = 64;

/// Never waits for long: after a `fork`, the lock may belong to a thread that does not exist.
fn shelf() -> Option<MutexGuard<'static, Vec<Buffer>>> {
    static SHELF: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());
    (0..LOCK_ATTEMPTS).find_map(|_| SHELF.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

/// The buffer that fits best or, if all are too small, the largest.
pub(super) fn take(lines: usize) -> Buffer {
    let best = shelf().and_then(|mut shelf| {
        let misfit = |buffer: &Buffer| (buffer.lines.len() < lines, buffer.lines.len().abs_diff(lines));
        let position = (0..shelf.len()).rev().min_by_key(|&position| misfit(&shelf[position]))?;
        Some(shelf.remove(position))
    });
    let mut best = best.unwrap_or_default();
    best.was_needed |= lines >= best.lines.len() / MOST_WASTE;
    best
}

pub(super) fn put(buffer: Buffer) {
    if let Some(mut shelf) = shelf() {
        shelf.push(buffer);
    }
}

/// Frees the large scratch buffers that no kernel has needed since the last call, and returns their size.
pub fn trim_scratch() -> usize {
    let unneeded: Vec<_> = shelf().map_or_else(Vec::new, |mut shelf| {
        shelf.extract_if(.., |buffer| !std::mem::take(&mut buffer.was_needed)).collect()
    });
    unneeded.into_iter().map(free).sum()
}

/// Frees all the large scratch buffers that are not in use.
pub fn release_scratch() {
    let all = shelf().map(|mut shelf| std::mem::take(&mut *shelf));
    for buffer in all.unwrap_or_default() {
        free(buffer);
    }
}

fn free(mut buffer: Buffer) -> usize {
    crate::discard_pages(bytemuck::cast_slice_mut(&mut buffer.lines));
    size_of_val(&buffer.lines[..])
}
