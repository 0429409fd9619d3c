//! Where a program runs.

use std::fmt;
use std::str::FromStr;

use sardonyx_ir::error;
use sardonyx_kernels_cpu::Isa;

use crate::accelerator::{self, Accelerator};
use crate::options::log;
use crate::{DeviceId, Error, Options, Result, Vendor};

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
        Self::survey().into_iter().filter_map(|(_, found)| found.ok()).collect()
    }

    /// Each device in that order, or what is missing for it. A family without devices has one entry.
    pub fn survey() -> Vec<(Self, Result<Device>)> {
        Self::candidates().map(|target| (target, target.probe())).collect()
    }

    fn candidates() -> impl Iterator<Item = Self> {
        let members =
            |family: fn(usize) -> Self| (0..accelerator::count(family(0)).unwrap_or(0).max(1)).map(family);
        [Self::Cuda, Self::Rocm].into_iter().flat_map(members).chain([Self::Cpu])
    }

    /// The device, or why it cannot be used.
    pub fn probe(self) -> Result<Device> {
        self.open(&Options::new()).map(|(device, _)| device)
    }

    pub(crate) fn open(self, options: &Options) -> Result<(Device, Option<Box<dyn Accelerator>>)> {
        let gpu = match self {
            Self::Auto => Self::candidates().find_map(|target| {
                let passed = |error: &Error| log!(options, INFO, "passing over {target}: {error}");
                accelerator::open(target, options).inspect_err(passed).ok().flatten()
            }),
            _ => accelerator::open(self, options)
                .map_err(|error| error.note(format!("{self} was asked for")))?,
        };
        let cpu = || {
            let isa = Isa::from_env().map_err(|cause| error!(Options, "{cause}"))?;
            let description = format!(
                "{} with {}, sardonyx {}",
                std::env::consts::ARCH,
                isa.name(),
                env!("CARGO_PKG_VERSION")
            );
            Ok::<_, Error>(Device { target: Self::Cpu, description })
        };
        Ok((gpu.as_ref().map_or_else(cpu, |gpu| Ok(gpu.device()))?, gpu))
    }
}

impl From<DeviceId> for Target {
    fn from(id: DeviceId) -> Self {
        if id.vendor == Vendor::Nvidia { Self::Cuda(id.index) } else { Self::Rocm(id.index) }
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
