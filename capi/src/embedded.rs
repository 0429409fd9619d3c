//! The program that `sardonyx compile` adds to a copy of this library. `docs/format.md` has the layout.

use sardonyx::Result;
use sardonyx::ir::ensure;

/// Says where the program is. Another release may be given a pointer to it, so the first two fields never change.
#[repr(C)]
pub(crate) struct Embedded {
    /// From the start of this structure.
    distance: u64,
    len: u64,
    /// [`sardonyx::BUILD`], and then zeros.
    build: [u8; 64],
}

impl crate::handles::Handle for Embedded {
    #[cfg(test)]
    const NAME: &str = "sardonyx_embedded";
}

/// It is not exported, so no other library's can take its place.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".sardonyx.locator"))]
static LOCATOR: Embedded = {
    let mut build = [0; 64];
    build.split_at_mut(sardonyx::BUILD.len()).0.copy_from_slice(sardonyx::BUILD.as_bytes());
    Embedded { distance: 0, len: 0, build }
};

impl Embedded {
    pub(crate) fn own() -> &'static Self {
        &LOCATOR
    }

    pub(crate) fn program(&self) -> Result<&'static [u8]> {
        // SAFETY: it is a reference. The read is volatile because the file is patched after the compiler saw zeros.
        let Self { distance, len, .. } = unsafe { std::ptr::read_volatile(self) };
        ensure!(
            len > 0,
            Options,
            "this library holds no program; `sardonyx compile MODEL -o OUT.so` makes one that does"
        );
        let start = std::ptr::with_exposed_provenance(std::ptr::from_ref(self).addr() + distance as usize);
        // SAFETY: the loader mapped the program there, read-only, and the library is linked never to be unloaded.
        Ok(unsafe { std::slice::from_raw_parts(start, len as usize) })
    }
}

/// `sardonyx compile` writes the tag over the underscores, which makes a symbol that only that library has.
#[unsafe(export_name = "sardonyx_embedded_________________________________________________________________")]
extern "C" fn tagged() -> *const Embedded {
    Embedded::own()
}
