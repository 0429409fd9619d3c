//! Memory for packed weights, carved from huge pages.
//!
//! Most matrices are smaller than a huge page. Sharing pages between them spares start-up most of its page
//! faults, and inference most of its TLB misses.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use memmap2::{MmapMut, MmapRaw};

use super::prefetch::CACHE_LINE;

const HUGE_PAGE: usize = 2 << 20;
const REGION: usize = 64 << 20;
/// Buffers up to this size come from the heap, so that a tiny model does not pay for a huge page.
const SMALL: usize = 64 << 10;

/// The region being filled, and the offset of its free part. No byte is handed out twice.
static OPEN: Mutex<(Weak<MmapRaw>, usize)> = Mutex::new((Weak::new(), 0));

/// The system refused the memory for packed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot allocate {bytes} bytes for packed weights")]
pub struct OutOfMemory {
    pub(crate) bytes: usize,
}

/// Bytes aligned to a cache line.
pub(crate) struct Buffer {
    owner: Owner,
    start: *mut u8,
    len: usize,
}

enum Owner {
    Heap {
        _bytes: Vec<u8>,
    },
    Region(Arc<MmapRaw>),
    /// Never written to.
    Foreign {
        _bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    },
}

// SAFETY: a buffer owns its bytes, like a `Vec`, and they are written only while a matrix is packed.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self, OutOfMemory> {
        let refused = || OutOfMemory { bytes: len };
        if len <= SMALL {
            let mut bytes = bytemuck::try_zeroed_vec::<u8>(len + CACHE_LINE).map_err(|()| refused())?;
            let start = bytes.as_mut_ptr();
            let start = start.wrapping_add(start.addr().wrapping_neg() % CACHE_LINE);
            return Ok(Self { owner: Owner::Heap { _bytes: bytes }, start, len });
        }
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let (region, offset) = match open.0.upgrade() {
            Some(region) if len <= region.len().saturating_sub(open.1) => (region, open.1),
            _ => {
                let region = map(len.max(REGION)).or_else(|| map(len)).ok_or_else(refused)?;
                let offset = region.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
                (Arc::new(region), offset)
            }
        };
        *open = (Arc::downgrade(&region), (offset + len).next_multiple_of(CACHE_LINE));
        Ok(Self { start: region.as_mut_ptr().wrapping_add(offset), owner: Owner::Region(region), len })
    }

    /// The bytes of `owner`, or a copy if they are not aligned.
    pub(super) fn over(owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Result<Self, OutOfMemory> {
        let bytes = (*owner).as_ref();
        let (start, len) = (bytes.as_ptr().cast_mut(), bytes.len());
        if start.addr().is_multiple_of(CACHE_LINE) {
            return Ok(Self { owner: Owner::Foreign { _bytes: owner }, start, len });
        }
        let mut copy = Self::zeroed(len)?;
        copy.bytes_mut().copy_from_slice(bytes);
        Ok(copy)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps these bytes, which are initialized. Nothing asks for them while they are packed.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(!matches!(self.owner, Owner::Foreign { .. }), "these bytes are read-only");
        // SAFETY: the buffer owns these bytes, which are initialized.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

/// Maps `len` bytes and enough more to align them to a huge page.
fn map(len: usize) -> Option<MmapRaw> {
    let region = MmapRaw::from(MmapMut::map_anon(len.checked_add(HUGE_PAGE)?).ok()?);
    // Only a hint: without huge pages the memory is the same, and slower.
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    Some(region)
}

impl Drop for Buffer {
    /// Returns this buffer's pages to the system even if its neighbours live on.
    fn drop(&mut self) {
        /// A multiple of every page size in use.
        const PAGE: usize = 64 << 10;
        let Owner::Region(region) = &self.owner else { return };
        let first = self.start.addr().next_multiple_of(PAGE);
        let len = ((self.start.addr() + self.len) / PAGE * PAGE).saturating_sub(first);
        if len > 0 && Arc::strong_count(region) > 1 {
            #[cfg(unix)]
            // SAFETY: the pages lie wholly within this buffer, which nothing reads again.
            let _ = unsafe {
                region.unchecked_advise_range(
                    memmap2::UncheckedAdvice::DontNeed,
                    first - region.as_ptr().addr(),
                    len,
                )
            };
        }
    }
}
