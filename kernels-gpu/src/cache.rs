//! Compiled code and tuning results on disk.
//!
//! An entry is a file named after its key's hash, and begins with the hash of its contents. It appears by renaming, so
//! processes can share the folder, and a damaged one counts as absent.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_128;

/// Past this size, the oldest entries go until half is left.
const MOST_BYTES: u64 = 512 << 20;
/// What an entry takes on disk at least.
const BLOCK_BYTES: u64 = 4096;

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> u128 {
    XxHash3_128::oneshot(bytes.as_ref())
}

pub(crate) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// The cache under `SARDONYX_CACHE`, or else in the user's folder for caches.
    pub(crate) fn of_user() -> Self {
        let root = std::env::var_os("SARDONYX_CACHE").map(PathBuf::from);
        let root = root.or_else(|| Some(dirs::cache_dir()?.join("sardonyx")));
        if root.is_none() {
            tracing::warn!(
                "GPU code is not kept between processes, as there is no home folder; set SARDONYX_CACHE"
            );
        }
        Self { folder: root.map(|root| root.join("gpu")) }
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:032x}", hash(key))))
    }

    pub(crate) fn get(&self, key: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.path(key)?).ok()?;
        let (stated, contents) = file.split_first_chunk()?;
        (u128::from_le_bytes(*stated) == hash(contents)).then(|| contents.to_vec())
    }

    pub(crate) fn put(&self, key: &str, contents: &[u8]) {
        let (Some(folder), Some(path)) = (&self.folder, self.path(key)) else { return };
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&hash(contents).to_le_bytes(), contents].concat())?;
            file.persist(&path).map(drop).map_err(io::Error::from)
        };
        if let Err(cause) = write() {
            tracing::warn!("cannot write {}, so the next process repeats this work: {cause}", path.display());
        }
    }

    /// Keeps the folder within its bound.
    pub(crate) fn prune(&self) {
        self.folder.iter().for_each(|folder| prune(folder, MOST_BYTES));
    }
}

fn prune(folder: &Path, most_bytes: u64) {
    // Another process may be pruning too, so an entry that has gone is no fault.
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(BLOCK_BYTES), entry.path()))
    };
    let mut entries: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
    if total > most_bytes {
        entries.sort();
        for (_, bytes, path) in entries {
            if total > most_bytes / 2 && fs::remove_file(path).is_ok() {
                total -= bytes;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_entries_are_absent_and_the_folder_is_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(folder.path().to_owned()) };
        cache.put("key", b"code");
        assert_eq!((cache.get("key"), cache.get("other")), (Some(b"code".to_vec()), None));
        let path = cache.path("key").unwrap();
        fs::write(&path, &fs::read(&path).unwrap()[..18]).unwrap();
        assert_eq!(cache.get("key"), None);

        (0..9).for_each(|entry| cache.put(&entry.to_string(), b""));
        prune(folder.path(), 8 * BLOCK_BYTES);
        assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    }
}
