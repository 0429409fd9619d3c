//! Where NVIDIA's libraries are when the system's loader does not know them.

use std::path::PathBuf;

use sardonyx_kernels_gpu::vendor::{folders_under, site_packages};

/// The folders of a toolkit that the user named, of pip's wheels, and of a toolkit in its usual place.
///
/// Up to CUDA 12 each wheel has a folder of its own, and from 13 on most share one.
pub(crate) fn folders(wheel: &str) -> Vec<PathBuf> {
    let inner = if cfg!(windows) {
        ["cu13/bin/x86_64".into(), format!("{wheel}/bin")]
    } else {
        ["cu13/lib".into(), format!("{wheel}/lib")]
    };
    let packages = site_packages();
    let wheels =
        packages.iter().flat_map(|packages| inner.iter().map(|inner| packages.join("nvidia").join(inner)));
    let named = folders_under(&["CUDA_PATH", "CUDA_HOME"], &[]);
    named
        .into_iter()
        .chain(wheels)
        .chain(folders_under(&["CONDA_PREFIX"], &["/usr/local/cuda", "/opt/cuda"]))
        .collect()
}
