//! Compiled code and tuning results on disk.
//!
//! An entry is a file named after its key's hash, and begins with the hash of its contents. It appears by renaming, so
//! processes can share the folder, and a damaged one counts as absent.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use twox_hash::XxHash3_128;

/// Past this size, the oldest entries go until half is left.
const MOST_BYTES: u64 = 512 << 20;
/// A process looks at the size when it first writes, and again each time it has written one part in so many of that.
const LOOKS_PER_BOUND: u64 = 64;
/// What an entry takes on disk at least.
const BLOCK_BYTES: u64 = 4096;

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> u128 {
    XxHash3_128::oneshot(bytes.as_ref())
}

pub(crate) struct Cache {
    folder: Option<PathBuf>,
    most_bytes: u64,
    /// The bytes that may be written before the next look.
    allowance: AtomicU64,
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
        Self::new(root.map(|root| root.join("gpu")), MOST_BYTES)
    }

    fn new(folder: Option<PathBuf>, most_bytes: u64) -> Self {
        Self { folder, most_bytes, allowance: AtomicU64::new(0) }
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
        self.make_room(folder, (contents.len() as u64).max(BLOCK_BYTES));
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

    fn make_room(&self, folder: &Path, bytes: u64) {
        let spend = |left: u64| left.checked_sub(bytes);
        if self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_err() {
            let allowance = self.most_bytes / LOOKS_PER_BOUND;
            self.allowance.store(allowance, Ordering::Relaxed);
            prune(folder, self.most_bytes.saturating_sub(allowance + bytes));
        }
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
    fn damaged_entries_are_absent() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().to_owned()), MOST_BYTES);
        cache.put("key", b"code");
        assert_eq!((cache.get("key"), cache.get("other")), (Some(b"code".to_vec()), None));
        let path = cache.path("key").unwrap();
        fs::write(&path, &fs::read(&path).unwrap()[..18]).unwrap();
        assert_eq!(cache.get("key"), None);
    }

    #[test]
    fn the_folder_is_bounded_whether_processes_write_much_or_little() {
        for entries_per_process in [1, 300] {
            let folder = tempfile::tempdir().unwrap();
            for process in 0..300 / entries_per_process {
                let cache = Cache::new(Some(folder.path().to_owned()), 128 * BLOCK_BYTES);
                for entry in 0..entries_per_process {
                    cache.put(&format!("{process} {entry}"), b"choice");
                    assert!(folder.path().read_dir().unwrap().count() <= 128);
                }
            }
            assert!(folder.path().read_dir().unwrap().count() >= 60);
        }
    }

    /// The test starts itself twice more. The two write, read and prune the same few entries.
    #[test]
    fn processes_share_a_folder() {
        const FOLDER: &str = "SHARED_CACHE_FOLDER";
        let Some(folder) = std::env::var_os(FOLDER) else {
            let folder = tempfile::tempdir().unwrap();
            let mut command = std::process::Command::new(std::env::current_exe().unwrap());
            command.args(["--exact", "cache::tests::processes_share_a_folder"]).env(FOLDER, folder.path());
            let children = [(); 2].map(|()| command.stdout(std::process::Stdio::null()).spawn().unwrap());
            assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 2]);
            let cache = Cache::new(Some(folder.path().to_owned()), MOST_BYTES);
            let whole = (0..16).filter_map(|key| cache.get(&key.to_string())).count();
            assert!(whole > 0 && whole == folder.path().read_dir().unwrap().count());
            return;
        };
        let cache = Cache::new(Some(folder.into()), 12 * BLOCK_BYTES);
        let contents = |key: u8| vec![key; 100 * usize::from(key)];
        for key in (0..16).cycle().take(400) {
            cache.put(&key.to_string(), &contents(key));
            let other = (key + 15) % 16;
            // Pruning may take an entry away, but one that is there is whole.
            if let Ok(file) = fs::read(cache.path(&other.to_string()).unwrap()) {
                assert_eq!(file[16..], contents(other));
            }
        }
    }
}
