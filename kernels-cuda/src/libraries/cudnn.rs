//! Convolutions by the graph API of cuDNN 9.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::cudnn::sys;
use cudarc::cudnn::sys::cudnnBackendAttributeName_t::{self as Name, *};
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::{self as Type, *};
use cudarc::cudnn::sys::cudnnBackendBehaviorNote_t::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::{self as Sort, *};
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{self as Mode, CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
use cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnDataType_t::{self, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT, CUDNN_DATA_HALF};
use cudarc::cudnn::sys::cudnnStatus_t::{self, CUDNN_STATUS_SUCCESS};
use sardonyx_kernels_gpu::ir::{DType, Result, ensure};
use sardonyx_kernels_gpu::vendor::{Library, Search, text_at};
use sardonyx_kernels_gpu::{Address, Convolution, Handle, Routine};

use super::{ALIGNMENT, Object, Plan, versioned};
use crate::context::Context;
use crate::driver::functions;
use crate::installation;

const MOST_WORKSPACE_BYTES: i64 = 256 << 20;
/// How many of the engines that the heuristics rank are looked at.
const MOST_ENGINES: i64 = 32;
/// Of the image, the filters and the result.
const IDS: [i64; 3] = [1, 2, 3];
const NAMES: [&str; 2] = if cfg!(windows) {
    ["cudnn_graph64_9.dll", "cudnn64_9.dll"]
} else {
    ["libcudnn_graph.so.9", "libcudnn.so.9"]
};

functions!(cudnn:
    cudnnBackendCreateDescriptor, cudnnBackendDestroyDescriptor, cudnnBackendExecute, cudnnBackendFinalize,
    cudnnBackendGetAttribute, cudnnBackendSetAttribute, cudnnCreate, cudnnDestroy, cudnnGetCudartVersion,
    cudnnGetErrorString, cudnnGetVersion, cudnnSetStream,
);

fn check(status: cudnnStatus_t) -> Result<()> {
    // SAFETY: any status has a static description.
    let reason = || unsafe { text_at(cudnnGetErrorString(status)) };
    ensure!(status == CUDNN_STATUS_SUCCESS, Device, "cuDNN failed: {}", reason());
    Ok(())
}

/// A Rust type that is laid out as one of cuDNN's types of attribute.
trait Value: Copy {
    const TYPE: Type;
}

macro_rules! values {
    ($($rust:ty => $cudnn:ident),+ $(,)?) => { $(impl Value for $rust { const TYPE: Type = $cudnn; })+ };
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Reference(*mut c_void);

/// Integers, since a newer cuDNN may have notes that cudarc's enums lack.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct NumericalNote(u32);

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct BehaviorNote(u32);

values! {
    i64 => CUDNN_TYPE_INT64,
    f32 => CUDNN_TYPE_FLOAT,
    Address => CUDNN_TYPE_VOID_PTR,
    cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    sys::cudnnConvolutionMode_t => CUDNN_TYPE_CONVOLUTION_MODE,
    sys::cudnnHandle_t => CUDNN_TYPE_HANDLE,
    Mode => CUDNN_TYPE_HEUR_MODE,
    Reference => CUDNN_TYPE_BACKEND_DESCRIPTOR,
    NumericalNote => CUDNN_TYPE_NUMERICAL_NOTE,
    BehaviorNote => CUDNN_TYPE_BEHAVIOR_NOTE,
}

struct Descriptor(Object);

impl Descriptor {
    fn new(context: &Arc<Context>, sort: Sort) -> Result<Self> {
        // SAFETY: the library is loaded before there is any descriptor.
        unsafe {
            Object::new(
                context,
                |it| check(cudnnBackendCreateDescriptor(sort, it)),
                cudnnBackendDestroyDescriptor,
            )
        }
        .map(Self)
    }

    fn reference(&self) -> Reference {
        Reference(self.0.pointer())
    }

    fn with<T: Value>(self, name: Name, values: &[T]) -> Result<Self> {
        // SAFETY: the values are of the type that is stated.
        check(unsafe {
            cudnnBackendSetAttribute(
                self.0.pointer(),
                name,
                T::TYPE,
                values.len() as i64,
                values.as_ptr().cast(),
            )
        })?;
        Ok(self)
    }

    fn finalized(self) -> Result<Self> {
        // SAFETY: the descriptor is live.
        check(unsafe { cudnnBackendFinalize(self.0.pointer()) }).map(|()| self)
    }

    /// Overwrites the first of the values, or fills the descriptors that they refer to, and says how many.
    fn read<T: Value>(&self, name: Name, values: &mut [T]) -> Result<usize> {
        let (room, mut count) = (values.len(), 0);
        // SAFETY: there is room for as many values of the type that is stated.
        check(unsafe {
            cudnnBackendGetAttribute(
                self.0.pointer(),
                name,
                T::TYPE,
                room as i64,
                &raw mut count,
                values.as_mut_ptr().cast(),
            )
        })?;
        Ok(room.min(count as usize))
    }

    fn has_any<T: Value + PartialEq>(
        &self,
        name: Name,
        note: fn(u32) -> T,
        unwanted: &[u32],
    ) -> Result<bool> {
        let mut notes = [note(u32::MAX); 32];
        let count = self.read(name, &mut notes)?;
        Ok(unwanted.iter().any(|&number| notes[..count].contains(&note(number))))
    }
}

pub(super) struct Cudnn {
    pub(super) name: &'static str,
    context: Arc<Context>,
    /// One thread at a time may use it.
    handle: Mutex<Object>,
}

impl Cudnn {
    /// Beside a cuBLASLt of this major version of CUDA.
    pub(super) fn open(context: &Arc<Context>, cuda: usize) -> Result<Self> {
        static LOADED: OnceLock<Result<&str>> = OnceLock::new();
        let name = LOADED.get_or_init(|| load(cuda)).clone()?;
        // SAFETY: the library is loaded.
        let handle = unsafe { Object::new(context, |handle| check(cudnnCreate(handle)), cudnnDestroy)? };
        Ok(Self { name, context: context.clone(), handle: Mutex::new(handle) })
    }

    pub(super) fn plan(self: &Arc<Self>, problem: &Convolution) -> Result<Option<Plan>> {
        let element = match problem.dtype {
            DType::F32 => CUDNN_DATA_FLOAT,
            DType::F16 => CUDNN_DATA_HALF,
            DType::BF16 => CUDNN_DATA_BFLOAT16,
            _ => return Ok(None),
        };
        let fits = |shape: &[usize; 4]| (1..=i32::MAX as usize).contains(&shape.iter().product());
        if ![problem.image, problem.filters, problem.result].iter().all(fits) {
            return Ok(None);
        }
        let guard = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let handle: [sys::cudnnHandle_t; 1] = [guard.pointer()];
        let mut parts = self.operation(problem, element)?;
        let graph = self
            .descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_OPS, &[parts[0].reference()])?
            .with(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &handle)?
            .finalized()?;
        for mode in [CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK] {
            // Refusing the heuristics or a plan is how cuDNN says that it does not support a problem.
            let Ok((heuristics, configurations)) = self.rank(&graph, mode) else { continue };
            for configuration in configurations {
                if !self.is_acceptable(&configuration, problem)? {
                    continue;
                }
                let plan = self
                    .descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
                    .with(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, &handle)?
                    .with(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &[configuration.reference()])?;
                let (Ok(plan), mut bytes) = (plan.finalized(), [0i64]) else { continue };
                plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, &mut bytes)?;
                if bytes[0] <= MOST_WORKSPACE_BYTES {
                    parts.splice(..0, [configuration, heuristics, graph]);
                    let workspace_bytes = bytes[0] as usize;
                    return Ok(Some(Arc::new(Execution {
                        plan,
                        _parts: parts,
                        workspace_bytes,
                        library: self.clone(),
                    })));
                }
            }
        }
        Ok(None)
    }

    fn descriptor(&self, sort: Sort) -> Result<Descriptor> {
        Descriptor::new(&self.context, sort)
    }

    /// The operation, and then what it refers to. cuDNN infers the groups from the channels.
    fn operation(&self, problem: &Convolution, element: cudnnDataType_t) -> Result<Vec<Descriptor>> {
        let tensor = |id: i64, shape: [usize; 4]| {
            let [count, height, width, channels] = shape.map(|length| length as i64);
            self.descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
                .with(CUDNN_ATTR_TENSOR_DATA_TYPE, &[element])?
                .with(CUDNN_ATTR_TENSOR_DIMENSIONS, &[count, channels, height, width])?
                .with(CUDNN_ATTR_TENSOR_STRIDES, &[height * width * channels, 1, width * channels, channels])?
                .with(CUDNN_ATTR_TENSOR_UNIQUE_ID, &[id])?
                .with(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &[i64::from(ALIGNMENT)])?
                .finalized()
        };
        let (image, filters, result) = (
            tensor(IDS[0], problem.image)?,
            tensor(IDS[1], problem.filters)?,
            tensor(IDS[2], problem.result)?,
        );
        let [pads, strides, dilations] =
            [problem.pads, problem.strides, problem.dilations].map(|pair| pair.map(|step| step as i64));
        let window = self
            .descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
            .with(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, &[CUDNN_DATA_FLOAT])?
            .with(CUDNN_ATTR_CONVOLUTION_CONV_MODE, &[CUDNN_CROSS_CORRELATION])?
            .with(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, &[2i64])?
            .with(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &pads)?
            .with(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &pads)?
            .with(CUDNN_ATTR_CONVOLUTION_DILATIONS, &dilations)?
            .with(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &strides)?
            .finalized()?;
        let operation = self
            .descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, &[image.reference()])?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, &[filters.reference()])?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, &[result.reference()])?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, &[window.reference()])?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, &[1f32])?
            .with(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, &[0f32])?
            .finalized()?;
        Ok(vec![operation, window, image, filters, result])
    }

    /// The heuristics, and the configurations of engines that they expect to be fastest.
    fn rank(&self, graph: &Descriptor, mode: Mode) -> Result<(Descriptor, Vec<Descriptor>)> {
        let heuristics = self
            .descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
            .with(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &[graph.reference()])?
            .with(CUDNN_ATTR_ENGINEHEUR_MODE, &[mode])?
            .finalized()?;
        let blanks = (0..MOST_ENGINES).map(|_| self.descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
        let mut configurations: Vec<_> = blanks.collect::<Result<_>>()?;
        let mut references: Vec<_> = configurations.iter().map(Descriptor::reference).collect();
        configurations.truncate(heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, &mut references)?);
        Ok((heuristics, configurations))
    }

    /// Whether an engine is exact enough, gives the same result each time, and compiles nothing for a new shape.
    fn is_acceptable(&self, configuration: &Descriptor, problem: &Convolution) -> Result<bool> {
        let engine = self.descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?;
        configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, &mut [engine.reference()])?;
        let mut unwanted = vec![
            CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS as u32,
            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION as u32,
            CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC as u32,
        ];
        // Tensor cores round `f32` to TF32.
        unwanted.extend(
            (problem.dtype == DType::F32 && !problem.fast_math)
                .then_some(CUDNN_NUMERICAL_NOTE_TENSOR_CORE as u32),
        );
        let compiles = [CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32];
        Ok(!engine.has_any(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, NumericalNote, &unwanted)?
            && !engine.has_any(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, BehaviorNote, &compiles)?)
    }
}

fn load(cuda: usize) -> Result<&'static str> {
    let folders = &installation::folders("cudnn");
    // The second ends the process if it cannot load the first. Once it is loaded, cudarc finds it by name.
    for name in NAMES {
        Search { title: "cuDNN", names: &[name], folders, companions: &[], advice: "" }.find(Ok)?;
    }
    // SAFETY: the library and its functions are looked for before they are used.
    unsafe {
        ensure!(sys::is_culib_present(), Device, "cuDNN cannot be opened by its name");
        Library(sys::culib()).require(api::NAMES).map_err(|error| error.note("in cuDNN"))?;
        let (version, wanted) = (cudnnGetVersion(), cudnnGetCudartVersion() / 1000);
        ensure!(version / 10_000 == 9, Device, "the version of cuDNN is {version}, not 9");
        ensure!(wanted == cuda, Device, "cuDNN is for CUDA {wanted}, but cuBLASLt for CUDA {cuda}");
        Ok(versioned("cuDNN", version))
    }
}

struct Execution {
    plan: Descriptor,
    /// What the plan was made from, which it may refer to.
    _parts: Vec<Descriptor>,
    workspace_bytes: usize,
    library: Arc<Cudnn>,
}

impl Routine for Execution {
    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    unsafe fn enqueue(&self, stream: Handle, addresses: &[Address]) -> Result<()> {
        self.library.context.enter(|| {
            let pack = self
                .library
                .descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
                .with(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &addresses[..3])?
                .with(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &IDS)?
                .with(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &addresses[3..])?
                .finalized()?;
            let handle = self.library.handle.lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the descriptors are live, and the caller vouches for the memory and the stream.
            unsafe {
                check(cudnnSetStream(handle.pointer(), stream.pointer()))?;
                let executed =
                    check(cudnnBackendExecute(handle.pointer(), self.plan.0.pointer(), pack.0.pointer()));
                // The stream may be destroyed before the handle is next used.
                executed.and(check(cudnnSetStream(handle.pointer(), std::ptr::null_mut())))
            }
        })
    }
}
