//! Writing a model so that no interruption leaves a damaged one.
//!
//! A model and its data file cannot be replaced in one step. So a data file is named after its contents and
//! written first, beside the old one; renaming the model into place then switches both at once.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::draft::{Draft, Finished};
use crate::load::folder_of;
use crate::visit::Tensors;
use crate::{Error, ExternalDataFault, MAX_MESSAGE_BYTES, Message, ModelProto, Result, TensorProto, storage};

/// Smaller tensors stay in the model, where shape inference can read them.
const MIN_EXTERNAL_BYTES: usize = 1024;
/// External tensors start on a page, so that readers can map each by itself.
const ALIGNMENT: u64 = 4096;
const LONGEST_TURN: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_millis(2);

/// How [`ModelProto::save`] lays a model out.
#[derive(Clone, Copy, Debug, Default)]
pub struct SaveOptions {
    external_data: bool,
}

impl SaveOptions {
    /// Whether large tensors go to a data file even if the model is under 2 GiB. Off by default.
    #[must_use]
    pub fn external_data(self, external_data: bool) -> Self {
        Self { external_data }
    }
}

impl ModelProto {
    /// Writes the model to `path` atomically. `path` may be the file that the model was opened from.
    ///
    /// If `options` ask for it, or the model is over 2 GiB, each dense tensor's `raw_data` of 1 KiB or more
    /// goes to `NAME.HASH.data` beside the model. A data file that an earlier call wrote for the model
    /// being replaced is deleted; no other file is. A link at `path` is replaced, not followed.
    pub fn save(&self, path: impl AsRef<Path>, options: SaveOptions) -> Result<()> {
        save(self.clone(), path.as_ref(), options)
    }

    /// The files, relative to the model's folder, that hold the external data which is not yet loaded.
    #[doc(hidden)]
    pub fn data_files(mut self) -> BTreeSet<String> {
        let external = Tensors::of(&mut self).all().filter(|tensor| tensor.is_external());
        external.map(|tensor| tensor.location().to_owned()).collect()
    }
}

fn save(mut model: ModelProto, path: &Path, options: SaveOptions) -> Result<()> {
    if let Some(tensor) = Tensors::of(&mut model).all().find(|tensor| tensor.is_external()) {
        return Err(tensor.external_error(ExternalDataFault::NotLoaded));
    }
    let failed = |cause| Error::Write { path: path.to_owned(), cause };
    let data = match options.external_data || model.encoded_len() > MAX_MESSAGE_BYTES {
        true => move_out(Tensors::of(&mut model).dense, path).map_err(failed)?,
        false => None,
    };
    let bytes = model.encoded_len();
    if bytes > MAX_MESSAGE_BYTES {
        return Err(Error::TooLarge { bytes });
    }
    let mut model_file = Draft::beside(path).map_err(failed)?;
    storage::stream(&model, model_file.file()).map_err(failed)?;
    let model_file = model_file.finish().map_err(failed)?;
    switch(model_file, data, path).map_err(failed)
}

/// Puts a model and its data in the place of the old ones.
fn switch(model: Finished, data: Option<(String, Finished)>, path: &Path) -> io::Result<()> {
    if data.is_none() && data_files_saved_for(path).is_empty() {
        return model.publish(path);
    }
    // Two writers take turns, or one could delete a data file that the other's model names.
    let (folder, turn) = (folder_of(path), take_turn(folder_of(path)));
    let mut superseded = data_files_saved_for(path);
    if let Some((name, data)) = data {
        superseded.remove(&name);
        data.publish(&folder.join(name))?;
    }
    model.publish(path)?;
    for name in superseded {
        // The model is saved: a data file that cannot be deleted only wastes space.
        let _ = fs::remove_file(folder.join(name));
    }
    drop(turn);
    Ok(())
}

/// Locks a folder, where that is possible. It gives up in the end, as the lock may be held by the caller's own script.
fn take_turn(folder: &Path) -> Option<File> {
    let (folder, start) = (File::open(folder).ok()?, Instant::now());
    loop {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < LONGEST_TURN => thread::sleep(RETRY_PERIOD),
            outcome => return outcome.ok().map(|()| folder),
        }
    }
}

/// Moves the large tensors to a staged data file, and returns it with the name that they know it by.
fn move_out(mut tensors: Vec<&mut TensorProto>, model: &Path) -> io::Result<Option<(String, Finished)>> {
    tensors.retain(|tensor| tensor.raw_data.len() >= MIN_EXTERNAL_BYTES);
    if tensors.is_empty() {
        return Ok(None);
    }
    let (mut staged, mut hasher, mut offsets) = (Draft::beside(model)?, DefaultHasher::new(), Vec::new());
    let file = staged.file();
    for tensor in &tensors {
        let offset = file.stream_position()?.next_multiple_of(ALIGNMENT);
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&tensor.raw_data)?;
        hasher.write_u64(offset);
        hasher.write(&tensor.raw_data);
        storage::release_pages(&tensor.raw_data);
        offsets.push(offset);
    }
    let name = data_file_name(model, hasher.finish());
    tensors.into_iter().zip(offsets).for_each(|(tensor, offset)| tensor.refer_to(&name, offset));
    Ok(Some((name, staged.finish()?)))
}

fn data_file_name(model: &Path, hash: u64) -> String {
    format!("{}.{hash:016x}.data", model.file_name().unwrap_or_default().display())
}

/// The data files of the model now at `path` that an earlier save to that path wrote.
fn data_files_saved_for(path: &Path) -> BTreeSet<String> {
    let is_ours = |location: &String| {
        let hash = location.rsplit('.').nth(1).and_then(|hash| u64::from_str_radix(hash, 16).ok());
        hash.is_some_and(|hash| *location == data_file_name(path, hash))
    };
    let old = storage::map_file(path).and_then(ModelProto::from_bytes).unwrap_or_default();
    old.data_files().into_iter().filter(is_ours).collect()
}
