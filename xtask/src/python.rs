//! Python environments, each with only the packages that its tasks need.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::cached;

const PINS: &str = include_str!("../python/requirements.txt");
const DOWNLOADING: &str = "numpy onnxruntime huggingface-hub tokenizers pillow scikit-image";

/// A set of packages.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Environment {
    /// The linters, and what it takes to compare outputs.
    Light,
    /// For the zoo's models that are published as ONNX.
    Download,
    /// For the models that PyTorch exports: several gigabytes.
    Export,
    /// For driving Chromium.
    Browser,
    /// For building the wheel.
    Maturin,
    /// For the Python package's light tests.
    Tests,
    /// For all its tests: several gigabytes.
    HeavyTests,
    /// For comparing the Python package's API with an earlier one.
    Griffe,
    /// The engines that we race.
    Peers,
    /// For building small models and running them in ONNX Runtime.
    Parity,
    /// The optimizer that we compare ours with.
    Slim,
    /// The reference for frozen graphs.
    TensorFlow,
}

impl Environment {
    /// A command that runs one of `xtask/python`, in `SARDONYX_PYTHON` if that is set.
    pub(crate) fn script<'a>(self, sh: &'a Shell, name: &str) -> Result<Cmd<'a>> {
        let python = self.chosen(sh)?;
        Ok(cmd!(sh, "{python} xtask/python/{name}.py"))
    }

    /// `SARDONYX_PYTHON` if that is set, and otherwise the [interpreter](Self::interpreter).
    pub(crate) fn chosen(self, sh: &Shell) -> Result<PathBuf> {
        sh.var_os("SARDONYX_PYTHON").map_or_else(|| self.interpreter(sh), |python| Ok(python.into()))
    }

    /// The interpreter of a virtual environment that has exactly the pinned versions.
    pub(crate) fn interpreter(self, sh: &Shell) -> Result<PathBuf> {
        let requirements = self.requirements()?;
        let base = if cfg!(windows) { "python" } else { "python3" };
        let identity = cmd!(sh, "{base} -c 'import sys; print(sys.base_prefix, sys.version)'").read();
        let mut key = DefaultHasher::new();
        (&requirements, identity.context("this task needs Python 3.11 or later")?).hash(&mut key);

        let python_in = |venv: &Path| venv.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" });
        let venv = cached(&format!("python-{self:?}-{:016x}", key.finish()).to_lowercase(), |venv| {
            cmd!(sh, "{base} -m venv {venv}").run()?;
            let python = python_in(venv);
            Ok(cmd!(sh, "{python} -m pip install -q --disable-pip-version-check {requirements...}").run()?)
        })?;
        Ok(python_in(&venv))
    }

    fn requirements(self) -> Result<Vec<&'static str>> {
        let packages: &[&str] = match self {
            Self::Light => &["numpy onnx pillow ruff mypy"],
            Self::Download => &[DOWNLOADING],
            Self::Export => &[DOWNLOADING, "onnx onnxscript torch timm transformers"],
            Self::Browser => &["numpy onnx pillow playwright"],
            Self::Maturin => &["maturin"],
            Self::Tests => &["numpy onnx pytest"],
            Self::HeavyTests => &["numpy onnx pytest onnxruntime torch ray[data]"],
            Self::Griffe => &["griffe"],
            Self::Peers => &["numpy onnxruntime openvino"],
            Self::Parity => &["numpy onnx onnxruntime"],
            Self::Slim => &["numpy onnx onnxruntime onnxslim"],
            Self::TensorFlow => &["numpy tensorflow-cpu"],
        };
        let pin = |package| {
            let pin = PINS.lines().find(|line| line.split("==").next() == Some(package));
            pin.with_context(|| format!("xtask/python/requirements.txt does not pin {package}"))
        };
        packages.iter().flat_map(|packages| packages.split(' ')).map(pin).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Environment::{Download, Export, Light, Peers};

    #[test]
    fn every_package_is_pinned_and_only_exporting_needs_torch() {
        let has_torch = |pins: Vec<&str>| pins.iter().any(|pin| pin.starts_with("torch=="));
        let found = [Light, Download, Peers, Export].map(|set| has_torch(set.requirements().unwrap()));
        assert_eq!(found, [false, false, false, true]);
    }
}
