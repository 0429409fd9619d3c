//! Detection of the instruction set, and dispatch to code compiled for it.

use std::fmt;

use crate::simd::{self, Kernel, Simd, kernel};

const VARIABLE: &str = "SARDONYX_ISA";
const NAMES: [&str; 5] = ["amx", "avx512", "avx2", "neon", "portable"];

/// An instruction set that this processor has. Only detection makes one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Isa {
    token: Token,
    multiplies_bf16: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    #[cfg(target_arch = "x86_64")]
    Amx(simd::amx::Amx),
    #[cfg(target_arch = "x86_64")]
    Avx512(simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(simd::Neon),
    Portable,
    #[cfg(feature = "emulated-isa")]
    Emulated,
}

/// Why an instruction set asked for by name cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IsaError {
    /// No instruction set has this name.
    #[error("{VARIABLE} is {0:?}, which is not one of {names}", names = NAMES.join(", "))]
    Unknown(String),
    /// The processor lacks it.
    #[error("{VARIABLE} is {0:?}, but this processor has only {names}", names = Isa::available_names())]
    Unavailable(String),
}

impl Isa {
    /// Every instruction set that this processor has, fastest first.
    pub fn available() -> Vec<Self> {
        let emulated = [
            #[cfg(feature = "emulated-isa")]
            "emulated",
        ];
        NAMES.into_iter().chain(emulated).filter_map(Self::detect).collect()
    }

    /// The fastest instruction set that this processor has.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// Looks for this one alone, since finding AMX changes what the system saves for every thread.
    fn detect(name: &str) -> Option<Self> {
        let token = match name {
            #[cfg(target_arch = "x86_64")]
            "amx" => Token::Amx(simd::amx::Amx::detect()?),
            #[cfg(target_arch = "x86_64")]
            "avx512" => Token::Avx512(simd::Avx512::detect()?),
            #[cfg(target_arch = "x86_64")]
            "avx2" => Token::Avx2(simd::Avx2::detect()?),
            #[cfg(target_arch = "aarch64")]
            "neon" => Token::Neon(simd::Neon::detect()?),
            "portable" => Token::Portable,
            #[cfg(feature = "emulated-isa")]
            "emulated" => Token::Emulated,
            _ => return None,
        };
        Some(Self { token, multiplies_bf16: false })
    }

    /// The instruction set that `SARDONYX_ISA` names, or the best one if it is unset or empty.
    pub fn from_env() -> Result<Self, IsaError> {
        match std::env::var_os(VARIABLE) {
            Some(name) if !name.is_empty() => Self::from_name(&name.to_string_lossy()),
            _ => Ok(Self::best()),
        }
    }

    /// The instruction set whose [`name`](Self::name) this is, in any case.
    pub fn from_name(name: &str) -> Result<Self, IsaError> {
        match Self::detect(&name.to_ascii_lowercase()) {
            Some(isa) => Ok(isa),
            None if NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)) => {
                Err(IsaError::Unavailable(name.to_owned()))
            }
            None => Err(IsaError::Unknown(name.to_owned())),
        }
    }

    /// `amx`, `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.token {
            #[cfg(target_arch = "x86_64")]
            Token::Amx(_) => "amx",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
            #[cfg(feature = "emulated-isa")]
            Token::Emulated => "emulated",
        }
    }

    /// The same, with leave to round the operands of products to bfloat16, if it has instructions for them.
    ///
    /// Where the processor has a better instruction set, `portable` imitates them, slowly.
    pub fn with_bf16(self) -> Option<Self> {
        let is_imitated = matches!(self.name(), "portable" | "emulated")
            && ["avx2", "neon"].into_iter().any(|better| Self::detect(better).is_some());
        let is_possible = is_imitated || self.dispatch(kernel!(|s| -> bool { s.has_bf16_dot() }));
        is_possible.then_some(Self { multiplies_bf16: true, ..self })
    }

    /// Whether this came from [`with_bf16`](Self::with_bf16).
    pub fn multiplies_bf16(self) -> bool {
        self.multiplies_bf16
    }

    /// The `f32` lanes in a vector.
    pub fn lanes(self) -> usize {
        self.register_file().0
    }

    /// The number of vector registers.
    pub fn registers(self) -> usize {
        self.register_file().1
    }

    /// Runs `kernel`, compiled for this instruction set.
    #[inline]
    pub fn dispatch<K: Kernel>(self, kernel: K) -> K::Output {
        match self.token {
            #[cfg(target_arch = "x86_64")]
            Token::Amx(simd::amx::Amx(s)) | Token::Avx512(s) => s.call(kernel),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(s) => s.call(kernel),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(s) => s.call(kernel),
            Token::Portable => simd::Portable::<4>.call(kernel),
            #[cfg(feature = "emulated-isa")]
            Token::Emulated => simd::Portable::<16>.call(kernel),
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn amx(self) -> Option<simd::amx::Amx> {
        if let Token::Amx(unit) = self.token { Some(unit) } else { None }
    }

    fn register_file(self) -> (usize, usize) {
        struct Describe;
        impl Kernel for Describe {
            type Output = (usize, usize);
            #[inline(always)]
            fn run<S: Simd>(self, _: S) -> (usize, usize) {
                (S::LANES, S::REGISTERS)
            }
        }
        self.dispatch(Describe)
    }

    fn available_names() -> String {
        Self::available().into_iter().map(Self::name).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
