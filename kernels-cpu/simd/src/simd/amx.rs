//! AMX: eight registers of up to 16 rows of 16 words, beside AVX-512. In assembly, since its intrinsics are unstable.
//!
//! The compiler never uses these registers, so they keep their values from one `asm!` to the next.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::LazyLock;

use super::{Avx512, Simd};

/// The most rows of a register, and the most words in each.
pub(crate) const SIDE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Amx(pub(crate) Avx512);

/// The rows of each register, and their bytes, as `ldtilecfg` reads them.
#[derive(Default, PartialEq)]
#[repr(C, align(64))]
struct Configuration {
    /// The palette, then a row to resume at and reserved bytes, all zero.
    header: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

impl Amx {
    pub(crate) fn detect() -> Option<Self> {
        const BF16_TILE_AND_INT8: u32 = 1 << 22 | 1 << 24 | 1 << 25;
        static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
            __cpuid(0).eax >= 7
                && __cpuid_count(7, 0).edx & BF16_TILE_AND_INT8 == BF16_TILE_AND_INT8
                && is_permitted()
        });
        Avx512::detect().filter(|s| s.byte_dot().is_some() && s.has_bf16_dot() && *IS_USABLE).map(Self)
    }

    /// Gives this thread's registers these rows and words. Their values are then arbitrary.
    ///
    /// # Safety
    /// Every number is from 1 to [`SIDE`].
    #[inline(always)]
    pub(crate) unsafe fn shape(self, shapes: [[usize; 2]; 8]) {
        let (mut wanted, mut current) = (Configuration::default(), Configuration::default());
        wanted.header[0] = 1;
        for (register, [rows, words]) in shapes.into_iter().enumerate() {
            (wanted.rows[register], wanted.row_bytes[register]) = (rows as u8, 4 * words as u16);
        }
        // SAFETY: `self` proves the instructions, and the caller vouches for the shapes.
        unsafe {
            // Loading is slow, and another library may have done so since we did.
            asm!("sttilecfg [{}]", in(reg) &raw mut current, options(nostack, preserves_flags));
            if current != wanted {
                asm!("ldtilecfg [{}]", in(reg) &raw const wanted, options(nostack, preserves_flags, readonly));
            }
        }
    }
}

/// Linux saves the registers only for a process that has asked for them.
#[cfg(target_os = "linux")]
fn is_permitted() -> bool {
    const REQUEST_PERMISSION: libc::c_long = 0x1023;
    const TILE_DATA: libc::c_long = 18;
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn is_permitted() -> bool {
    false
}

/// One instruction on registers that are named by their numbers. It needs an [`Amx`] that has shaped them, and memory
/// for their rows, which are `stride` bytes apart.
macro_rules! amx {
    (zero $($to:literal),+) => {
        std::arch::asm!($(concat!("tilezero tmm", $to),)+ options(nomem, nostack, preserves_flags))
    };
    (store $from:literal, $to:expr, $stride:expr) => {
        std::arch::asm!(
            concat!("tilestored [{} + {}], tmm", $from), in(reg) $to, in(reg) $stride,
            options(nostack, preserves_flags),
        )
    };
    ($product:ident $to:literal += $a:literal * $b:literal) => {
        std::arch::asm!(
            concat!(stringify!($product), " tmm", $to, ", tmm", $a, ", tmm", $b),
            options(nomem, nostack, preserves_flags),
        )
    };
    ($load:ident $to:literal, $from:expr, $stride:expr) => {
        std::arch::asm!(
            concat!(stringify!($load), " tmm", $to, ", [{} + {}]"), in(reg) $from, in(reg) $stride,
            options(nostack, preserves_flags, readonly),
        )
    };
}
pub(crate) use amx;
