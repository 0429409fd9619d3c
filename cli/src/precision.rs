//! The arithmetic of products, as `--precision` asks for it.

use anyhow::{Result, ensure};
use sardonyx::Target;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Precision {
    F32,
    F16,
    Bf16,
}

impl Precision {
    /// Fails for the narrower products, which no back end has, rather than run in `f32` unasked.
    pub(crate) fn check(self, target: Target) -> Result<()> {
        let name = if self == Self::F16 { "f16" } else { "bf16" };
        let hardware = match (target, self.is_in_cpu()) {
            (Target::Cpu, true) => ", although this CPU has the instructions",
            (Target::Cpu, false) => ", and this CPU lacks the instructions",
            _ => "",
        };
        ensure!(
            self == Self::F32,
            "{name} products are not built for {target}{hardware}; use --precision f32"
        );
        Ok(())
    }

    fn is_in_cpu(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        let (f16, bf16) = (is_x86_feature_detected!("avx512fp16"), is_x86_feature_detected!("avx512bf16"));
        #[cfg(target_arch = "aarch64")]
        let (f16, bf16) = (
            std::arch::is_aarch64_feature_detected!("fp16"),
            std::arch::is_aarch64_feature_detected!("bf16"),
        );
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let (f16, bf16) = (false, false);
        match self {
            Self::F32 => true,
            Self::F16 => f16,
            Self::Bf16 => bf16,
        }
    }
}
