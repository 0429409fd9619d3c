//! The part of `hip_runtime_api.h` that we use. A test compiles each declaration against AMD's header.
#![allow(non_snake_case, non_upper_case_globals, reason = "the names are AMD's")]

use std::ffi::{c_char, c_void};

use sardonyx_kernels_gpu::ir::Result;

/// An integer, since a newer HIP may return what no enum of ours would list.
pub(crate) type Status = u32;
pub(crate) type Stream = *mut c_void;
pub(crate) type Event = *mut c_void;
pub(crate) type Module = *mut c_void;
pub(crate) type Function = *mut c_void;
pub(crate) type Graph = *mut c_void;
pub(crate) type GraphNode = *mut c_void;
pub(crate) type GraphExec = *mut c_void;
pub(crate) type MemcpyKind = u32;
pub(crate) type StreamCaptureMode = u32;

macro_rules! constants {
    ($($name:ident = $value:literal),+ $(,)?) => {
        $(pub(crate) const $name: u32 = $value;)+
        #[cfg(test)]
        const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $value)),+];
    };
}

constants! {
    hipSuccess = 0,
    hipErrorNoDevice = 100,
    hipErrorNotReady = 600,
    hipHostMallocPortable = 1,
    hipStreamNonBlocking = 1,
    hipStreamCaptureModeRelaxed = 2,
    hipMemcpyHostToDevice = 1,
    hipMemcpyDeviceToHost = 2,
    hipMemcpyDeviceToDevice = 3,
    HIP_LAUNCH_PARAM_END = 3,
}

/// `hipDeviceProp_tR0600`, whose layout is fixed for ROCm 6 and 7.
#[repr(C)]
pub(crate) struct Properties {
    pub(crate) name: [u8; 256],
    _identity: [u8; 32],
    pub(crate) totalGlobalMem: usize,
    pub(crate) sharedMemPerBlock: usize,
    _registers: i32,
    pub(crate) warpSize: i32,
    _limits: [u8; 76],
    pub(crate) multiProcessorCount: i32,
    _features: [u8; 768],
    pub(crate) gcnArchName: [u8; 256],
    _rest: [u8; 56],
}

macro_rules! table {
    ($(fn $name:ident($($parameter:ty),*) -> $result:ty;)+) => {
        pub(crate) struct Api {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> $result,)+
        }

        impl Api {
            #[cfg(not(feature = "hip-sys"))]
            fn of(library: sardonyx_kernels_gpu::vendor::Library) -> Result<Self> {
                // SAFETY: the types are those of AMD's header.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)+ }) }
            }

            #[cfg(feature = "hip-sys")]
            pub(crate) fn load() -> Result<Self> {
                // SAFETY: the types are those of AMD's header. hip-sys has enums for our integers.
                unsafe {
                    Ok(Self { $($name: std::mem::transmute::<*const (), unsafe extern "C" fn($($parameter),*) -> $result>(
                        linked::$name as *const (),
                    ),)+ })
                }
            }
        }

        #[cfg(test)]
        const FUNCTIONS: &[(&str, &[&str], &str)] =
            &[$((stringify!($name), &[$(stringify!($parameter)),*], stringify!($result))),+];
    };
}

table! {
    fn hipRuntimeGetVersion(*mut i32) -> Status;
    fn hipGetErrorString(Status) -> *const c_char;
    fn hipGetLastError() -> Status;
    fn hipGetDeviceCount(*mut i32) -> Status;
    fn hipGetDevicePropertiesR0600(*mut Properties, i32) -> Status;
    fn hipGetDevice(*mut i32) -> Status;
    fn hipSetDevice(i32) -> Status;
    fn hipModuleLoadData(*mut Module, *const c_void) -> Status;
    fn hipModuleGetFunction(*mut Function, Module, *const c_char) -> Status;
    fn hipModuleUnload(Module) -> Status;
    fn hipModuleLaunchKernel(Function, u32, u32, u32, u32, u32, u32, u32, Stream, *mut *mut c_void, *mut *mut c_void) -> Status;
    fn hipMalloc(*mut *mut c_void, usize) -> Status;
    fn hipFree(*mut c_void) -> Status;
    fn hipHostMalloc(*mut *mut c_void, usize, u32) -> Status;
    fn hipHostFree(*mut c_void) -> Status;
    fn hipMemGetInfo(*mut usize, *mut usize) -> Status;
    fn hipMemcpyAsync(*mut c_void, *const c_void, usize, MemcpyKind, Stream) -> Status;
    fn hipMemsetAsync(*mut c_void, i32, usize, Stream) -> Status;
    fn hipStreamCreateWithFlags(*mut Stream, u32) -> Status;
    fn hipStreamDestroy(Stream) -> Status;
    fn hipStreamSynchronize(Stream) -> Status;
    fn hipStreamWaitEvent(Stream, Event, u32) -> Status;
    fn hipEventCreate(*mut Event) -> Status;
    fn hipEventDestroy(Event) -> Status;
    fn hipEventRecord(Event, Stream) -> Status;
    fn hipEventSynchronize(Event) -> Status;
    fn hipEventQuery(Event) -> Status;
    fn hipEventElapsedTime(*mut f32, Event, Event) -> Status;
    fn hipStreamBeginCapture(Stream, StreamCaptureMode) -> Status;
    fn hipStreamEndCapture(Stream, *mut Graph) -> Status;
    fn hipGraphInstantiate(*mut GraphExec, Graph, *mut GraphNode, *mut c_char, usize) -> Status;
    fn hipGraphDestroy(Graph) -> Status;
    fn hipGraphLaunch(GraphExec, Stream) -> Status;
    fn hipGraphExecDestroy(GraphExec) -> Status;
}

#[cfg(not(feature = "hip-sys"))]
impl Api {
    pub(crate) fn load() -> Result<Self> {
        let search = sardonyx_kernels_gpu::vendor::Search {
            title: "ROCm's HIP runtime",
            names: &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"],
            folders: &crate::runtime::folders(),
            companions: &[],
            advice: crate::runtime::ADVICE,
        };
        search.find(Self::of)
    }
}

#[cfg(feature = "hip-sys")]
mod linked {
    pub(super) use hip_sys::hiprt::*;

    // hip-sys describes HIP 5, whose properties have another layout.
    unsafe extern "C" {
        pub(super) fn hipGetDevicePropertiesR0600(
            properties: *mut super::Properties,
            device: i32,
        ) -> super::Status;
    }
}

#[cfg(test)]
mod tests;
