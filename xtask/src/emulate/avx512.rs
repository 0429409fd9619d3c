//! Tests run on Bochs, since qemu cannot emulate AVX-512.
//!
//! Bochs emulates a whole PC, so the test binaries go into the initial RAM disk of a Linux boot CD. The guest
//! has no network and no disk, and reports over its serial port.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use xshell::{Shell, cmd};

use super::debian;
use crate::workspace::executables;

const BUSYBOX: &str = "/bin/busybox";
const ISOLINUX: &str = "/usr/lib/ISOLINUX/isolinux.bin";
const LDLINUX: &str = "/usr/lib/syslinux/modules/bios/ldlinux.c32";
const PACKAGES: &[(&str, &str)] = &[
    ("bochs", "/usr/bin/bochs-bin"),
    ("bochs-term", "/usr/lib/x86_64-linux-gnu/bochs/plugins/libbx_term_gui.so"),
    ("bochsbios", "/usr/share/bochs/BIOS-bochs-latest"),
    ("vgabios", "/usr/share/vgabios/vgabios.bin"),
    ("busybox-static", BUSYBOX),
    ("genisoimage", "/usr/bin/genisoimage"),
    ("isolinux", ISOLINUX),
    ("syslinux-common", LDLINUX),
];

/// What `init` prints last, before `passed` or `failed`.
const VERDICT: &str = "emulated tests ";

pub(super) fn run(sh: &Shell, cases: u32, minutes: u64, arguments: &[String]) -> Result<()> {
    debian::install(sh, PACKAGES)?;
    // The other tests model the thread pool, which takes long here and is the same on every processor.
    let tests = executables(cmd!(sh, "cargo test --no-run --test kernels --package sardonyx-simd"))?;
    let kernel = debian::kernel(sh)?;

    let folder = sh.create_temp_dir()?;
    let _in_folder = sh.push_dir(folder.path());
    fill_root(sh, &tests, cases, arguments)?;
    make_boot_cd(sh, &kernel)?;
    boot(sh, Duration::from_secs(minutes.saturating_mul(60)))
}

/// Lays out the guest's files under `root`.
fn fill_root(sh: &Shell, tests: &[PathBuf], cases: u32, arguments: &[String]) -> Result<()> {
    let copy_in = |file: &str| -> Result<()> {
        let copy = PathBuf::from(format!("root{file}"));
        sh.create_dir(copy.with_file_name(""))?;
        Ok(sh.copy_file(file, copy)?)
    };
    let folder = sh.create_dir("root/tests")?;
    tests.iter().try_for_each(|test| sh.copy_file(test, &folder))?;
    copy_in(BUSYBOX)?;
    // Taking the shared libraries along lets the guest run the very binaries that `cargo test` builds.
    let libraries = cmd!(sh, "ldd {tests...} {BUSYBOX}").ignore_status().ignore_stderr().read()?;
    libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/') && !word.ends_with(':'))
        .try_for_each(copy_in)?;

    let quoted: Vec<_> = arguments.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    sh.write_file("root/settings", format!("export PROPTEST_CASES={cases}\nset -- {}\n", quoted.join(" ")))?;
    sh.write_file("root/init", include_str!("guest/init"))?;
    Ok(cmd!(sh, "chmod +x root/init").quiet().run()?)
}

fn make_boot_cd(sh: &Shell, kernel: &Path) -> Result<()> {
    let cd = sh.create_dir("cd")?;
    [kernel, Path::new(ISOLINUX), Path::new(LDLINUX)].iter().try_for_each(|file| sh.copy_file(file, &cd))?;
    sh.write_file("cd/isolinux.cfg", include_str!("guest/isolinux.cfg"))?;
    let pack = format!("cd root && find . | {BUSYBOX} cpio -o -H newc > ../cd/initrd");
    cmd!(sh, "sh -c {pack}").quiet().run()?;
    let bootable = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"];
    Ok(cmd!(sh, "genisoimage -quiet {bootable...} -o boot.iso cd").quiet().run()?)
}

/// Runs the guest, relaying its serial port, until it gives its verdict.
fn boot(sh: &Shell, limit: Duration) -> Result<()> {
    sh.write_file("bochsrc", include_str!("guest/bochsrc"))?;
    // Debian's Bochs starts in its debugger.
    sh.write_file("debugger", "continue\nquit\n")?;
    sh.write_file("serial", "")?;
    let mut serial = File::open(sh.current_dir().join("serial"))?;
    let log = File::create(sh.current_dir().join("log"))?;
    eprintln!("Booting Linux under Bochs");
    let mut bochs = Command::from(cmd!(sh, "bochs-bin -q -f bochsrc -rc debugger").env("TERM", "vt100"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()?;

    let (start, mut output) = (Instant::now(), Vec::new());
    let mut relay = || -> Result<()> {
        loop {
            let (stopped, seen) = (bochs.try_wait()?.is_some(), output.len());
            serial.read_to_end(&mut output)?;
            io::stdout().write_all(&output[seen..])?;
            io::stdout().flush()?;
            let text = String::from_utf8_lossy(&output);
            if text.contains(&format!("{VERDICT}passed")) {
                ensure!(text.matches(" passed;").count() > text.matches(" 0 passed;").count(), "no test ran");
                return Ok(());
            }
            ensure!(!text.contains(&format!("{VERDICT}failed")), "tests failed on the emulated processor");
            ensure!(!text.contains("Kernel panic"), "the guest's kernel crashed");
            ensure!(
                start.elapsed() < limit,
                "the tests did not end in time: raise --minutes or lower --cases"
            );
            if stopped {
                bail!("Bochs stopped before the tests ended:\n{}", sh.read_file("log")?);
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    let outcome = relay();
    bochs.kill()?;
    bochs.wait()?;
    outcome
}
