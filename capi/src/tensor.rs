//! Tensors: the engine's own, and those over a caller's memory.

use std::ffi::c_void;

use sardonyx::ir::{bail, ensure};
use sardonyx::{DType, Feed, Result, Session, TensorView, TensorViewMut};

use crate::boundary::{Memory, item};
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) enum Tensor {
    Engine(sardonyx::Tensor),
    /// The engine sees it only as a borrow for one call, since the caller may rewrite it between calls.
    Wrapped(sardonyx::Shape, Memory),
}

impl Tensor {
    /// Copies the elements if they are misaligned, as a file's may be.
    pub(crate) fn new(tensor: sardonyx::Tensor) -> Result<Self> {
        let is_plain = tensor.device().is_none() && tensor.dtype() != DType::String;
        let is_misaligned =
            is_plain && !tensor.as_bytes()?.as_ptr().addr().is_multiple_of(tensor.dtype().size());
        Ok(Self::Engine(if is_misaligned { tensor.copied()? } else { tensor }))
    }

    /// A tensor that can be kept, so not one that borrows from a caller.
    pub(crate) fn to_engine(&self) -> Result<sardonyx::Tensor> {
        match self {
            Self::Engine(tensor) if tensor.is_lent() => tensor.copied(),
            Self::Engine(tensor) => Ok(tensor.clone()),
            Self::Wrapped(shape, memory) => gather(shape, memory.bytes()),
        }
    }

    pub(crate) fn feed(&self) -> Result<Feed<'_>> {
        match self {
            Self::Wrapped(shape, memory) if shape.is_standard() => {
                TensorView::from_bytes(shape.dtype(), &shape.lengths()?, memory.bytes()).map(Feed::from)
            }
            _ => self.to_engine().map(Feed::from),
        }
    }

    pub(crate) fn memory(&self) -> Option<Memory> {
        if let Self::Wrapped(_, memory) = self { Some(*memory) } else { None }
    }

    /// # Safety
    /// Nothing else may use the memory while the view lives.
    pub(crate) unsafe fn buffer(&self) -> Result<TensorViewMut<'_>> {
        let Self::Wrapped(shape, memory) = self else {
            bail!(Options, "a buffer must be a tensor from sardonyx_tensor_wrap");
        };
        ensure!(shape.is_standard(), Options, "a buffer must be row-major without gaps, but is {shape}");
        // SAFETY: the memory is valid while the handle is in use, and the caller has it alone.
        let bytes = unsafe { std::slice::from_raw_parts_mut(memory.start, memory.len) };
        TensorViewMut::from_bytes(shape.dtype(), &shape.lengths()?, bytes)
    }
}

impl Memory {
    fn bytes(&self) -> &[u8] {
        // SAFETY: `sardonyx_tensor_wrap` asks that the memory stay valid while its tensor is in use.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = |memory: &Self| memory.start.wrapping_add(memory.len);
        self.start.max(other.start) < end(self).min(end(other))
    }
}

fn check_size(shape: &sardonyx::Shape, size: usize) -> Result<()> {
    let needed = shape.byte_count()?;
    ensure!(size == needed, Options, "{shape} takes {needed} bytes, but the size is {size}");
    Ok(())
}

/// A dense copy of elements that are laid out as the shape says.
fn gather(shape: &sardonyx::Shape, bytes: &[u8]) -> Result<sardonyx::Tensor> {
    let (dtype, lengths) = (shape.dtype(), shape.lengths()?);
    if shape.is_standard() {
        return TensorView::from_bytes(dtype, &lengths, bytes)?.to_tensor();
    }
    let (mut dense, strides, size) = (shape.zeros()?, shape.strides()?, dtype.size());
    for (position, element) in dense.as_bytes_mut()?.chunks_exact_mut(size).enumerate() {
        let step = |(rest, offset): (usize, usize), (length, stride): (&usize, &usize)| {
            (rest / length, offset + rest % length * stride)
        };
        let (_, offset) = lengths.iter().zip(&strides).rfold((position, 0), step);
        element.copy_from_slice(&bytes[offset * size..][..size]);
    }
    // The view puts Booleans and narrow types in their normal form.
    TensorView::from_bytes(dtype, &lengths, dense.as_bytes()?)?.to_tensor()
}

api!(
    /// A dense copy of the caller's elements, which are laid out as the shape says. `size` is its byte count.
    #[gives(tensor)]
    fn sardonyx_tensor_create(shape: &Shape, #[count(size)] data: &[u8]) -> Result<Tensor> {
        check_size(shape.ranked()?, data.len())?;
        gather(shape.ranked()?, data).map(Tensor::Engine)
    }

    /// A tensor of SARDONYX_STRING, from its elements in row-major order.
    #[gives(tensor)]
    fn sardonyx_tensor_create_strings(shape: &Shape, #[count(count)] strings: Vec<&str>) -> Result<Tensor> {
        let shape = shape.ranked()?;
        let fits =
            shape.dtype() == DType::String && shape.is_standard() && shape.element_count()? == strings.len();
        ensure!(fits, Options, "{shape} is not the shape of {} strings", strings.len());
        sardonyx::Tensor::new(&shape.lengths()?, strings.into_iter().map(String::from).collect())
            .map(Tensor::Engine)
    }

    /// A dense tensor of zeros.
    #[gives(tensor)]
    fn sardonyx_tensor_zeros(shape: &Shape) -> Result<Tensor> {
        shape.ranked()?.zeros().map(Tensor::Engine)
    }

    /// A dense tensor whose elements follow from a seed.
    #[gives(tensor)]
    fn sardonyx_tensor_generate(shape: &Shape, seed: u64) -> Result<Tensor> {
        shape.ranked()?.generate(seed).map(Tensor::Engine)
    }

    /// A tensor over the caller's memory, without a copy. The memory must stay valid while the tensor, or values that
    /// hold it, are in use. It may be rewritten between calls, and only sardonyx_session_run_into writes to it.
    #[gives(tensor)]
    fn sardonyx_tensor_wrap(shape: &Shape, #[count(size)] data: Memory) -> Result<Tensor> {
        check_size(shape.ranked()?, data.len)?;
        Ok(Tensor::Wrapped(shape.ranked()?.clone(), data))
    }

    /// A tensor over the caller's memory on the session's GPU, which must outlive the runs that use it and their
    /// outputs. Whatever writes it must end before a run reads it, or come earlier on that run's stream.
    #[gives(tensor)]
    fn sardonyx_tensor_wrap_device(
        session: &Session,
        shape: &Shape,
        #[count(size)] address: Memory,
    ) -> Result<Tensor> {
        let (shape, start) = (shape.ranked()?, address.start.addr() as u64);
        ensure!(
            shape.is_standard(),
            Options,
            "a tensor on a GPU is row-major without gaps, but this is {shape}"
        );
        check_size(shape, address.len)?;
        // SAFETY: the header passes the contract on.
        unsafe { session.device_tensor(shape.dtype(), &shape.lengths()?, start, ()) }.map(Tensor::Engine)
    }

    /// The same elements on the session's GPU.
    #[gives(uploaded)]
    fn sardonyx_tensor_upload(session: &Session, tensor: &Tensor) -> Result<Tensor> {
        session.upload(&tensor.to_engine()?).map(Tensor::Engine)
    }

    /// The shape, which has other strides than the standard ones only if the tensor is wrapped.
    #[gives(shape)]
    fn sardonyx_tensor_shape(tensor: &Tensor) -> Result<Shape> {
        Shape::new(match tensor {
            Tensor::Engine(tensor) => tensor.into(),
            Tensor::Wrapped(shape, _) => shape.clone(),
        })
    }

    /// The elements on the host, valid until the tensor is destroyed or made writable. A GPU's are copied, once.
    #[gives(data)]
    fn sardonyx_tensor_data(tensor: &Tensor) -> Result<*const c_void> {
        match tensor {
            Tensor::Engine(tensor) => {
                ensure!(
                    tensor.dtype() != DType::String,
                    Options,
                    "{tensor} is read with sardonyx_tensor_string"
                );
                Ok(tensor.as_bytes()?.as_ptr().cast())
            }
            Tensor::Wrapped(_, memory) => Ok(memory.start.cast_const().cast()),
        }
    }

    /// The elements of a tensor on the host, for writing until it is next passed to a function. Elements that the
    /// engine or another tensor shares are copied first. A Boolean must be 0 or 1, and a narrow integer in its range.
    #[gives(data)]
    fn sardonyx_tensor_mutable_data(tensor: &mut Tensor) -> Result<*mut c_void> {
        match tensor {
            Tensor::Engine(tensor) => {
                ensure!(tensor.dtype() != DType::String, Options, "{tensor} has no elements of a fixed size");
                ensure!(
                    tensor.device().is_none(),
                    Options,
                    "{tensor} is on a GPU, so the host cannot write it"
                );
                Ok(tensor.as_bytes_mut()?.as_mut_ptr().cast())
            }
            Tensor::Wrapped(_, memory) => Ok(memory.start.cast()),
        }
    }

    /// The address of the elements on a GPU, or null if they are on the host.
    #[gives(address)]
    fn sardonyx_tensor_device_data(tensor: &Tensor) -> Result<*mut c_void> {
        let address = if let Tensor::Engine(tensor) = tensor { tensor.device_address() } else { None };
        Ok(std::ptr::with_exposed_provenance_mut(address.unwrap_or(0) as usize))
    }

    /// One element of a tensor of SARDONYX_STRING, by its position in row-major order.
    #[gives(string)]
    fn sardonyx_tensor_string(tensor: &Tensor, index: usize) -> Result<String> {
        let tensor = tensor.to_engine()?;
        ensure!(tensor.dtype() == DType::String, Options, "{tensor} does not hold strings");
        item(tensor.as_slice::<String>()?, index).cloned()
    }

    /// Whether the types, lengths and bits are the same.
    #[gives(equal)]
    fn sardonyx_tensor_equal(tensor: &Tensor, other: &Tensor) -> Result<bool> {
        Ok(tensor.to_engine()? == other.to_engine()?)
    }
);
