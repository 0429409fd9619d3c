//! The allocator of these tests. It puts a buffer against a page that cannot be touched, at its start or at its end,
//! so a kernel that reads or writes one byte too far kills the test.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ptr::{NonNull, null_mut};

struct Guarded;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

/// By number of pages, some mappings to use again, which spares most system calls.
type Unused = [[Option<NonNull<u8>>; 16]; 8];

thread_local! {
    static UNUSED: RefCell<Unused> = const { RefCell::new([[None; _]; _]) };
    static DICE: Cell<u32> = const { Cell::new(0) };
}

fn page_size() -> usize {
    // SAFETY: the call has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Small blocks of words are shapes and boxes, which no kernel is given, and too many for a mapping each.
fn is_guarded(layout: Layout) -> bool {
    (layout.align() != size_of::<usize>() || layout.size() > 1024) && layout.align() <= page_size()
}

fn guards_start() -> bool {
    DICE.set(DICE.get().wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    DICE.get() >> 30 == 0
}

/// So many pages between two inaccessible ones, or null.
fn take(pages: usize) -> *mut u8 {
    if let Some(start) =
        UNUSED.with_borrow_mut(|unused| unused.get_mut(pages)?.iter_mut().find_map(Option::take))
    {
        return start.as_ptr();
    }
    let (page, flags) = (page_size(), libc::MAP_PRIVATE | libc::MAP_ANON);
    // Printing a backtrace takes more blocks than a process may have mappings. Without guards, they merge.
    let open = libc::PROT_READ | libc::PROT_WRITE;
    let guard = if std::thread::panicking() { open } else { libc::PROT_NONE };
    // SAFETY: the mapping is new, and the pages that are opened lie within it.
    unsafe {
        let mapping = libc::mmap(null_mut(), (pages + 2) * page, guard, flags, -1, 0);
        let start = mapping.wrapping_byte_add(page);
        let is_open = mapping != libc::MAP_FAILED && libc::mprotect(start, pages * page, open) == 0;
        if is_open { start.cast() } else { null_mut() }
    }
}

/// # Safety
/// The pages came from [`take`], and are no longer in use.
unsafe fn give_back(start: *mut u8, pages: usize) {
    let keep = |unused: &mut Unused| {
        unused.get_mut(pages)?.iter_mut().find(|slot| slot.is_none()).map(|slot| *slot = NonNull::new(start))
    };
    if UNUSED.with_borrow_mut(keep).is_none() {
        // SAFETY: this is the whole mapping, with its guards.
        unsafe { libc::munmap(start.sub(page_size()).cast(), (pages + 2) * page_size()) };
    }
}

// SAFETY: each block is aligned, and lies in pages of its own or comes from the system's allocator.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_guarded(layout) {
            // SAFETY: the caller's promise is passed on.
            return unsafe { System.alloc(layout) };
        }
        let pages = layout.size().div_ceil(page_size());
        let (start, slack) = (take(pages), pages * page_size() - layout.pad_to_align().size());
        if start.is_null() || guards_start() { start } else { start.wrapping_add(slack) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let page = page_size();
        // SAFETY: the layout tells where the block came from, and a guarded one starts in its first page.
        unsafe {
            if is_guarded(layout) {
                give_back(block.sub(block.addr() % page), layout.size().div_ceil(page));
            } else {
                System.dealloc(block, layout);
            }
        }
    }
}

/// The system checks an address that it is given as the processor would, and reports a fault instead of dying.
fn is_readable(address: *const f32) -> bool {
    use std::os::fd::AsRawFd;
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: only the system reads from the address.
    unsafe { libc::write(writer.as_raw_fd(), address.cast(), 1) == 1 }
}

#[test]
fn every_buffer_has_a_guard_at_one_end_and_both_ends_occur() {
    let guards = |len: usize| {
        let buffer = vec![1f32; len];
        let ends = buffer.as_ptr_range();
        assert!(is_readable(ends.start) && is_readable(ends.end.wrapping_sub(1)));
        [ends.start.wrapping_sub(1), ends.end].map(|address| !is_readable(address))
    };
    let found: Vec<_> = (1..40).chain([1025, 100_001]).map(guards).collect();
    assert!(!found.contains(&[false, false]), "{found:?}");
    assert!(found.contains(&[true, false]) && found.contains(&[false, true]), "{found:?}");
}
