//! Names this build of the engine, so that it maps only the caches that it wrote.
//!
//! A release is known by its version. In a checkout the version stays the same while kernels and passes change, so
//! their sources count too.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The folders of the other crates that a cache depends on, and the ends of their packages' names.
const OTHERS: [(&str, &str); 4] =
    [("ir", "ir"), ("optimizer", "optimizer"), ("kernels-cpu", "kernels-cpu"), ("kernels-cpu/simd", "simd")];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    // A registry unpacks the packages side by side, and their build must have the name of the release's archive.
    let places = |(folder, package)| {
        [format!("../{folder}/src"), format!("../sardonyx-{package}-{}/src", env!("CARGO_PKG_VERSION"))]
    };
    let others = OTHERS.map(places).into_iter().flatten().map(PathBuf::from);
    for folder in ["src".into()].into_iter().chain(others).filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        hash(&folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=SARDONYX_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut paths: Vec<_> = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash(path, hasher))
}
