//! Names this build of the engine, so that it maps only the caches that it wrote.
//!
//! A release is known by its version. In a checkout the version stays the same while kernels and passes change, so
//! their sources count too.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in ["src", "../ir/src", "../optimizer/src", "../kernels-cpu/src", "../kernels-cpu/simd/src"] {
        if Path::new(folder).is_dir() {
            println!("cargo::rerun-if-changed={folder}");
            hash(Path::new(folder), &mut hasher)?;
        }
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
