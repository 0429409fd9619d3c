//! A device as a back end.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use sardonyx_ir::backend::Capabilities;
use sardonyx_ir::{DType, NodeRef, OpKind, Result, Tensor, ensure};

use crate::cache::Cache;
use crate::functions::Functions;
use crate::memory::{Pool, TensorMemory, lock};
use crate::resources::{Allocation, Event, Stream};
use crate::table::Table;
use crate::tuner::Choices;
use crate::{Address, Device, DeviceInfo, Direction, Handle};

/// How kernels are compiled and chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Whether `f32` products may round to TF32, and functions may be approximate.
    pub fast_math: bool,
    /// Whether the tuner tries more candidates, and tunes each exact shape.
    pub exhaustive_tuning: bool,
}

/// A device with its kernels, weights and stream. Clones share them.
#[derive(Clone)]
pub struct Gpu(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) pool: Arc<Pool>,
    /// For the runs whose caller gives none.
    pub(crate) stream: Stream,
    pub(crate) cache: Cache,
    pub(crate) functions: Functions,
    pub(crate) choices: Choices,
    /// By the hash and length of their bytes.
    pub(crate) weights: Mutex<HashMap<(u128, usize), Weak<Allocation>>>,
}

impl Gpu {
    /// A back end on a vendor's device.
    pub fn new(device: Arc<dyn Device>, settings: Settings) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            settings,
            stream: Stream::new(&device)?,
            cache: Cache::of_user(),
            functions: Functions::new(device.clone(), settings.fast_math),
            choices: Choices::default(),
            weights: Mutex::default(),
            pool: Pool::new(device)?,
        })))
    }

    /// The device's properties.
    pub fn info(&self) -> &DeviceInfo {
        self.0.pool.driver.info()
    }

    /// The lowered forms that it wants.
    pub fn capabilities(&self) -> Capabilities {
        let mut wanted = Capabilities::default();
        (wanted.channels_last, wanted.epilogues, wanted.elementwise_chains, wanted.quantized_forms) =
            (true, true, true, true);
        wanted.minifloat_weights = true;
        wanted
    }

    /// Whether it has a kernel for a node.
    pub fn supports(&self, node: NodeRef<'_>) -> bool {
        Table::find(node, self.info()).is_some()
    }

    /// Whether there is a kernel for at least some nodes of an operator.
    pub fn has_kernel(kind: OpKind) -> bool {
        Table::of_kind(kind).is_some()
    }

    /// The stream of the runs whose caller gives none.
    pub fn stream(&self) -> Handle {
        self.0.stream.handle()
    }

    /// The bytes of all the weights on the device.
    pub fn weight_bytes(&self) -> usize {
        lock(&self.0.weights).values().filter_map(Weak::upgrade).map(|allocation| allocation.bytes).sum()
    }

    /// Frees the memory that is kept for the outputs of later runs.
    pub fn release_buffers(&self) {
        self.0.pool.release();
    }

    /// Waits for the driver's default stream, whose handle is null.
    pub fn finish_default_stream(&self) -> Result<()> {
        Stream::borrowed(&self.0.pool.driver, Handle(0)).finish()
    }

    /// The same elements on this device, which are copied only if they are elsewhere.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if self.holds(tensor) {
            return Ok(tensor.clone());
        }
        let block = self.0.pool.upload(tensor.as_bytes()?)?;
        self.tensor(tensor.dtype(), tensor.shape(), block.address(), Arc::new(block), None)
    }

    /// A tensor over someone else's memory on this device, which drops `owner` once nothing uses it.
    ///
    /// # Safety
    /// The memory must hold that many elements, and stay allocated for as long as `owner` lives.
    pub unsafe fn wrap(
        &self,
        dtype: DType,
        shape: &[usize],
        address: Address,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Tensor> {
        ensure!(
            address != 0 || shape.contains(&0),
            Input,
            "the address of {dtype}{shape:?} on {} is null",
            self.info().id
        );
        self.tensor(dtype, shape, address, owner, None)
    }

    /// The same tensor, which nothing reads before the work that is on a caller's stream now, as that may write it.
    pub fn after(&self, tensor: &Tensor, stream: Handle) -> Result<Tensor> {
        let is_unordered = self.holds(tensor) && TensorMemory::pending(tensor).is_none();
        let Some(address) = tensor.device_address().filter(|_| is_unordered) else {
            return Ok(tensor.clone());
        };
        let written = Stream::borrowed(&self.0.pool.driver, stream).mark()?;
        self.tensor(
            tensor.dtype(),
            tensor.shape(),
            address,
            Arc::new(tensor.clone()),
            Some(Arc::new(written)),
        )
    }

    /// Copies any tensor into one on this device of the same type and shape, and returns the latter's new contents.
    pub fn overwrite(&self, to: &Tensor, from: &Tensor, stream: Option<Handle>) -> Result<Tensor> {
        let id = self.info().id;
        ensure!(self.holds(to), Input, "the buffer {to} is not on {id}");
        ensure!(
            (to.dtype(), to.shape()) == (from.dtype(), from.shape()),
            Input,
            "the result is {from}, but its buffer is {to}"
        );
        let stream = Stream::borrowed(&self.0.pool.driver, stream.unwrap_or(self.stream()));
        let from = self.upload(from)?;
        let [target, source] = [to, &from].map(|tensor| tensor.device_address().unwrap_or_default());
        let bytes = if target == source { 0 } else { from.len() * from.dtype().size() };
        [to, &from]
            .into_iter()
            .filter_map(TensorMemory::pending)
            .try_for_each(|event| stream.follow(event))?;
        stream.copy(target, source, bytes, Direction::Within).and(stream.finish())?;
        self.tensor(to.dtype(), to.shape(), target, Arc::new(to.clone()), None)
    }

    pub(crate) fn holds(&self, tensor: &Tensor) -> bool {
        tensor.device() == Some(self.info().id)
    }

    pub(crate) fn tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        address: Address,
        owner: Arc<dyn Any + Send + Sync>,
        written: Option<Arc<Event>>,
    ) -> Result<Tensor> {
        Tensor::on_device(
            dtype,
            shape,
            Arc::new(TensorMemory { pool: self.0.pool.clone(), address, written, _owner: owner }),
        )
    }
}
