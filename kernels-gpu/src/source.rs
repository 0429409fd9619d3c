//! The text of a kernel. It depends on types and attributes and never on sizes, so a new shape compiles nothing.

use std::fmt::Display;

use sardonyx_ir::DType;

use crate::TARGET_HEADER;

/// The name that `kernels/common.h` gives an element type, if kernels can compute with it.
pub(crate) fn c_type(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::F16 => "f16",
        DType::BF16 => "bf16",
        DType::Bool => "bool",
        DType::I8 => "i8",
        DType::U8 => "u8",
        DType::I16 => "i16",
        DType::U16 => "u16",
        DType::I32 => "i32",
        DType::U32 => "u32",
        DType::I64 => "i64",
        DType::U64 => "u64",
        _ => return None,
    })
}

/// Definitions and files of `kernels`, in the order given, that follow `common.h` and declare one `KERNEL`.
#[derive(Clone, Debug)]
#[must_use]
pub(crate) struct Source {
    pub(crate) name: &'static str,
    pub(crate) threads: usize,
    pub(crate) is_optional: bool,
    /// Definitions for `target.h`.
    hints: String,
    body: String,
}

impl Source {
    /// A kernel of this name whose blocks have `THREADS` threads, a multiple of 64.
    pub(crate) fn new(name: &'static str, threads: usize) -> Self {
        Self { name, threads, is_optional: false, hints: String::new(), body: String::new() }
    }

    /// Defines a macro, whose name may have parameters and whose value may have several lines.
    pub(crate) fn define(self, name: &str, value: impl Display) -> Self {
        self.text(&format!("#define {name} {}", value.to_string().replace('\n', " ")))
    }

    pub(crate) fn text(mut self, text: &str) -> Self {
        self.body.extend([text, "\n"]);
        self
    }

    /// Marks a kernel that only a further candidate uses: if it does not compile, the tuner discards that.
    pub(crate) fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Lets the compiler use all the registers that so many blocks on one multiprocessor leave, and no more.
    pub(crate) fn resident_blocks(self, blocks: usize) -> Self {
        Self { hints: format!("#define RESIDENT_BLOCKS {blocks}\n"), ..self }
    }

    pub(crate) fn complete(&self, wave_size: usize) -> String {
        let Self { name, threads, hints, body, .. } = self;
        let common = include_str!("../kernels/common.h");
        format!(
            "#define KERNEL_NAME {name}\n#define THREADS {threads}\n#define WAVE {wave_size}\n{hints}\
             #include \"{TARGET_HEADER}\"\n{common}\n{body}"
        )
    }
}
