//! Compiles kernels' sources as the back end would for its first device, for `cargo xtask gpu-test`.
//!
//! `compile_kernels cuda|rocm FOLDER FILE...` remembers in the folder what has compiled before.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().collect();
    let (device, passed, files) = match &arguments[..] {
        [_, family, passed, files @ ..] if family == "cuda" => {
            (sardonyx_kernels_cuda::open(0)?, passed, files)
        }
        [_, family, passed, files @ ..] if family == "rocm" => {
            (sardonyx_kernels_rocm::open(0)?, passed, files)
        }
        _ => return Err("usage: compile_kernels cuda|rocm FOLDER FILE...".into()),
    };
    fs::create_dir_all(passed)?;
    let (target, versions) = (&device.info().architecture, &device.info().versions);
    let (mut compiled, mut failed) = (0, 0);
    for (index, file) in files.iter().enumerate() {
        let source = fs::read_to_string(file)?;
        // Fast math changes only options, so one source is enough to try them.
        for fast_math in [false, true].into_iter().filter(|&fast_math| !fast_math || index == 0) {
            let all = format!("{target} {versions} {fast_math} {} {source}", device.prelude());
            let mark =
                Path::new(passed).join(format!("{:x}", twox_hash::XxHash3_128::oneshot(all.as_bytes())));
            if mark.exists() {
                continue;
            }
            compiled += 1;
            match device.compile(&source, fast_math) {
                Ok(_) => fs::write(mark, "")?,
                Err(error) => {
                    failed += 1;
                    eprintln!("{file} does not compile for {target}: {error}");
                }
            }
        }
    }
    println!("{target} ({versions}): {} sources, {compiled} compilations, {failed} failed", files.len());
    if failed == 0 { Ok(()) } else { Err(format!("{failed} kernels do not compile for {target}").into()) }
}
