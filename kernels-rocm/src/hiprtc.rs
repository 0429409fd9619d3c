//! Choosing a hipRTC that knows the device.

use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};

use sardonyx_kernels_gpu::ir::{Result, ensure};
use sardonyx_kernels_gpu::vendor::{Compiler, Library, Search, text_at};

use crate::runtime::{ADVICE, folders};

pub(crate) const PRELUDE: &str =
    concat!(include_str!("../kernels/target.h"), include_str!("../kernels/matrix.h"));

pub(crate) struct Hiprtc {
    compiler: Compiler,
    target: String,
    /// hipRTC's own number is the same in every release, but its file's name has the build.
    pub(crate) version: String,
}

impl Hiprtc {
    pub(crate) fn find(target: &str) -> Result<Self> {
        let search = Search {
            title: "hipRTC, AMD's run-time compiler,",
            names: &["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"],
            folders: &folders(),
            companions: &["libamd_comgr.so", "libhiprtc-builtins.so"],
            advice: ADVICE,
        };
        search.find(|library| Self::new(library, target))
    }

    fn new(library: Library, target: &str) -> Result<Self> {
        // SAFETY: the library is hipRTC, which has NVRTC's signatures.
        let compiler = unsafe { Compiler::new(library, "hiprtc", "Code")? };
        let file =
            library.file("hiprtcVersion").and_then(|file| file.canonicalize().ok()).unwrap_or_default();
        // hipRTC crashes on a target that it does not know, so we ask the library that it compiles with.
        let known = known_targets(file.parent().unwrap_or(Path::new("/")))?;
        ensure!(
            known.iter().any(|known| known == target),
            Device,
            "it cannot compile for {target}, which needs a newer ROCm; it knows {}",
            known.join(", ")
        );
        let ([major, minor], name) = (compiler.version()?, file.file_name().unwrap_or_default().display());
        Ok(Self { compiler, target: target.to_owned(), version: format!("{major}.{minor} ({name})") })
    }

    pub(crate) fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>> {
        // Without the suffixes for XNACK and ECC, the code runs with either setting of each.
        let target = format!("--offload-arch={}", self.target);
        let mut options = vec![&target, "-std=c++17", "-O3"];
        // Not `-ffast-math`, which assumes that there is no infinity, while masks are made of them.
        if fast_math {
            options.extend(["-fgpu-flush-denormals-to-zero", "-fno-hip-fp32-correctly-rounded-divide-sqrt"]);
        }
        self.compiler.compile(source, PRELUDE, &options)
    }
}

/// The targets of the code object manager in hipRTC's folder, or else of the one that the system's loader finds.
fn known_targets(folder: &Path) -> Result<Vec<String>> {
    const NAMES: [&str; 3] = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];
    let beside = NAMES.iter().map(|name| folder.join(name)).find(|path: &PathBuf| path.is_file());
    let beside = beside.as_deref().and_then(Path::to_str);
    let names = if beside.is_some() { beside.as_slice() } else { &NAMES };
    let search =
        Search { title: "its code object manager", names, folders: &[], companions: &[], advice: "" };
    // SAFETY: the types are those of `amd_comgr.h`, and the names are static.
    search.find(|library| unsafe {
        let count: unsafe extern "C" fn(*mut usize) -> c_int = library.function("amd_comgr_get_isa_count")?;
        let name: unsafe extern "C" fn(usize, *mut *const c_char) -> c_int =
            library.function("amd_comgr_get_isa_name")?;
        let mut total = 0;
        ensure!(count(&raw mut total) == 0, Device, "it names no target");
        let target = |index| {
            let mut triple = std::ptr::null();
            name(index, &raw mut triple);
            Some(text_at(triple).split_once("--")?.1.to_owned())
        };
        Ok((0..total).filter_map(target).collect())
    })
}
