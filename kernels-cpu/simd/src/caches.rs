//! The sizes of the data caches, from which kernels choose their blocks.

use std::sync::OnceLock;

/// Data cache sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// The first level of one core.
    pub l1: usize,
    /// The second level of one core.
    pub l2: usize,
}

impl Caches {
    /// Modest sizes, for a system that does not tell its own.
    const ASSUMED: Self = Self { l1: 32 << 10, l2: 512 << 10 };

    /// The caches of this processor.
    pub fn detect() -> Self {
        static DETECTED: OnceLock<Caches> = OnceLock::new();
        *DETECTED.get_or_init(|| Self {
            l1: data_cache_size(1).map_or(Self::ASSUMED.l1, |size| size.clamp(16 << 10, 128 << 10)),
            l2: data_cache_size(2).map_or(Self::ASSUMED.l2, |size| size.clamp(128 << 10, 2 << 20)),
        })
    }
}

#[cfg(target_arch = "x86_64")]
fn data_cache_size(level: u32) -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    const INSTRUCTION_CACHE: u32 = 2;

    // Intel and AMD list their caches in the same format, under different leaves.
    let leaves = [4, 0x8000_001d].into_iter().filter(|leaf| __cpuid(leaf & 0x8000_0000).eax >= *leaf);
    let mut caches = leaves
        .flat_map(|leaf| (0..8).map(move |i| __cpuid_count(leaf, i)).take_while(|cache| cache.eax & 31 != 0));
    let cache = caches.find(|cache| cache.eax & 31 != INSTRUCTION_CACHE && (cache.eax >> 5) & 7 == level)?;
    let factors = [cache.ebx >> 22, (cache.ebx >> 12) & 0x3ff, cache.ebx & 0xfff, cache.ecx];
    Some(factors.into_iter().map(|less_one| less_one as usize + 1).product())
}

#[cfg(not(target_arch = "x86_64"))]
fn data_cache_size(level: u32) -> Option<usize> {
    (0..8).find_map(|index| {
        let read = |name| {
            std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()
        };
        if read("level")?.trim().parse() != Ok(level) || read("type")?.trim() == "Instruction" {
            return None;
        }
        Some(read("size")?.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
    })
}
