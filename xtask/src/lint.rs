//! Everything that judges the source without running it.

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::python::Environment;
use crate::{all_of, edges};

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let run = |command: Cmd| Ok(command.run()?);
    // Never `SARDONYX_PYTHON`: a linter's verdict depends on its version and on the packages that it sees.
    let python = |module: &[&str]| run(sh.cmd(Environment::Light.interpreter(sh)?).arg("-m").args(module));
    let fuzz = cfg!(unix).then_some("--features=sardonyx-fuzz/targets");
    all_of([
        ("rustfmt", run(cmd!(sh, "cargo fmt --all --check"))),
        ("crate edges", edges::check(sh)),
        ("unit tests", check_unit_tests_run(sh)),
        (
            "clippy",
            run(cmd!(sh, "cargo clippy --workspace --all-targets --keep-going {fuzz...} -- -D warnings")),
        ),
        ("rustdoc", run(cmd!(sh, "cargo doc --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))),
        ("ruff check", python(&["ruff", "check"])),
        ("ruff format", python(&["ruff", "format", "--check"])),
        ("mypy", python(&["mypy"])),
    ])
}

/// These crates are dear to compile, so they build no harness for unit tests, and one there would never run.
fn check_unit_tests_run(sh: &Shell) -> Result<()> {
    let search = cmd!(sh, "grep -rlF '#[test]' kernels-cpu/src kernels-cpu/simd/src");
    let files = search.ignore_status().read()?;
    ensure!(files.is_empty(), "move the tests of these files to their crate's `tests` folder: {files}");
    Ok(())
}
