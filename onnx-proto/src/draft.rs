//! Files that take the place of others only once they are whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::load::folder_of;
use crate::{Error, Result};

const PREFIX: &str = ".sardonyx-";
const SUFFIX: &str = ".draft";
/// An empty draft may be one that its writer has yet to lock, unless it is older than this.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// Replaces the file at `path` by what `write` writes, in one step, or leaves it as it was.
#[doc(hidden)]
pub fn write_atomically(path: &Path, write: &mut dyn FnMut(&mut File) -> io::Result<()>) -> Result<()> {
    let written = Draft::beside(path).and_then(|mut draft| {
        write(draft.file())?;
        draft.finish()?.publish(path)
    });
    written.map_err(|cause| Error::Write { path: path.to_owned(), cause })
}

/// A temporary file, which is deleted when it is dropped. It is locked for as long as its writer lives.
pub(crate) struct Draft(NamedTempFile);

/// A draft that is wholly on the disk.
pub(crate) struct Finished(NamedTempFile);

impl Draft {
    /// An empty file in the folder of `path`, with the permissions that `path` has or would get.
    pub(crate) fn beside(path: &Path) -> io::Result<Self> {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is a directory or a device, not a regular file"));
        }
        remove_abandoned(folder_of(path));
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.prefix(PREFIX).suffix(SUFFIX).make_in(folder_of(path), |path| File::create_new(path))?;
        // Where files cannot be locked, nobody can find this one unlocked either.
        let _ = draft.as_file().lock();
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self(draft))
    }

    pub(crate) fn file(&mut self) -> &mut File {
        self.0.as_file_mut()
    }

    /// Some file systems say only now that they are full.
    pub(crate) fn finish(self) -> io::Result<Finished> {
        self.0.as_file().sync_all().map(|()| Finished(self.0))
    }
}

impl Finished {
    /// Renames the file into place, durably, so that a power cut cannot reorder two renamings.
    pub(crate) fn publish(self, path: &Path) -> io::Result<()> {
        self.0.persist(path)?;
        // Not every system can open or sync a directory.
        let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// Deletes the drafts of writers that were killed. One that cannot be deleted only wastes space.
fn remove_abandoned(folder: &Path) {
    let is_draft = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
    };
    let is_abandoned = |entry: &fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let was_locked = metadata.len() > 0 || metadata.modified().ok()?.elapsed().ok()? > TIME_TO_LOCK;
        Some(was_locked && File::open(entry.path()).ok()?.try_lock_shared().is_ok())
    };
    for entry in folder.read_dir().into_iter().flatten().flatten().filter(is_draft) {
        if is_abandoned(&entry) == Some(true) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
