//! cuBLASLt and cuDNN, which offer candidates to the tuner if they are installed.

mod cublaslt;
mod cudnn;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sardonyx_kernels_gpu::ir::{Result, ensure};
use sardonyx_kernels_gpu::{Address, Handle, Problem, Routine};

use self::cublaslt::CublasLt;
use self::cudnn::Cudnn;
use crate::context::Context;

/// A model repeats few problems many times, and planning one is slow.
const MOST_PLANS: usize = 512;
/// What the libraries' widest accesses need, and all that we promise them.
const ALIGNMENT: u32 = 16;

type Plan = Arc<dyn Routine>;

/// Each is loaded when it is first asked for.
pub(crate) struct Libraries {
    context: Arc<Context>,
    cublaslt: OnceLock<Option<Arc<CublasLt>>>,
    cudnn: OnceLock<Option<Arc<Cudnn>>>,
    /// Oldest first.
    plans: Mutex<Vec<(Problem, Option<Plan>)>>,
}

impl Libraries {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, cublaslt: OnceLock::new(), cudnn: OnceLock::new(), plans: Mutex::default() }
    }

    /// It has the version, so that the tuner checks a new one anew.
    pub(crate) fn name(&self, is_convolution: bool) -> Option<&'static str> {
        if is_convolution { Some(self.cudnn()?.name) } else { Some(self.cublaslt()?.name) }
    }

    pub(crate) fn routine(&self, problem: &Problem) -> Result<Option<Box<dyn Routine>>> {
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = match plans.iter().find(|(known, _)| known == problem) {
            Some((_, plan)) => plan.clone(),
            None => {
                let plan = self.context.enter(|| match problem {
                    Problem::Product(product) => self.cublaslt().map_or(Ok(None), |it| it.plan(product)),
                    Problem::Convolution(convolution) => {
                        self.cudnn().map_or(Ok(None), |it| it.plan(convolution))
                    }
                })?;
                if plans.len() == MOST_PLANS {
                    plans.remove(0);
                }
                plans.push((problem.clone(), plan.clone()));
                plan
            }
        };
        Ok(plan.map(|plan| Box::new(Shared(plan)) as _))
    }

    fn cublaslt(&self) -> Option<&Arc<CublasLt>> {
        self.cublaslt.get_or_init(|| usable(CublasLt::open(&self.context))).as_ref()
    }

    /// cuDNN ends the process if it cannot find cuBLASLt.
    fn cudnn(&self) -> Option<&Arc<Cudnn>> {
        self.cudnn.get_or_init(|| usable(Cudnn::open(&self.context, self.cublaslt()?.cuda))).as_ref()
    }
}

fn usable<T>(library: Result<T>) -> Option<Arc<T>> {
    library.inspect_err(|error| tracing::info!("{error}")).ok().map(Arc::new)
}

struct Shared(Plan);

impl Routine for Shared {
    fn workspace_bytes(&self) -> usize {
        self.0.workspace_bytes()
    }

    unsafe fn enqueue(&self, stream: Handle, addresses: &[Address]) -> Result<()> {
        ensure!(
            addresses.len() == 4 && addresses.iter().all(|address| address.is_multiple_of(ALIGNMENT.into())),
            Internal,
            "a library takes three aligned operands and a workspace, not {addresses:x?}"
        );
        // SAFETY: the contract is the same.
        unsafe { self.0.enqueue(stream, addresses) }
    }
}

/// A library's handle or descriptor, which is destroyed in its context.
struct Object {
    handle: Handle,
    context: Arc<Context>,
    destroy: Box<dyn Fn(Handle) + Send + Sync>,
}

impl Object {
    /// # Safety
    /// `destroy` must be the counterpart of `create`.
    unsafe fn new<T: 'static, Status: 'static>(
        context: &Arc<Context>,
        create: impl FnOnce(*mut *mut T) -> Result<()>,
        destroy: unsafe fn(*mut T) -> Status,
    ) -> Result<Self> {
        let mut pointer = std::ptr::null_mut();
        context.enter(|| create(&raw mut pointer))?;
        // SAFETY: only `drop` calls it.
        let destroy = Box::new(move |handle: Handle| drop(unsafe { destroy(handle.pointer()) }));
        Ok(Self { handle: Handle::of(pointer), context: context.clone(), destroy })
    }

    fn pointer<T>(&self) -> *mut T {
        self.handle.pointer()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let destroy = || {
            (self.destroy)(self.handle);
            Ok(())
        };
        self.context.enter(destroy).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

/// The name of a version such as 130403.
fn versioned(library: &str, version: usize) -> &'static str {
    format!("{library} {}.{}.{}", version / 10_000, version / 100 % 100, version % 100).leak()
}
