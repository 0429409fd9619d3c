//! Choosing an NVRTC that suits both the driver and the device.

use std::ffi::c_int;

use sardonyx_kernels_gpu::ir::{Result, ensure, error};
use sardonyx_kernels_gpu::vendor::{Compiler, Library, Search};

use crate::installation;

pub(crate) const PRELUDE: &str =
    concat!(include_str!("../kernels/target.h"), include_str!("../kernels/matrix.h"));
const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]
};

pub(crate) struct Nvrtc {
    compiler: Compiler,
    pub(crate) version: [i32; 2],
    /// The compute capability that it compiles for, as 90 for 9.0.
    pub(crate) target: i32,
}

impl Nvrtc {
    /// For a driver of this major version of CUDA.
    pub(crate) fn find(driver: i32, capability: i32) -> Result<Self> {
        // CUDA 13 dropped everything before Turing.
        let wheel =
            if driver >= 13 && capability >= 75 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
        let search = Search {
            title: "NVRTC, NVIDIA's run-time compiler,",
            names: NAMES,
            folders: &installation::folders("cuda_nvrtc"),
            companions: &["libnvrtc-builtins.so.", "nvrtc-builtins64_"],
            advice: &format!("run `pip install --upgrade {wheel}`, or set CUDA_PATH to a CUDA toolkit"),
        };
        search.find(|library| Self::new(library, driver, capability))
    }

    fn new(library: Library, driver: i32, capability: i32) -> Result<Self> {
        // SAFETY: the library is NVRTC.
        let compiler = unsafe { Compiler::new(library, "nvrtc", "CUBIN")? };
        let version @ [major, minor] = compiler.version()?;
        ensure!(major >= 12, Device, "version {major}.{minor} is older than 12.0");
        // Machine code, unlike PTX, loads on any driver of the same major version or a later one.
        ensure!(major <= driver, Device, "version {major}.{minor} is too new for a driver of CUDA {driver}");
        let known = capabilities(library)?;
        let target = best_target(&known, capability).ok_or_else(|| {
            let known = Vec::from_iter(known.iter().map(|known| format!("sm_{known}"))).join(", ");
            error!(Device, "version {major}.{minor} cannot compile for sm_{capability}, only for {known}")
        })?;
        Ok(Self { compiler, version, target })
    }

    pub(crate) fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>> {
        let target = format!("--gpu-architecture=sm_{}", self.target);
        // Not `--use_fast_math`, whose `powf` has no result for a negative base and whose `sinf` fails on large angles.
        let arithmetic = match fast_math {
            true => ["--ftz=true", "--prec-div=false", "--prec-sqrt=false"],
            false => ["--ftz=false", "--prec-div=true", "--prec-sqrt=true"],
        };
        let options = [[&target, "--std=c++17", "--device-as-default-execution-space"], arithmetic];
        self.compiler.compile(source, PRELUDE, options.as_flattened())
    }
}

fn capabilities(library: Library) -> Result<Vec<c_int>> {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut count = 0;
    // SAFETY: both have this type in `nvrtc.h`, and the second writes as many numbers as the first says.
    unsafe {
        let counted = library.function::<Query>("nvrtcGetNumSupportedArchs")?(&raw mut count);
        ensure!(counted == 0 && count > 0, Device, "it names no architecture (error {counted})");
        let mut known = vec![0; count as usize];
        let listed = library.function::<Query>("nvrtcGetSupportedArchs")?(known.as_mut_ptr());
        ensure!(listed == 0, Device, "it names no architecture (error {listed})");
        Ok(known)
    }
}

/// A device runs the code of its own capability, and of earlier ones with the same major number but for Tegra's.
fn best_target(known: &[i32], capability: i32) -> Option<i32> {
    let is_tegra = |capability| matches!(capability, 62 | 72 | 87 | 101);
    let is_earlier = |target| target / 10 == capability / 10 && target < capability;
    let runs = |&target: &i32| {
        target == capability || is_earlier(target) && !is_tegra(target) && !is_tegra(capability)
    };
    known.iter().copied().filter(runs).max()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_device_newer_than_the_compiler_takes_code_of_its_own_family() {
        let targets =
            [90, 89, 121, 70, 130].map(|device| super::best_target(&[75, 80, 86, 87, 90, 120], device));
        assert_eq!(targets, [Some(90), Some(86), Some(120), None, None]);
    }
}
