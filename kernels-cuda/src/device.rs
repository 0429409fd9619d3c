//! [`Device`] in the driver's terms.

use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{CU_MEMHOSTALLOC_PORTABLE, CUresult, CUstream_flags, CUstreamCaptureMode};
use sardonyx_kernels_gpu::ir::{DeviceId, ErrorKind, Result, ensure};
use sardonyx_kernels_gpu::vendor::{
    c_string, exhausted, from_milliseconds, text_in, with_parameter, written,
};
use sardonyx_kernels_gpu::{Address, Device, DeviceInfo, Direction, Handle, MatrixCores, Problem, Routine};

use crate::context::Context;
use crate::driver::{self, Driver, call, check};
use crate::libraries::Libraries;
use crate::nvrtc::{Nvrtc, PRELUDE};

/// The first with `dp4a`.
const OLDEST_CAPABILITY: i32 = 61;
/// `CU_LAUNCH_PARAM_END`.
const END_OF_PARAMETERS: usize = 0;

pub(crate) struct Cuda {
    info: DeviceInfo,
    context: Arc<Context>,
    nvrtc: Nvrtc,
    libraries: Libraries,
}

impl Cuda {
    pub(crate) fn open(id: DeviceId) -> Result<Self> {
        let [major, minor] = Driver::get()?.version;
        // SAFETY: the driver is initialized, the device exists, and each call writes plain data of the size given.
        unsafe {
            let device = written(|device| call!(cuDeviceGet(device, id.index as i32)))?;
            let attribute = |which| written(|value| call!(cuDeviceGetAttribute(value, which, device)));
            let name =
                text_in(&written(|name: *mut [u8; 256]| call!(cuDeviceGetName(name.cast(), 256, device)))?);
            let capability = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            ensure!(
                capability >= OLDEST_CAPABILITY,
                Device,
                "{id} ({name}) is too old: it is sm_{capability}, and the kernels need sm_{OLDEST_CAPABILITY}"
            );
            let nvrtc =
                Nvrtc::find(major, capability).map_err(|error| error.note(format!("for {id} ({name})")))?;
            let info = DeviceInfo {
                id,
                name,
                architecture: format!("sm_{}", nvrtc.target),
                versions: format!("CUDA {major}.{minor}, NVRTC {}.{}", nvrtc.version[0], nvrtc.version[1]),
                wave_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)? as usize,
                shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)? as usize,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
                memory_bytes: written(|bytes| call!(cuDeviceTotalMem_v2(bytes, device)))? as u64,
                matrix_cores: (capability >= 80).then_some(MatrixCores::Mma),
            };
            let context = Arc::new(Context::new(device));
            Ok(Self { info, libraries: Libraries::new(context.clone()), context, nvrtc })
        }
    }
}

/// Makes driver calls in the device's context.
macro_rules! entered {
    ($device:ident, $calls:expr) => {
        // SAFETY: the arguments are live by the contract of `Device`, and all that is `written` is plain data.
        $device.context.enter(|| unsafe { $calls })
    };
}

impl Device for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn prelude(&self) -> &'static str {
        PRELUDE
    }

    fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, fast_math)
    }

    unsafe fn load(&self, code: &[u8], name: &str) -> Result<[Handle; 2]> {
        // The copy is aligned for the driver, which reads the file's headers in place.
        let (name, code) = (c_string(name)?, code.to_vec());
        entered!(self, {
            let module = written(|module| call!(cuModuleLoadData(module, code.as_ptr().cast())))?;
            let function = written(|function| call!(cuModuleGetFunction(function, module, name.as_ptr())));
            let function = function.inspect_err(|_| drop(call!(cuModuleUnload(module))))?;
            Ok([Handle::of(module), Handle::of(function)])
        })
    }

    unsafe fn unload(&self, module: Handle) -> Result<()> {
        entered!(self, call!(cuModuleUnload(module.pointer())))
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        entered!(self, {
            let [mut free, mut total] = [0; 2];
            written(|address| call!(cuMemAlloc_v2(address, bytes))).map_err(|error| {
                let is_full = error.kind() == ErrorKind::OutOfMemory
                    && call!(cuMemGetInfo_v2(&raw mut free, &raw mut total)).is_ok();
                if is_full { exhausted(self.info.id, bytes, [free, total]) } else { error }
            })
        })
    }

    unsafe fn free(&self, address: Address) -> Result<()> {
        entered!(self, call!(cuMemFree_v2(address)))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Address> {
        let start =
            entered!(self, written(|start| call!(cuMemHostAlloc(start, bytes, CU_MEMHOSTALLOC_PORTABLE))));
        Ok(start.map_err(|error| error.note(format!("for {bytes} page-locked bytes on the host")))?
            as Address)
    }

    unsafe fn free_pinned(&self, address: Address) -> Result<()> {
        entered!(self, call!(cuMemFreeHost(address as *mut _)))
    }

    fn create_stream(&self) -> Result<Handle> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        entered!(self, written(|stream| call!(cuStreamCreate(stream, flags)))).map(Handle::of)
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        entered!(self, call!(cuStreamDestroy_v2(stream.pointer())))
    }

    unsafe fn finish(&self, stream: Handle) -> Result<()> {
        entered!(self, call!(cuStreamSynchronize(stream.pointer())))
    }

    unsafe fn copy(
        &self,
        stream: Handle,
        to: Address,
        from: Address,
        bytes: usize,
        direction: Direction,
    ) -> Result<()> {
        let stream = stream.pointer();
        entered!(
            self,
            match direction {
                Direction::Upload => call!(cuMemcpyHtoDAsync_v2(to, from as *const _, bytes, stream)),
                Direction::Download => call!(cuMemcpyDtoHAsync_v2(to as *mut _, from, bytes, stream)),
                Direction::Within => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)),
            }
        )
    }

    unsafe fn fill(&self, stream: Handle, to: Address, byte: u8, bytes: usize) -> Result<()> {
        entered!(self, call!(cuMemsetD8Async(to, byte, bytes, stream.pointer())))
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        [x, y, z]: [u32; 3],
        threads: u32,
        arguments: &[u8],
    ) -> Result<()> {
        let (function, stream) = (function.pointer(), stream.pointer());
        with_parameter(arguments, END_OF_PARAMETERS, |extra| {
            entered!(
                self,
                call!(cuLaunchKernel(function, x, y, z, threads, 1, 1, 0, stream, null_mut(), extra))
            )
        })
    }

    fn create_event(&self) -> Result<Handle> {
        entered!(self, written(|event| call!(cuEventCreate(event, 0)))).map(Handle::of)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        entered!(self, call!(cuEventDestroy_v2(event.pointer())))
    }

    unsafe fn record(&self, stream: Handle, event: Handle) -> Result<()> {
        entered!(self, call!(cuEventRecord(event.pointer(), stream.pointer())))
    }

    unsafe fn follow(&self, stream: Handle, event: Handle) -> Result<()> {
        entered!(self, call!(cuStreamWaitEvent(stream.pointer(), event.pointer(), 0)))
    }

    unsafe fn wait(&self, event: Handle) -> Result<()> {
        entered!(self, call!(cuEventSynchronize(event.pointer())))
    }

    unsafe fn has_happened(&self, event: Handle) -> Result<bool> {
        entered!(
            self,
            match driver::cuEventQuery(event.pointer()) {
                CUresult::CUDA_ERROR_NOT_READY => Ok(false),
                status => check("cuEventQuery", status).map(|()| true),
            }
        )
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let (elapsed_time, start, end) = (Driver::get()?.elapsed_time, start.pointer(), end.pointer());
        entered!(self, written(|time| check("cuEventElapsedTime", elapsed_time(time, start, end))))
            .map(from_milliseconds)
    }

    unsafe fn begin_capture(&self, stream: Handle) -> Result<()> {
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        entered!(self, call!(cuStreamBeginCapture_v2(stream.pointer(), mode)))
    }

    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle> {
        entered!(self, {
            let graph = written(|graph| call!(cuStreamEndCapture(stream.pointer(), graph)))?;
            let executable = written(|executable| call!(cuGraphInstantiateWithFlags(executable, graph, 0)));
            call!(cuGraphDestroy(graph)).and(executable).map(Handle::of)
        })
    }

    unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<()> {
        entered!(self, call!(cuGraphLaunch(graph.pointer(), stream.pointer())))
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()> {
        entered!(self, call!(cuGraphExecDestroy(graph.pointer())))
    }

    fn while_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.context.enter(work)
    }

    fn libraries(&self, is_convolution: bool) -> Vec<&'static str> {
        Vec::from_iter(self.libraries.name(is_convolution))
    }

    fn routine(&self, _library: &str, problem: &Problem) -> Result<Option<Box<dyn Routine>>> {
        self.libraries.routine(problem)
    }
}
