//! Tensors whose data lies in a file beside the model.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Component, Path, PathBuf};

use crate::tensor_proto::DataLocation;
use crate::visit::Tensors;
use crate::{
    Bytes, Error, ExternalDataFault, ModelProto, Result, StringStringEntryProto, TensorProto, storage,
};

impl ModelProto {
    /// Turns every external tensor into an ordinary one whose `raw_data` is a slice of the mapped data file.
    ///
    /// A location must be a relative path that stays within `folder`. Symbolic links there are followed.
    pub fn load_external_data(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        self.resolve(DataFiles { folder: folder.as_ref(), load: storage::map, loaded: HashMap::new() })
    }

    /// As [`load_external_data`](Self::load_external_data), with the files [read](crate::read_file) and not mapped.
    pub fn read_external_data(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        self.resolve(DataFiles { folder: folder.as_ref(), load: storage::copy, loaded: HashMap::new() })
    }

    fn resolve(&mut self, mut files: DataFiles<'_>) -> Result<()> {
        for tensor in Tensors::of(self).all().filter(|tensor| tensor.is_external()) {
            tensor.raw_data = files.data_of(tensor).map_err(|fault| tensor.external_error(fault))?;
            tensor.external_data = Vec::new();
            tensor.set_data_location(DataLocation::Default);
        }
        Ok(())
    }
}

impl TensorProto {
    /// Whether the data is in a file that [has not been loaded](ModelProto::load_external_data).
    pub fn is_external(&self) -> bool {
        self.data_location() == DataLocation::External
    }

    pub(crate) fn location(&self) -> &str {
        self.external_entry("location").unwrap_or_default()
    }

    pub(crate) fn external_error(&self, fault: ExternalDataFault) -> Error {
        Error::ExternalData { tensor: self.name.clone(), location: self.location().to_owned(), fault }
    }

    /// Replaces `raw_data` by a reference to a copy of it.
    pub(crate) fn refer_to(&mut self, location: &str, offset: u64) {
        let length = std::mem::take(&mut self.raw_data).len();
        self.external_data = [
            ("location", location.to_owned()),
            ("offset", offset.to_string()),
            ("length", length.to_string()),
        ]
        .map(|(key, value)| StringStringEntryProto { key: key.to_owned(), value })
        .into();
        self.set_data_location(DataLocation::External);
    }

    fn external_entry(&self, key: &str) -> Option<&str> {
        self.external_data.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    fn external_number(&self, key: &'static str) -> Result<Option<u64>, ExternalDataFault> {
        let parse =
            |text: &str| text.parse().map_err(|_| ExternalDataFault::BadNumber { key, value: text.into() });
        self.external_entry(key).map(parse).transpose()
    }

    /// The size in bytes that the type and dimensions imply, if they are valid.
    fn implied_length(&self) -> Option<u64> {
        let scale = |bits: u64, &dim: &i64| bits.checked_mul(dim.try_into().ok()?);
        Some(self.dims.iter().try_fold(self.data_type().bits()?, scale)?.div_ceil(8))
    }
}

/// A model's data files, each loaded once.
struct DataFiles<'a> {
    folder: &'a Path,
    load: fn(&Path) -> std::io::Result<Bytes>,
    loaded: HashMap<PathBuf, Bytes>,
}

impl DataFiles<'_> {
    fn data_of(&mut self, tensor: &TensorProto) -> Result<Bytes, ExternalDataFault> {
        let file = self.file(tensor.location())?;
        let size = file.len() as u64;
        let offset = tensor.external_number("offset")?.unwrap_or(0);
        // Some exporters write a length of zero for "not given".
        let length = tensor.external_number("length")?.filter(|&length| length > 0);
        let length = length.or(tensor.implied_length()).unwrap_or(size.saturating_sub(offset));
        match offset.checked_add(length) {
            Some(end) if end <= size => Ok(file.slice(offset as usize..end as usize)),
            _ => Err(ExternalDataFault::Short { offset, length, size }),
        }
    }

    fn file(&mut self, location: &str) -> Result<&Bytes, ExternalDataFault> {
        let path = self.folder.join(confine(location).ok_or(ExternalDataFault::OutsideFolder)?);
        Ok(match self.loaded.entry(path) {
            Entry::Occupied(entry) => entry.into_mut(),
            // A pipe would block, and a device may never end.
            Entry::Vacant(entry)
                if entry.key().metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) =>
            {
                let cause = std::io::Error::other("it is not a regular file");
                return Err(ExternalDataFault::Unreadable { path: entry.into_key(), cause });
            }
            Entry::Vacant(entry) => match (self.load)(entry.key()) {
                Ok(bytes) => entry.insert(bytes),
                Err(cause) => return Err(ExternalDataFault::Unreadable { path: entry.into_key(), cause }),
            },
        })
    }
}

/// `location` with `.` and `..` resolved, if it names something within the folder that it starts from.
fn confine(location: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for component in Path::new(location).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir => path.pop().then_some(())?,
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    path.file_name().is_some().then_some(path)
}
