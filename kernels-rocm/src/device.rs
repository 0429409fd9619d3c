//! [`Device`] in HIP's terms.

use std::ptr::null_mut;
use std::time::Duration;

use sardonyx_kernels_gpu::ir::{DeviceId, ErrorKind, Result, ensure};
use sardonyx_kernels_gpu::vendor::{
    c_string, exhausted, from_milliseconds, text_in, with_parameter, written,
};
use sardonyx_kernels_gpu::{Address, Device, DeviceInfo, Direction, Handle, MatrixCores};

use crate::api::{self, Graph, GraphExec, Module, Properties};
use crate::hiprtc::{Hiprtc, PRELUDE};
use crate::runtime::{Runtime, call};

pub(crate) struct Rocm {
    info: DeviceInfo,
    hiprtc: Hiprtc,
}

impl Rocm {
    pub(crate) fn open(id: DeviceId) -> Result<Self> {
        let hip = Runtime::get()?;
        // SAFETY: the properties are plain data.
        let properties: Properties =
            unsafe { written(|all| call!(hip, hipGetDevicePropertiesR0600(all, id.index as i32)))? };
        let (name, target) = (text_in(&properties.name), text_in(&properties.gcnArchName));
        let architecture = target.split(':').next().unwrap_or_default().to_owned();
        let wave_size = properties.warpSize as usize;
        ensure!(
            matches!(wave_size, 32 | 64),
            Device,
            "{id} ({name}) has waves of {wave_size} lanes, not 32 or 64"
        );
        let hiprtc = Hiprtc::find(&architecture).map_err(|error| error.note(format!("for {id} ({name})")))?;
        let info = DeviceInfo {
            id,
            name,
            matrix_cores: matrix_cores(&architecture),
            architecture,
            versions: format!("HIP {}, hipRTC {}", hip.version, hiprtc.version),
            wave_size,
            shared_bytes: properties.sharedMemPerBlock,
            multiprocessors: properties.multiProcessorCount as usize,
            memory_bytes: properties.totalGlobalMem as u64,
        };
        Ok(Self { info, hiprtc })
    }
}

/// Each generation changes the instructions, so one that is not listed uses the portable kernels.
fn matrix_cores(target: &str) -> Option<MatrixCores> {
    let is_among = |families: &[&str]| families.iter().any(|family| target.starts_with(family));
    let mfma = is_among(&["gfx90a", "gfx94", "gfx950"]).then_some(MatrixCores::Mfma);
    mfma.or(is_among(&["gfx110", "gfx115", "gfx120"]).then_some(MatrixCores::Wmma))
}

/// HIP does not promise to copy what it is made from, so each object keeps that.
struct Loaded {
    module: Module,
    _code: Vec<u8>,
}

struct Instantiated {
    executable: GraphExec,
    graph: Graph,
}

/// Makes one call of HIP on the device, or several.
macro_rules! on {
    ($device:ident, $name:ident $arguments:tt) => { on!($device, |hip| call!(hip, $name $arguments)) };
    ($device:ident, |$hip:ident| $calls:expr) => {
        // SAFETY: the arguments are live by the contract of `Device`, and all that is `written` is plain data.
        Runtime::enter($device.info.id.index, |$hip| unsafe { $calls })
    };
}

impl Device for Rocm {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn prelude(&self) -> &'static str {
        PRELUDE
    }

    fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>> {
        self.hiprtc.compile(source, fast_math)
    }

    unsafe fn load(&self, code: &[u8], name: &str) -> Result<[Handle; 2]> {
        let (name, code) = (c_string(name)?, code.to_vec());
        on!(self, |hip| {
            let module = written(|module| call!(hip, hipModuleLoadData(module, code.as_ptr().cast())))?;
            let function =
                written(|function| call!(hip, hipModuleGetFunction(function, module, name.as_ptr())));
            let function = function.inspect_err(|_| drop(call!(hip, hipModuleUnload(module))))?;
            Ok([Handle::of(Box::into_raw(Box::new(Loaded { module, _code: code }))), Handle::of(function)])
        })
    }

    unsafe fn unload(&self, module: Handle) -> Result<()> {
        on!(self, |hip| {
            let loaded = Box::<Loaded>::from_raw(module.pointer());
            call!(hip, hipModuleUnload(loaded.module))
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        on!(self, |hip| {
            let [mut free, mut total] = [0; 2];
            match written(|start| call!(hip, hipMalloc(start, bytes))) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                    call!(hip, hipMemGetInfo(&raw mut free, &raw mut total)).map_err(|_| error)?;
                    Err(exhausted(self.info.id, bytes, [free, total]))
                }
                start => Ok(start? as Address),
            }
        })
    }

    unsafe fn free(&self, address: Address) -> Result<()> {
        on!(self, hipFree(address as *mut _))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Address> {
        let start = on!(self, |hip| written(|start| call!(
            hip,
            hipHostMalloc(start, bytes, api::hipHostMallocPortable)
        )));
        Ok(start.map_err(|error| error.note(format!("for {bytes} page-locked bytes on the host")))?
            as Address)
    }

    unsafe fn free_pinned(&self, address: Address) -> Result<()> {
        on!(self, hipHostFree(address as *mut _))
    }

    fn create_stream(&self) -> Result<Handle> {
        let flags = api::hipStreamNonBlocking;
        on!(self, |hip| written(|stream| call!(hip, hipStreamCreateWithFlags(stream, flags)))).map(Handle::of)
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        on!(self, hipStreamDestroy(stream.pointer()))
    }

    unsafe fn finish(&self, stream: Handle) -> Result<()> {
        on!(self, hipStreamSynchronize(stream.pointer()))
    }

    unsafe fn copy(
        &self,
        stream: Handle,
        to: Address,
        from: Address,
        bytes: usize,
        direction: Direction,
    ) -> Result<()> {
        let kind = match direction {
            Direction::Upload => api::hipMemcpyHostToDevice,
            Direction::Download => api::hipMemcpyDeviceToHost,
            Direction::Within => api::hipMemcpyDeviceToDevice,
        };
        on!(self, hipMemcpyAsync(to as *mut _, from as *const _, bytes, kind, stream.pointer()))
    }

    unsafe fn fill(&self, stream: Handle, to: Address, byte: u8, bytes: usize) -> Result<()> {
        on!(self, hipMemsetAsync(to as *mut _, byte.into(), bytes, stream.pointer()))
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        [x, y, z]: [u32; 3],
        threads: u32,
        arguments: &[u8],
    ) -> Result<()> {
        // HIP counts the threads of a grid in 32 bits.
        ensure!(
            x.checked_mul(threads).is_some(),
            Unsupported,
            "{x} blocks of {threads} threads are too many for HIP"
        );
        let (function, stream) = (function.pointer(), stream.pointer());
        with_parameter(arguments, api::HIP_LAUNCH_PARAM_END as usize, |extra| {
            on!(self, hipModuleLaunchKernel(function, x, y, z, threads, 1, 1, 0, stream, null_mut(), extra))
        })
    }

    fn create_event(&self) -> Result<Handle> {
        on!(self, |hip| written(|event| call!(hip, hipEventCreate(event)))).map(Handle::of)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<()> {
        on!(self, hipEventDestroy(event.pointer()))
    }

    unsafe fn record(&self, stream: Handle, event: Handle) -> Result<()> {
        on!(self, hipEventRecord(event.pointer(), stream.pointer()))
    }

    unsafe fn follow(&self, stream: Handle, event: Handle) -> Result<()> {
        on!(self, hipStreamWaitEvent(stream.pointer(), event.pointer(), 0))
    }

    unsafe fn wait(&self, event: Handle) -> Result<()> {
        on!(self, hipEventSynchronize(event.pointer()))
    }

    unsafe fn has_happened(&self, event: Handle) -> Result<bool> {
        on!(self, |hip| {
            let status = (hip.api.hipEventQuery)(event.pointer());
            let checked = hip.check("hipEventQuery", status);
            if status == api::hipErrorNotReady { Ok(false) } else { checked.map(|()| true) }
        })
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let (start, end) = (start.pointer(), end.pointer());
        on!(self, |hip| written(|time| call!(hip, hipEventElapsedTime(time, start, end))))
            .map(from_milliseconds)
    }

    unsafe fn begin_capture(&self, stream: Handle) -> Result<()> {
        on!(self, hipStreamBeginCapture(stream.pointer(), api::hipStreamCaptureModeRelaxed))
    }

    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle> {
        on!(self, |hip| {
            let graph = written(|graph| call!(hip, hipStreamEndCapture(stream.pointer(), graph)))?;
            let executable =
                written(|made| call!(hip, hipGraphInstantiate(made, graph, null_mut(), null_mut(), 0)));
            let executable = executable.inspect_err(|_| drop(call!(hip, hipGraphDestroy(graph))))?;
            Ok(Handle::of(Box::into_raw(Box::new(Instantiated { executable, graph }))))
        })
    }

    unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<()> {
        on!(self, hipGraphLaunch((*graph.pointer::<Instantiated>()).executable, stream.pointer()))
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()> {
        on!(self, |hip| {
            let Instantiated { executable, graph } = *Box::from_raw(graph.pointer());
            call!(hip, hipGraphExecDestroy(executable)).and(call!(hip, hipGraphDestroy(graph)))
        })
    }

    fn while_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        Runtime::enter(self.info.id.index, |_| work())
    }
}
