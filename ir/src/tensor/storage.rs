//! The memory behind tensors.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::limits::Charge;
use crate::{Result, error};

const CACHE_LINE: usize = 64;
/// The most that `calloc` guarantees; asking for more makes the allocator touch every page.
const MALLOC_ALIGNMENT: usize = 16;

/// Initialized bytes on the heap.
pub struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
    start: usize,
    len: usize,
    /// Present if the memory is a caller's, which [`Loans`] then watches.
    loan: Option<Arc<()>>,
    pub(super) charge: Charge,
}

// SAFETY: a buffer owns its allocation, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: shared references give only shared access.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Zeros, aligned to a cache line.
    pub(super) fn zeroed(len: usize) -> Result<Self> {
        let failed = || error!(OutOfMemory, "out of memory: cannot allocate {len} bytes");
        let layout = Layout::from_size_align(len.saturating_add(CACHE_LINE), MALLOC_ALIGNMENT)
            .map_err(|_| failed())?;
        // SAFETY: the layout's size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(failed)?;
        Ok(Self {
            allocation,
            layout,
            start: allocation.addr().get().wrapping_neg() % CACHE_LINE,
            len,
            loan: None,
            charge: Charge::default(),
        })
    }

    /// Takes over a vector's allocation.
    pub(super) fn adopt<T: bytemuck::NoUninit>(elements: Vec<T>) -> Self {
        let mut elements = ManuallyDrop::new(elements);
        // SAFETY: a vector's pointer is never null, and this is the layout that it was allocated with.
        let (allocation, layout) = unsafe {
            let layout =
                Layout::from_size_align_unchecked(elements.capacity() * size_of::<T>(), align_of::<T>());
            (NonNull::new_unchecked(elements.as_mut_ptr().cast()), layout)
        };
        Self {
            allocation,
            layout,
            start: 0,
            len: size_of_val(elements.as_slice()),
            loan: None,
            charge: Charge::default(),
        }
    }

    /// Calls `body` with buffers over the slices, which must all be dropped by the time it returns.
    pub(super) fn lend<R>(slices: Vec<&mut [u8]>, body: impl FnOnce(Vec<Self>) -> R) -> R {
        let loans = Loans(vec![Arc::new(())]);
        let buffer = |bytes: &mut [u8]| {
            let (len, loan) = (bytes.len(), Some(loans.0[0].clone()));
            Self {
                allocation: NonNull::from(bytes).cast(),
                layout: Layout::new::<()>(),
                start: 0,
                len,
                loan,
                charge: Charge::default(),
            }
        };
        body(slices.into_iter().map(buffer).collect())
    }

    pub(super) fn is_lent(&self) -> bool {
        self.loan.is_some()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: `start..start + len` is initialized, and is ours or on a loan that cannot end before we do.
        unsafe { std::slice::from_raw_parts(self.allocation.as_ptr().add(self.start), self.len) }
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.allocation.as_ptr().add(self.start), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the global allocator returned this pointer for this layout.
            unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
        }
    }
}

/// A caller's bytes, valid until the [`Loans`] that made them ends.
pub struct Lent(&'static [u8]);

impl Lent {
    pub(super) fn bytes(&self) -> &[u8] {
        self.0
    }
}

/// Where a tensor's elements live.
pub enum Storage {
    Owned(Buffer),
    Strings(Vec<String>, Charge),
    /// Bytes as a file holds them: perhaps misaligned, perhaps several elements to a byte. They are decoded on
    /// first typed access, so a weight that a kernel packs straight from the file is never copied.
    Encoded {
        bytes: Bytes,
        decoded: OnceLock<Buffer>,
    },
    Lent(Lent),
    Growing(Box<super::growing::Growing>),
    Device(Box<super::device::Remote>),
}

/// What borrows from a caller, watched so that nothing outlives the borrow.
pub(super) struct Loans<T>(Vec<Arc<T>>);

impl Loans<Storage> {
    /// Calls `body` with storages for the slices, which must all be dropped by the time it returns.
    pub(super) fn scope<R>(slices: &[&[u8]], body: impl FnOnce(&[Arc<Storage>]) -> R) -> R {
        let lend = |bytes: &&[u8]| {
            // SAFETY: the bytes are reached only through a `Storage`, and `Loans::drop`, which runs before the
            // borrow ends even on unwinding, does not return while another reference to one exists.
            Arc::new(Storage::Lent(Lent(unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) })))
        };
        let loans = Loans(slices.iter().map(lend).collect());
        body(&loans.0)
    }
}

impl<T> Drop for Loans<T> {
    fn drop(&mut self) {
        if self.0.iter_mut().any(|storage| Arc::get_mut(storage).is_none()) {
            eprintln!("sardonyx: a tensor that borrows the caller's memory outlived the call");
            std::process::abort();
        }
    }
}
