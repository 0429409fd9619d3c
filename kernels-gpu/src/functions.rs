//! Compiling each distinct kernel once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use sardonyx_ir::Result;

use crate::cache::{Cache, hash};
use crate::memory::lock;
use crate::resources::{Driver, Module};
use crate::source::Source;

/// A kernel that can be launched. Clones share it.
#[derive(Clone)]
pub(crate) struct Function(Arc<Lazy>);

struct Lazy {
    source: Source,
    /// Of all that decides the code.
    hash: u128,
    module: OnceLock<Result<Module>>,
}

impl Function {
    pub(crate) fn name(&self) -> &'static str {
        self.0.source.name
    }

    pub(crate) fn threads(&self) -> usize {
        self.0.source.threads
    }

    pub(crate) fn hash(&self) -> u128 {
        self.0.hash
    }

    /// The code, which [`Functions::compile`] has made.
    pub(crate) fn module(&self) -> Result<&Module> {
        let missing = || sardonyx_ir::error!(Internal, "the kernel {} has not been compiled", self.name());
        self.0.module.get().ok_or_else(missing)?.as_ref().map_err(Clone::clone)
    }
}

/// The kernels of one device.
pub(crate) struct Functions {
    driver: Driver,
    fast_math: bool,
    known: Mutex<HashMap<u128, Function>>,
}

impl Functions {
    pub(crate) fn new(driver: Driver, fast_math: bool) -> Self {
        Self { driver, fast_math, known: Mutex::default() }
    }

    pub(crate) fn declare(&self, source: Source) -> Function {
        let (info, prelude) = (self.driver.info(), self.driver.prelude());
        let text = source.complete(info.wave_size);
        let hash =
            hash(format!("{}\n{}\n{}\n{prelude}\n{text}", info.architecture, info.versions, self.fast_math));
        let new = || Function(Arc::new(Lazy { source, hash, module: OnceLock::new() }));
        lock(&self.known).entry(hash).or_insert_with(new).clone()
    }

    /// Compiles, on all cores, the kernels that have been declared and are not in the cache.
    pub(crate) fn compile(&self, cache: &Cache) -> Result<()> {
        let is_new = |function: &&Function| function.0.module.get().is_none();
        let pending: Vec<_> = lock(&self.known).values().filter(is_new).cloned().collect();
        let (start, next, compiled) = (Instant::now(), AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            while let Some(Function(lazy)) = pending.get(next.fetch_add(1, Ordering::Relaxed)) {
                lazy.module.get_or_init(|| self.load(lazy, cache, &compiled));
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(pending.len());
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // Compilers recurse deeply. A thread that cannot start leaves its share to the others.
                drop(std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work));
            }
            work();
        });
        let compiled = compiled.into_inner();
        tracing::info!(compiled, cached = pending.len() - compiled, elapsed = ?start.elapsed(), "loaded GPU kernels");
        let mut required = pending.iter().filter(|function| !function.0.source.is_optional);
        required.try_for_each(|function| function.module().map(drop))
    }

    fn load(
        &self,
        Lazy { source, hash, .. }: &Lazy,
        cache: &Cache,
        compiled: &AtomicUsize,
    ) -> Result<Module> {
        let key = format!("code {hash}");
        let compile = || {
            compiled.fetch_add(1, Ordering::Relaxed);
            let code = self.driver.compile(&source.complete(self.driver.info().wave_size), self.fast_math);
            code.inspect(|code| cache.put(&key, code))
        };
        let module = cache
            .get(&key)
            .map_or_else(compile, Ok)
            .and_then(|code| Module::load(&self.driver, &code, source.name));
        module.map_err(|error| error.note(format!("for the kernel {}", source.name)))
    }
}
