//! Device memory that comes and goes with runs. Allocating is slow and freeing stalls the device, so blocks are reused.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sardonyx_ir::{DeviceId, DeviceMemory, ErrorKind, Result, Tensor};

use crate::Address;
use crate::resources::{Allocation, Driver, Event, Stream};

/// What every buffer is aligned to, so that kernels and libraries may use their widest accesses.
pub(crate) const ALIGNMENT: usize = 256;
/// The pool keeps at most one part in so many of the device's memory.
const IDLE_SHARE: u64 = 16;

/// What these locks guard is whole between any two statements, so a panic elsewhere does it no harm.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Pool {
    pub(crate) driver: Driver,
    /// For copies that the host waits for, which need not queue behind the runs.
    pub(crate) transfers: Stream,
    /// Least recently used first. No work uses them.
    idle: Mutex<Vec<Allocation>>,
}

impl Pool {
    pub(crate) fn new(driver: Driver) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { transfers: Stream::new(&driver)?, driver, idle: Mutex::default() }))
    }

    /// Memory that does not return to the pool.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Allocation> {
        Allocation::new(&self.driver, bytes).or_else(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return Err(error);
            }
            self.release();
            Allocation::new(&self.driver, bytes)
        })
    }

    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        // Eight sizes to each doubling, so that a tensor that grows at every run still finds a block.
        let step = (1 << bytes.max(1).ilog2().saturating_sub(3)).max(ALIGNMENT);
        let bytes = bytes.max(1).checked_next_multiple_of(step).unwrap_or(bytes);
        let mut idle = lock(&self.idle);
        let found = idle.iter().rposition(|allocation| allocation.bytes == bytes).map(|at| idle.remove(at));
        drop(idle);
        Ok(Block { allocation: Some(found.map_or_else(|| self.allocate(bytes), Ok)?), pool: self.clone() })
    }

    /// A block with these bytes in it.
    pub(crate) fn upload(self: &Arc<Self>, bytes: &[u8]) -> Result<Block> {
        let block = self.take(bytes.len())?;
        self.transfers.upload(block.address(), bytes)?;
        Ok(block)
    }

    pub(crate) fn release(&self) {
        lock(&self.idle).clear();
    }
}

/// Memory from the pool. It must not be dropped while work uses it.
pub(crate) struct Block {
    allocation: Option<Allocation>,
    pool: Arc<Pool>,
}

impl Block {
    pub(crate) fn address(&self) -> Address {
        self.allocation.as_ref().map_or(0, Allocation::address)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut idle = lock(&self.pool.idle);
        idle.extend(self.allocation.take());
        let mut room = (self.pool.driver.info().memory_bytes / IDLE_SHARE) as usize;
        let fits =
            |allocation: &&Allocation| room.checked_sub(allocation.bytes).map(|left| room = left).is_some();
        let surplus = idle.len() - idle.iter().rev().take_while(fits).count();
        idle.drain(..surplus);
    }
}

/// The memory of a tensor on the device.
pub(crate) struct TensorMemory {
    pub(crate) pool: Arc<Pool>,
    pub(crate) address: Address,
    /// The end of the work that writes it, if nobody has waited for that.
    pub(crate) written: Option<Arc<Event>>,
    /// What keeps it allocated.
    pub(crate) _owner: Arc<dyn Any + Send + Sync>,
}

impl TensorMemory {
    /// What must happen before a tensor's elements are read.
    pub(crate) fn pending(tensor: &Tensor) -> Option<&Event> {
        let memory: &dyn Any = &**tensor.device_memory()?;
        memory.downcast_ref::<Self>()?.written.as_deref()
    }
}

impl DeviceMemory for TensorMemory {
    fn device(&self) -> DeviceId {
        self.pool.driver.info().id
    }

    fn address(&self) -> Address {
        self.address
    }

    fn download(&self, bytes: &mut [u8]) -> Result<()> {
        self.written.as_deref().map_or(Ok(()), Event::wait)?;
        self.pool.transfers.download(bytes, self.address)
    }
}
