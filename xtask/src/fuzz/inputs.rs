//! Building and running the targets of the crate `fuzz`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::all_of;
use crate::python::Environment;
use crate::workspace::cached;

const CARGO_FUZZ: &str = "0.13.2";
const TARGETS: [&str; 6] = ["onnx", "tensorflow", "text", "sdx", "tensors", "run"];
/// A target finds hangs itself, by processor time, so libFuzzer's timeout is only for a deadlock.
const LIMITS: [&str; 3] = ["-max_len=24000", "-timeout=600", "-detect_leaks=0"];

#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// [default: all]
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
    /// How long to run each target; with 0, only the earlier findings are tried again
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// Build with AddressSanitizer, which needs the nightly toolchain
    #[arg(long)]
    asan: bool,
}

impl Inputs {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        ensure!(cfg!(unix), "the fuzz targets need Unix");
        let root = sh.current_dir().join("target/fuzz");
        let binaries = self.build(sh, &root.join(if self.asan { "build-asan" } else { "build" }))?;
        let sources = root.join("sources");
        if self.seconds > 0 {
            sh.remove_path(&sources)?;
            Environment::Parity.script(sh, "fuzz_sources")?.arg(&sources).run()?;
        }
        let chosen = TARGETS
            .into_iter()
            .filter(|name| self.targets.is_empty() || self.targets.iter().any(|it| it == name));
        all_of(chosen.map(|name| {
            let target = Target { sh, binary: binaries.join(name), folder: root.join(name) };
            let fuzz = || if self.seconds > 0 { target.fuzz(&sources, self.seconds) } else { Ok(()) };
            (name, target.retry_findings().and_then(|()| fuzz()).and_then(|()| target.report()))
        }))
    }

    /// Returns the folder of the binaries.
    fn build(&self, sh: &Shell, folder: &Path) -> Result<PathBuf> {
        let tool = cached(&format!("cargo-fuzz-{CARGO_FUZZ}"), |root| {
            Ok(cmd!(sh, "cargo install --debug --locked --root {root} cargo-fuzz@{CARGO_FUZZ}").run()?)
        })?;
        let tool = tool.join("bin/cargo-fuzz");
        let host = cmd!(sh, "rustc --print host-tuple").read()?;
        let sanitizer = if self.asan { "address" } else { "none" };
        let mut build = if self.asan { cmd!(sh, "rustup run nightly {tool}") } else { sh.cmd(tool) };
        // Cargo takes the profile from `fuzz/.cargo`.
        let _inside = sh.push_dir("fuzz");
        build = build.args(["build", "--dev", "--fuzz-dir", ".", "--features", "libfuzzer"]);
        build = build.args(["--no-trace-compares", "--no-cfg-fuzzing", "--sanitizer", sanitizer]);
        build.args(["--target", &host, "--target-dir"]).arg(folder).run()?;
        Ok(folder.join(host).join("debug"))
    }
}

struct Target<'a> {
    sh: &'a Shell,
    binary: PathBuf,
    /// Its corpus and its findings are kept between runs.
    folder: PathBuf,
}

impl Target<'_> {
    fn command(&self) -> Cmd<'_> {
        let prefix = format!("-artifact_prefix={}/", self.folder.join("findings").display());
        self.sh.cmd(&self.binary).env("SARDONYX_FUZZ_FOLDER", &self.folder).args(LIMITS).arg(prefix).quiet()
    }

    /// The inputs that failed. Those that libFuzzer itself caught have no ending, and no report beside them.
    fn findings(&self) -> Result<Vec<PathBuf>> {
        let files = self.sh.read_dir(self.sh.create_dir(self.folder.join("findings"))?)?;
        Ok(files.into_iter().filter(|file| file.extension().is_none_or(|ending| ending != "txt")).collect())
    }

    /// An input that still fails is recorded again. One that does not joins the corpus.
    fn retry_findings(&self) -> Result<()> {
        let corpus = self.sh.create_dir(self.folder.join("corpus"))?;
        for finding in self.findings()? {
            let retried = corpus.join(finding.file_name().context("a finding has no name")?);
            std::fs::rename(&finding, &retried)?;
            self.sh.remove_path(finding.with_extension("txt"))?;
            let has_died = !self.command().arg(&retried).ignore_status().output()?.status.success();
            // For a file that it is given, libFuzzer records nothing.
            if has_died && finding.extension().is_none() {
                std::fs::rename(&retried, &finding)?;
            } else if has_died {
                self.sh.remove_path(&retried)?;
            }
        }
        Ok(())
    }

    fn fuzz(&self, sources: &Path, seconds: u32) -> Result<()> {
        let seeds = self.folder.join("seeds");
        self.sh.remove_path(&seeds)?;
        self.sh.create_dir(&seeds)?;
        self.command().env("SARDONYX_FUZZ_SOURCES", sources).run()?;
        let end = Instant::now() + Duration::from_secs(seconds.into());
        // A panic does not end the process, but a hang or a crash does. Fork mode would spend most of its time merging.
        while let left @ 1.. = end.saturating_duration_since(Instant::now()).as_secs() {
            eprintln!("fuzzing {} for {left} s", self.binary.display());
            let fuzz = self.command().args(["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]);
            let fuzz = fuzz.arg("-entropic_scale_per_exec_time=1").arg(format!("-max_total_time={left}"));
            match fuzz.arg(self.folder.join("corpus")).arg(&seeds).run() {
                Ok(()) => break,
                Err(cause) if self.findings()?.is_empty() => return Err(cause.into()),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn report(&self) -> Result<()> {
        let findings = self.findings()?;
        for finding in &findings {
            let report = self.sh.read_file(finding.with_extension("txt")).unwrap_or_default();
            eprintln!("{}\n  {}", finding.display(), report.lines().next().unwrap_or("caught by libFuzzer"));
        }
        ensure!(
            findings.is_empty(),
            "{} findings in {}",
            findings.len(),
            self.folder.join("findings").display()
        );
        Ok(())
    }
}
