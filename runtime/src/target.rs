//! Where a program runs.

use std::fmt;
use std::str::FromStr;

use sardonyx_ir::{bail, error};
use sardonyx_kernels_cpu::Isa;

use crate::{Error, Result};

/// Back ends of other engines that people ask for, each with what serves instead.
const NOT_OFFERED: [(&str, &str); 4] = [
    ("tensorrt", "`cuda` runs on NVIDIA GPUs"),
    ("openvino", "`cpu` runs on Intel processors"),
    ("directml", "`cuda` and `rocm` run on NVIDIA and AMD GPUs"),
    ("coreml", "`cpu` runs on Apple processors"),
];

/// A device to compile for, named as in `cpu`, `cuda`, `cuda:1`, `rocm` or `auto`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The host's processor.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this number.
    Cuda(usize),
    /// The AMD GPU with this number.
    Rocm(usize),
    /// The first that works of CUDA, ROCm and the CPU. [`Session::target`](crate::Session::target) says which it was.
    Auto,
}

/// A target that works on this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its name.
    pub target: Target,
    /// The hardware, with the versions of what drives it.
    pub description: String,
}

impl Target {
    /// The targets that work on this machine, in the order that [`Auto`](Self::Auto) prefers.
    pub fn available() -> Vec<Device> {
        [Self::Cuda(0), Self::Rocm(0), Self::Cpu]
            .into_iter()
            .filter_map(|target| target.probe().ok())
            .collect()
    }

    /// The device, or why it cannot be used.
    pub fn probe(self) -> Result<Device> {
        let description = match self {
            Self::Cpu => {
                let isa = Isa::from_env().map_err(|cause| error!(Options, "{cause}"))?;
                format!(
                    "{} with {}, sardonyx {}",
                    std::env::consts::ARCH,
                    isa.name(),
                    env!("CARGO_PKG_VERSION")
                )
            }
            Self::Cuda(_) | Self::Rocm(_) => {
                bail!(Unsupported, "{self} is not available: this build has no back end for it")
            }
            Self::Auto => return Self::available().into_iter().next().map_or_else(|| Self::Cpu.probe(), Ok),
        };
        Ok(Device { target: self, description })
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase = text.to_ascii_lowercase();
        let (family, number) =
            lowercase.split_once(':').map_or((&*lowercase, None), |(family, number)| (family, Some(number)));
        let index = || {
            number
                .map_or(Ok(0), str::parse)
                .map_err(|_| error!(Options, "{text:?} has no device number after `:`"))
        };
        match (family, number) {
            ("cpu", None) => Ok(Self::Cpu),
            ("auto", None) => Ok(Self::Auto),
            ("cuda", _) => index().map(Self::Cuda),
            ("rocm", _) => index().map(Self::Rocm),
            _ => Err(match NOT_OFFERED.iter().find(|(name, _)| *name == family) {
                Some((_, advice)) => {
                    error!(Unsupported, "{text} is not offered, as Sardonyx has its own kernels: {advice}")
                }
                None => error!(
                    Options,
                    "there is no target {text:?}; the targets are cpu, cuda[:N], rocm[:N] and auto"
                ),
            }),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Rocm(index) => write!(f, "rocm:{index}"),
            Self::Auto => f.write_str("auto"),
        }
    }
}
