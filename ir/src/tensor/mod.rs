//! Dense tensors of every ONNX element type.

mod access;
mod device;
mod dtype;
mod element;
mod generate;
mod growing;
mod minifloat;
mod numbers;
mod packing;
mod storage;
mod view;
mod view_mut;

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use smallvec::SmallVec;

pub use device::{DeviceId, DeviceMemory, Vendor};
pub use dtype::DType;
pub use element::Element;
pub use growing::HeadRows;
pub use minifloat::Minifloat;
use storage::{Buffer, Storage};
pub use view::TensorView;
pub use view_mut::TensorViewMut;

use crate::limits::{Charge, collected, filled};
use crate::{Limits, Result, ensure};

/// The lengths of a tensor's axes.
pub type Lengths = SmallVec<[usize; 5]>;

/// A dense, row-major array. Clones share their elements; writing to a shared tensor copies it first.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Lengths,
    /// The first element's position in the storage.
    offset: usize,
    storage: Arc<Storage>,
}

/// The number of elements in a shape, if the tensor and its strides can be addressed.
pub(crate) fn element_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let span = shape.iter().try_fold(dtype.size().max(1), |span, &length| span.checked_mul(length.max(1)));
    ensure!(
        span.is_some_and(|span| span <= isize::MAX as usize),
        OutOfMemory,
        "{dtype}{shape:?} is too large to allocate"
    );
    if let Some(span) = span.filter(|_| shape.contains(&0)) {
        Limits::current().admit_empty(dtype, shape, span as u64)?;
    }
    Ok(shape.iter().product())
}

/// What a tensor's bookkeeping takes, about. It is charged so that a run cannot hold countless empty ones.
const OVERHEAD_BYTES: u64 = 256;

/// The bytes of a tensor's elements, apart from the text of strings.
pub(crate) fn bytes_of(dtype: DType, shape: &[usize]) -> u64 {
    let width = if dtype == DType::String { size_of::<String>() } else { dtype.size() };
    shape.iter().fold(width as u64, |bytes, &length| bytes.saturating_mul(length as u64))
}

/// Holds a tensor that is about to be made to the limits.
fn admit(dtype: DType, shape: &[usize], charge: &mut Charge) -> Result<()> {
    let bytes = bytes_of(dtype, shape);
    Limits::current().admit_tensor(dtype, shape, bytes)?;
    charge.cover(bytes.saturating_add(OVERHEAD_BYTES))
}

impl Tensor {
    fn with_storage(dtype: DType, shape: &[usize], storage: Storage) -> Self {
        Self { dtype, shape: Lengths::from_slice(shape), offset: 0, storage: Arc::new(storage) }
    }

    /// A tensor that takes over `elements`, which are in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        let count = element_count(T::DTYPE, shape)?;
        ensure!(
            count == elements.len(),
            "shape {shape:?} has {count} elements, but {} were given",
            elements.len()
        );
        let mut storage = T::store(elements);
        if let Storage::Owned(Buffer { charge, .. }) | Storage::Strings(_, charge) = &mut storage {
            charge.cover(bytes_of(T::DTYPE, shape) + OVERHEAD_BYTES)?;
        }
        Ok(Self::with_storage(T::DTYPE, shape, storage))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(element: T) -> Self {
        Self::with_storage(T::DTYPE, &[], T::store(vec![element]))
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: impl Into<Vec<T>>) -> Self {
        let elements = elements.into();
        Self::with_storage(T::DTYPE, &[elements.len()], T::store(elements))
    }

    /// A tensor of zero bits, or of empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::zeros_with_room(dtype, shape, 0)
    }

    /// Zeros in a buffer of at least `room` bytes.
    fn zeros_with_room(dtype: DType, shape: &[usize], room: usize) -> Result<Self> {
        let (count, mut charge) = (element_count(dtype, shape)?, Charge::default());
        let for_tensor = |error: crate::Error| error.note(format!("for a tensor of {dtype}{shape:?}"));
        let storage = if dtype == DType::String {
            Limits::current().admit_tensor(dtype, shape, bytes_of(dtype, shape))?;
            // The vector checks that the run has room, so it comes before the charge.
            let strings = filled(String::new(), count).map_err(for_tensor)?;
            admit(dtype, shape, &mut charge)?;
            Storage::Strings(strings, charge)
        } else {
            admit(dtype, shape, &mut charge)?;
            let mut buffer = Buffer::zeroed(room.max(count * dtype.size())).map_err(for_tensor)?;
            buffer.charge = charge;
            Storage::Owned(buffer)
        };
        Ok(Self::with_storage(dtype, shape, storage))
    }

    /// A tensor over bytes laid out as ONNX's `raw_data`, without copying them.
    pub fn from_raw_data(dtype: DType, shape: &[usize], bytes: impl Into<Bytes>) -> Result<Self> {
        ensure!(dtype != DType::String, "strings cannot be given as raw bytes");
        let (bytes, count) = (bytes.into(), element_count(dtype, shape)?);
        let needed = (count as u128 * dtype.bits() as u128).div_ceil(8);
        ensure!(
            needed == bytes.len() as u128,
            "{dtype}{shape:?} needs {needed} bytes, but there are {}",
            bytes.len()
        );
        if count == 0 {
            Self::zeros(dtype, shape)
        } else if dtype == DType::Bool {
            Self::new(shape, collected(bytes.iter().map(|&byte| byte != 0))?)
        } else {
            Ok(Self::with_storage(dtype, shape, Storage::Encoded { bytes, decoded: OnceLock::new() }))
        }
    }

    /// A tensor with unspecified elements, in the memory of `previous` if nothing else uses that and it is large enough.
    #[doc(hidden)]
    pub fn recycle(previous: Option<Self>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let count = element_count(dtype, shape)?;
        let Some(mut previous) = previous.filter(|_| dtype != DType::String) else {
            return Self::zeros(dtype, shape);
        };
        let Some(Storage::Owned(buffer)) = Arc::get_mut(&mut previous.storage) else {
            return Self::zeros(dtype, shape);
        };
        let (capacity, needed) = (buffer.bytes().len(), count * dtype.size());
        if capacity >= needed && buffer.bytes().as_ptr().addr().is_multiple_of(dtype.size()) {
            admit(dtype, shape, &mut buffer.charge)?;
            return Ok(Self {
                dtype,
                shape: Lengths::from_slice(shape),
                offset: 0,
                storage: previous.storage,
            });
        }
        drop(previous);
        // Geometric growth, so that a tensor that gains a row at every run is seldom reallocated.
        Self::zeros_with_room(dtype, shape, capacity + capacity / 4).or_else(|_| Self::zeros(dtype, shape))
    }

    /// Holds the text of the strings that a kernel has written to the limits.
    #[doc(hidden)]
    pub fn admit_text(&mut self) -> Result<()> {
        let Some(Storage::Strings(strings, charge)) = Arc::get_mut(&mut self.storage) else { return Ok(()) };
        let bytes = strings.iter().map(|text| (size_of::<String>() + text.len()) as u64).sum();
        Limits::current().admit_tensor(self.dtype, &self.shape, bytes)?;
        charge.cover(bytes + OVERHEAD_BYTES)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The same elements under another shape, without copying.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        ensure!(element_count(self.dtype, shape)? == self.len(), "cannot reshape {self} to {shape:?}");
        self.part(0, shape)
    }

    /// The run of elements from `start` on, under the given shape, without copying.
    #[doc(hidden)]
    pub fn part(&self, start: usize, shape: &[usize]) -> Result<Self> {
        let end = start.saturating_add(element_count(self.dtype, shape)?);
        ensure!(end <= self.len(), "elements {start}..{end} are outside {self}");
        let (shape, storage) = (Lengths::from_slice(shape), self.storage.clone());
        Ok(Self { dtype: self.dtype, shape, offset: self.offset + start, storage })
    }

    /// A copy that shares no memory with this tensor.
    #[doc(hidden)]
    pub fn copied(&self) -> Result<Self> {
        if self.dtype == DType::String {
            return Self::new(&self.shape, collected(self.strings()?.iter().cloned())?);
        }
        let mut copy = Self::zeros(self.dtype, &self.shape)?;
        copy.as_bytes_mut()?.copy_from_slice(self.as_bytes()?);
        Ok(copy)
    }

    /// A clone that does not share this tensor's decoded copy of a file's bytes, so that each is freed on its own.
    #[doc(hidden)]
    pub fn detached(&self) -> Self {
        match &*self.storage {
            Storage::Encoded { bytes, .. } if !self.dtype.is_packed() || self.offset == 0 => {
                let storage = Arc::new(Storage::Encoded { bytes: bytes.clone(), decoded: OnceLock::new() });
                Self { storage, ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// Tells the system that a mapped file's pages behind this tensor are not needed for now.
    #[doc(hidden)]
    pub fn release_pages(&self) {
        if let Storage::Encoded { bytes, .. } = &*self.storage {
            sardonyx_onnx_proto::release_pages(bytes);
        }
    }

    /// Whether the elements are borrowed for the duration of [`TensorView::lend`].
    #[doc(hidden)]
    pub fn is_lent(&self) -> bool {
        matches!(*self.storage, Storage::Lent(_))
            || matches!(&*self.storage, Storage::Owned(buffer) if buffer.is_lent())
    }

    /// Whether this tensor alone holds a heap buffer, which [`recycle`](Self::recycle) can then reuse.
    #[doc(hidden)]
    pub fn is_exclusive(&self) -> bool {
        matches!(*self.storage, Storage::Owned(_)) && Arc::strong_count(&self.storage) == 1
    }

    /// The size of the heap buffer that this tensor keeps alive.
    #[doc(hidden)]
    pub fn capacity_bytes(&self) -> usize {
        match &*self.storage {
            Storage::Owned(buffer) => buffer.bytes().len(),
            Storage::Encoded { decoded, .. } => decoded.get().map_or(0, |buffer| buffer.bytes().len()),
            Storage::Strings(..) | Storage::Lent(_) | Storage::Growing(_) | Storage::Device(_) => 0,
        }
    }
}

/// Tensors are equal when their types, shapes and bits are: a NaN equals itself, and 0 differs from -0.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let same_elements = || match self.dtype {
            _ if Arc::ptr_eq(&self.storage, &other.storage) && self.offset == other.offset => true,
            DType::String => self.strings().ok() == other.strings().ok(),
            _ => {
                matches!((self.to_raw_data(), other.to_raw_data()), (Ok(ours), Ok(theirs)) if ours == theirs)
            }
        };
        self.dtype == other.dtype && self.shape == other.shape && same_elements()
    }
}

/// The type and shape, as in `f32[1, 3]`.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// The type, the shape and the first few elements.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::text::write_tensor(f, self, 64)
    }
}
