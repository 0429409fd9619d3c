//! Memory maps to read from, and a bounded buffer to write through.

#![expect(unsafe_code, reason = "memory maps, and `BufMut` is an unsafe trait")]

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::buf::UninitSlice;
use bytes::{BufMut, Bytes};
use memmap2::{Mmap, MmapMut};
use prost::Message;

use crate::{Error, MAX_MESSAGE_BYTES, Result};

/// Our file maps, by the address of their first byte.
fn maps() -> MutexGuard<'static, BTreeMap<usize, Weak<Mmap>>> {
    static MAPS: Mutex<BTreeMap<usize, Weak<Mmap>>> = Mutex::new(BTreeMap::new());
    MAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Maps a file into memory, read-only, for as long as any slice of the result lives. A pipe is read instead.
///
/// Meanwhile the file may be deleted, or replaced by renaming, but must not be rewritten in place.
pub fn map_file(path: impl AsRef<Path>) -> Result<Bytes> {
    let path = path.as_ref();
    map(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })
}

/// Copies a file into memory of the process's own, which is aligned as a map is. The file may then change freely.
pub fn read_file(path: impl AsRef<Path>) -> Result<Bytes> {
    let path = path.as_ref();
    copy(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })
}

pub(crate) fn map(path: &Path) -> io::Result<Bytes> {
    load(path, map_regular)
}

pub(crate) fn copy(path: &Path) -> io::Result<Bytes> {
    load(path, |mut file| {
        let length = usize::try_from(file.metadata()?.len()).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let mut memory = MmapMut::map_anon(length)?;
        file.read_exact(&mut memory)?;
        Ok(Bytes::from_owner(memory))
    })
}

fn load(path: &Path, regular: fn(File) -> io::Result<Bytes>) -> io::Result<Bytes> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory; name the file in it"));
    }
    let file = File::open(path)?;
    if !metadata.is_file() {
        let mut bytes = Vec::new();
        file.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut bytes)?;
        return Ok(bytes.into());
    }
    regular(file)
}

fn map_regular(file: File) -> io::Result<Bytes> {
    // SAFETY: the map is read-only, this crate replaces files by renaming, and `map_file` documents that
    // nobody else may rewrite the file.
    let map = Arc::new(unsafe { Mmap::map(&file) }?);
    let mut maps = maps();
    maps.retain(|_, map| map.strong_count() > 0);
    maps.insert(map.as_ptr().addr(), Arc::downgrade(&map));
    Ok(Bytes::from_owner(SharedMap(map)))
}

/// Takes `bytes` out of the process's resident memory, if they are part of a file that this crate mapped.
///
/// They stay valid, and come back from the file when next read. Any other memory is left alone, as is all
/// memory on systems other than Unix.
#[doc(hidden)]
pub fn release_pages(bytes: &[u8]) {
    let address = bytes.as_ptr().addr();
    let Some(map) = maps().range(..=address).next_back().and_then(|(_, map)| map.upgrade()) else { return };
    let offset = address - map.as_ptr().addr();
    if !bytes.is_empty() && offset + bytes.len() <= map.len() {
        // SAFETY: the range lies in a live, shared, read-only map of a file, where a dropped page is read
        // back unchanged. A refusal (the pages may be locked) only leaves them resident.
        #[cfg(unix)]
        let _ =
            unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, bytes.len()) };
    }
}

/// Encodes a message into a writer without holding the whole encoding in memory.
pub(crate) fn stream(message: &impl Message, writer: &mut dyn Write) -> io::Result<()> {
    let mut spill = Spill { buffer: Vec::with_capacity(1 << 20), writer, outcome: Ok(()) };
    message.encode(&mut spill)?;
    spill.flush();
    spill.outcome
}

/// A buffer that empties itself into a writer when full. `BufMut` cannot fail, so the first error waits.
struct Spill<'a> {
    buffer: Vec<u8>,
    writer: &'a mut dyn Write,
    outcome: io::Result<()>,
}

impl Spill<'_> {
    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.writer.write_all(&self.buffer);
        }
        self.buffer.clear();
    }
}

// SAFETY: the chunk and the cursor are those of the `Vec`, which is only ever cleared before a new chunk
// is handed out.
unsafe impl BufMut for Spill<'_> {
    fn remaining_mut(&self) -> usize {
        self.buffer.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialized `count` bytes of the chunk, which is the `Vec`'s own.
        unsafe { self.buffer.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        if self.buffer.len() == self.buffer.capacity() {
            self.flush();
        }
        self.buffer.chunk_mut()
    }
}
