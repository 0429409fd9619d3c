//! Where things are, and what Cargo builds.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

/// That of every crate.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Args, Clone, Copy, PartialEq)]
pub(crate) struct Profile {
    /// Build without optimizations, to try the task quickly
    #[arg(long)]
    debug: bool,
}

impl Profile {
    pub(crate) const DEBUG: Self = Self { debug: true };
    pub(crate) const RELEASE: Self = Self { debug: false };

    pub(crate) fn name(self) -> &'static str {
        if self.debug { "dev" } else { "release" }
    }
}

/// A shell in the workspace's root.
pub(crate) fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is in no workspace")?);
    Ok(sh)
}

pub(crate) fn metadata(sh: &Shell) -> Result<Value> {
    Ok(serde_json::from_str(&cmd!(sh, "cargo metadata --format-version 1 --no-deps").read()?)?)
}

/// Our packages, as Cargo describes them.
pub(crate) fn members(sh: &Shell) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(metadata(sh)?["packages"].take())?)
}

/// The folder that Cargo builds in.
pub(crate) fn target(sh: &Shell) -> Result<PathBuf> {
    Ok(metadata(sh)?["target_directory"].as_str().context("Cargo names no target folder")?.into())
}

/// The folder `name` of the user's cache, which `fill` is called to fill unless an earlier call succeeded.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = std::env::home_dir().context("there is no home folder")?.join(".cache/sardonyx-xtask");
    let (folder, done) = (root.join(name), root.join(name).join(".done"));
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    // Several checkouts share the cache.
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !done.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fill(&folder).with_context(|| format!("cannot set up {}", folder.display()))?;
        File::create(done)?;
    }
    Ok(folder)
}

/// The `sardonyx` binary that `SARDONYX` names, or else a fresh release build.
pub(crate) fn sardonyx(sh: &Shell) -> Result<PathBuf> {
    if let Some(path) = sh.var_os("SARDONYX") {
        return fs::canonicalize(&path).with_context(|| format!("SARDONYX is {path:?}"));
    }
    executables(cmd!(sh, "cargo build --release --package sardonyx-cli"))?
        .pop()
        .context("no binary was built")
}

/// Runs a Cargo command that builds, and returns the executables that it made.
pub(crate) fn executables(build: Cmd) -> Result<Vec<PathBuf>> {
    let description = build.to_string();
    eprintln!("$ {description}");
    let mut build = Command::from(build.arg("--message-format=json-render-diagnostics"));
    let output = build.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`{description}` failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    Ok(messages.iter().filter_map(|message| message["executable"].as_str()).map(PathBuf::from).collect())
}
