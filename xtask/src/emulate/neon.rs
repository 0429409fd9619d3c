//! Tests cross-built for AArch64 and run under qemu-user.

use anyhow::Result;
use xshell::Shell;

use super::debian;
use crate::toolchain::cross_cargo;

const TARGET: &str = "aarch64-unknown-linux-gnu";
const TARGET_VARIABLE: &str = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU";
const PACKAGES: &[(&str, &str)] = &[
    ("gcc-aarch64-linux-gnu", "/usr/bin/aarch64-linux-gnu-gcc"),
    ("libc6-dev-arm64-cross", "/usr/aarch64-linux-gnu/lib/crt1.o"),
    ("qemu-user", "/usr/bin/qemu-aarch64"),
];

pub(super) fn run(sh: &Shell, all: bool, cases: u32, arguments: &[String]) -> Result<()> {
    debian::install(sh, PACKAGES)?;
    let others: &[&str] = if all { &["--package=sardonyx-kernels-cpu", "--package=sardonyx"] } else { &[] };
    cross_cargo(sh, &[TARGET])?
        .args(["test", "--target", TARGET, "--tests", "--no-fail-fast", "--package=sardonyx-simd"])
        .args(others)
        .arg("--")
        .args(arguments)
        .env(format!("{TARGET_VARIABLE}_LINKER"), "aarch64-linux-gnu-gcc")
        .env(format!("{TARGET_VARIABLE}_RUNNER"), "qemu-aarch64 -L /usr/aarch64-linux-gnu")
        .env("UNDER_QEMU", "1")
        .env("PROPTEST_CASES", cases.to_string())
        .run()?;
    Ok(())
}
