//! Links the shared library so that it can be moved, and so that copies from `sardonyx compile` work side by side.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let system = std::env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    if system == "macos" {
        // Otherwise programs would look for it in the folder where it was built.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libsardonyx.dylib");
    }
    if system == "linux" {
        for flag in [
            // A copy never calls into another.
            "-Bsymbolic",
            // Sessions borrow their weights from the library, and may have threads in it.
            "-z,nodelete",
            // The header of this note becomes that of the program's segment.
            "--build-id",
            // The only kind of table that is rebuilt when a symbol is renamed.
            "--hash-style=gnu",
            // A program that is linked by the library's path, as CMake does, would otherwise record that path.
            "-soname,libsardonyx.so",
        ] {
            println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}");
        }
    }
}
