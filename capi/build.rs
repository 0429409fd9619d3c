//! Links the shared library so that `sardonyx compile` can make copies of it that work side by side.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        for flag in [
            // A copy never calls into another.
            "-Bsymbolic",
            // Sessions borrow their weights from the library, and may have threads in it.
            "-z,nodelete",
            // The header of this note becomes that of the program's segment.
            "--build-id",
            // The only kind of table that is rebuilt when a symbol is renamed.
            "--hash-style=gnu",
        ] {
            println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}");
        }
    }
}
