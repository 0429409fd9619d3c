//! Where packed matrices come from and go to, while a model is compiled.
//!
//! Every packer ends in [`PackedMatrix`](super::PackedMatrix), which asks the store that is open on its thread. So no
//! kernel has to know that its weights are shared, or that they were packed by another process.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::Format;
use super::arena::{Buffer, OutOfMemory};

/// How many places of a matrix are looked at to tell it from others.
const SAMPLES: usize = 8;

thread_local!(static OPEN: RefCell<Option<Packing>> = const { RefCell::new(None) });

/// The memory of a packed matrix. Clones share it.
#[derive(Clone)]
pub struct PackedBytes(pub(super) Arc<Buffer>);

impl PackedBytes {
    /// The bytes of an earlier [`Record`]. They are used where they lie if they start on a cache line.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, OutOfMemory> {
        Buffer::over(Arc::new(bytes)).map(Arc::new).map(Self)
    }
}

impl AsRef<[u8]> for PackedBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// The outcome of one call of a packer.
pub struct Record {
    /// What was packed.
    pub bytes: PackedBytes,
    /// The format of the values.
    pub format: Format,
    /// The number of matrices, and the rows and columns of each.
    pub shape: [usize; 3],
    /// The addresses of what it was packed from. A record that is replayed may list only the first few.
    pub sources: Vec<usize>,
}

/// Keeps one copy of equal packed matrices, for as long as a kernel uses it. Clones are the same store.
#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<BySample>>);

type BySample = HashMap<u64, Vec<Weak<Buffer>>>;

struct Packing {
    store: Store,
    replay: Option<std::vec::IntoIter<Record>>,
    /// `None` once a packer has asked for something other than the next record of the replay.
    records: Option<Vec<Record>>,
}

impl Store {
    /// Calls `body`, and returns with its result what it packed on this thread, in order.
    ///
    /// With the records of an earlier call to `replay`, the packers take those and read nothing. If they ask for
    /// anything else, no records are returned, and what `body` made must be dropped.
    pub fn open<R>(&self, replay: Option<Vec<Record>>, body: impl FnOnce() -> R) -> (R, Option<Vec<Record>>) {
        struct Restore(Option<Packing>);
        impl Drop for Restore {
            fn drop(&mut self) {
                OPEN.set(self.0.take());
            }
        }
        let packing =
            Packing { store: self.clone(), replay: replay.map(Vec::into_iter), records: Some(Vec::new()) };
        let _restore = Restore(OPEN.replace(Some(packing)));
        let result = body();
        let packing =
            OPEN.take().filter(|packing| packing.replay.as_ref().is_none_or(|rest| rest.len() == 0));
        (result, packing.and_then(|packing| packing.records))
    }

    /// The size of the matrices that are in use.
    pub fn bytes(&self) -> usize {
        self.buffers().values().flatten().filter_map(Weak::upgrade).map(|buffer| buffer.len()).sum()
    }

    fn buffers(&self) -> MutexGuard<'_, BySample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A matrix is read in full only if another has the same samples.
    fn share(&self, PackedBytes(buffer): PackedBytes) -> PackedBytes {
        let (bytes, mut hasher) = (buffer.bytes(), DefaultHasher::new());
        hasher.write_usize(bytes.len());
        bytes.chunks(bytes.len() / SAMPLES + 1).for_each(|part| hasher.write(&part[..part.len().min(32)]));
        let mut buffers = self.buffers();
        let alike = buffers.entry(hasher.finish()).or_default();
        alike.retain(|known| known.strong_count() > 0);
        let is_equal = |known: &Arc<Buffer>| std::ptr::eq(known.bytes(), bytes) || known.bytes() == bytes;
        let equal = alike.iter().filter_map(Weak::upgrade).find(is_equal);
        if equal.is_none() {
            alike.push(Arc::downgrade(&buffer));
        }
        PackedBytes(equal.unwrap_or(buffer))
    }
}

/// The next record of the replay, if there is one and it `fits`.
pub(super) fn replayed(fits: impl FnOnce(&Record) -> bool) -> Option<Record> {
    OPEN.with_borrow_mut(|packing| {
        let packing = packing.as_mut()?;
        let record = packing.replay.as_mut()?.next().filter(fits);
        if record.is_none() {
            packing.records = None;
        }
        record
    })
}

/// Records a matrix, and returns the memory that it is to use.
pub(super) fn keep(record: Record) -> PackedBytes {
    OPEN.with_borrow_mut(|packing| {
        let Some(Packing { store, records: Some(records), .. }) = packing else { return record.bytes };
        let bytes = store.share(record.bytes);
        records.push(Record { bytes: bytes.clone(), ..record });
        bytes
    })
}
