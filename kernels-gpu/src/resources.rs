//! The driver's objects, each released when it is dropped.
//!
//! Enqueued work holds no borrow, so whoever enqueues it keeps its memory until the work has ended.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use sardonyx_ir::Result;

use crate::{Address, Device, Direction, Handle, Routine};

pub(crate) type Driver = Arc<dyn Device>;

struct Owned<T: Copy> {
    driver: Driver,
    raw: T,
    release: unsafe fn(&dyn Device, T) -> Result<()>,
}

impl<T: Copy> Owned<T> {
    fn new(driver: &Driver, raw: T, release: unsafe fn(&dyn Device, T) -> Result<()>) -> Self {
        Self { driver: driver.clone(), raw, release }
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `release` is the counterpart of the call that made `raw`, which nothing else owns.
        if let Err(error) = unsafe { (self.release)(&*self.driver, self.raw) } {
            tracing::warn!("{error}");
        }
    }
}

/// The [`Device`] method of this name, as a function that [`Owned`] can keep.
macro_rules! by {
    ($method:ident) => {
        // SAFETY: only `Owned::drop` calls it.
        |device, raw| unsafe { device.$method(raw) }
    };
}

/// Memory on the device.
pub(crate) struct Allocation {
    memory: Owned<Address>,
    pub(crate) bytes: usize,
}

impl Allocation {
    pub(crate) fn new(driver: &Driver, bytes: usize) -> Result<Self> {
        Ok(Self { memory: Owned::new(driver, driver.allocate(bytes.max(1))?, by!(free)), bytes })
    }

    pub(crate) fn address(&self) -> Address {
        self.memory.raw
    }
}

/// Page-locked memory on the host, which copies reach without waiting.
pub(crate) struct Pinned {
    memory: Owned<Address>,
    pub(crate) bytes: usize,
}

impl Pinned {
    pub(crate) fn new(driver: &Driver, bytes: usize) -> Result<Self> {
        let memory = Owned::new(driver, driver.allocate_pinned(bytes.max(1))?, by!(free_pinned));
        // SAFETY: the allocation has this many bytes.
        unsafe { std::ptr::write_bytes(memory.raw as *mut u8, 0, bytes) };
        Ok(Self { memory, bytes })
    }

    /// No copy may be under way.
    pub(crate) fn contents(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialized and ours.
        unsafe { std::slice::from_raw_parts_mut(self.memory.raw as *mut u8, self.bytes) }
    }

    pub(crate) fn address(&self) -> Address {
        self.memory.raw
    }
}

/// A compiled kernel on the device.
pub(crate) struct Module {
    _module: Owned<Handle>,
    function: Handle,
}

impl Module {
    pub(crate) fn load(driver: &Driver, code: &[u8], name: &str) -> Result<Self> {
        // SAFETY: the code is this device's, fresh from its compiler or checked by the cache.
        let [module, function] = unsafe { driver.load(code, name)? };
        Ok(Self { _module: Owned::new(driver, module, by!(unload)), function })
    }
}

/// A point in a stream.
pub(crate) struct Event(Owned<Handle>);

impl Event {
    pub(crate) fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { self.0.driver.wait(self.0.raw) }
    }

    pub(crate) fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is live.
        unsafe { self.0.driver.has_happened(self.0.raw) }
    }

    pub(crate) fn since(&self, start: &Self) -> Result<Duration> {
        self.wait()?;
        // SAFETY: both events are live.
        unsafe { self.0.driver.elapsed(start.0.raw, self.0.raw) }
    }
}

/// Captured work.
pub(crate) struct Replay(Owned<Handle>);

/// A queue of work, ours or a caller's.
pub(crate) struct Stream(Owned<Handle>);

impl Stream {
    pub(crate) fn new(driver: &Driver) -> Result<Self> {
        Ok(Self(Owned::new(driver, driver.create_stream()?, by!(destroy_stream))))
    }

    /// A stream that the caller of a run vouches for.
    pub(crate) fn borrowed(driver: &Driver, handle: Handle) -> Self {
        Self(Owned::new(driver, handle, |_, _| Ok(())))
    }

    pub(crate) fn handle(&self) -> Handle {
        self.0.raw
    }

    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { self.0.driver.finish(self.0.raw) }
    }

    /// The host's side of the copy, if it has one, must be [`Pinned`].
    pub(crate) fn copy(&self, to: Address, from: Address, bytes: usize, direction: Direction) -> Result<()> {
        if bytes == 0 {
            Ok(())
        } else {
            // SAFETY: see the module's comment.
            unsafe { self.0.driver.copy(self.0.raw, to, from, bytes, direction) }
        }
    }

    /// Copies any bytes to the device, and waits.
    pub(crate) fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        self.copy(to, from.as_ptr().expose_provenance() as Address, from.len(), Direction::Upload)
            .and(self.finish())
    }

    /// Copies from the device to any bytes, and waits.
    pub(crate) fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        let address = to.as_mut_ptr().expose_provenance() as Address;
        self.copy(address, from, to.len(), Direction::Download).and(self.finish())
    }

    pub(crate) fn fill(&self, to: Address, byte: u8, bytes: usize) -> Result<()> {
        // SAFETY: see the module's comment.
        if bytes == 0 { Ok(()) } else { unsafe { self.0.driver.fill(self.0.raw, to, byte, bytes) } }
    }

    pub(crate) fn launch(
        &self,
        module: &Module,
        grid: [u32; 3],
        threads: u32,
        arguments: &[u8],
    ) -> Result<()> {
        // SAFETY: see the module's comment. Each kernel's Rust side matches its arguments and keeps it in bounds.
        unsafe { self.0.driver.launch(self.0.raw, module.function, grid, threads, arguments) }
    }

    pub(crate) fn call(&self, routine: &dyn Routine, addresses: &[Address]) -> Result<()> {
        // SAFETY: see the module's comment.
        self.0.driver.while_current(&mut || unsafe { routine.enqueue(self.0.raw, addresses) })
    }

    /// The point after the work so far.
    pub(crate) fn mark(&self) -> Result<Event> {
        let driver = &self.0.driver;
        let event = Event(Owned::new(driver, driver.create_event()?, by!(destroy_event)));
        // SAFETY: the stream and the event are live.
        unsafe { driver.record(self.0.raw, event.0.raw)? };
        Ok(event)
    }

    /// Makes later work wait for an event.
    pub(crate) fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream and the event are live.
        unsafe { self.0.driver.follow(self.0.raw, event.0.raw) }
    }

    /// Records what `enqueue` adds, on a stream that no other thread uses.
    pub(crate) fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Replay> {
        let driver = &self.0.driver;
        // SAFETY: the stream is live.
        unsafe { driver.begin_capture(self.0.raw)? };
        let enqueued = enqueue();
        // SAFETY: the stream is being captured.
        let graph = unsafe { driver.end_capture(self.0.raw) };
        enqueued.and(graph.map(|graph| Replay(Owned::new(driver, graph, by!(destroy_graph)))))
    }

    pub(crate) fn replay(&self, replay: &Replay) -> Result<()> {
        // SAFETY: see the module's comment.
        unsafe { self.0.driver.replay(self.0.raw, replay.0.raw) }
    }
}
