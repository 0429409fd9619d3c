//! Lets a plain `cargo build` link on macOS, where the interpreter's symbols must be declared as left open.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
