//! Element types.

use std::fmt;

use super::minifloat::Minifloat;
use crate::{Result, error};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant = $code,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The short name used in messages and in the text form, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bits per element in an ONNX file; 0 for strings.
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

dtypes! {
    /// IEEE single precision.
    F32 = 1, "f32", 32;
    /// Unsigned, 8 bits.
    U8 = 2, "u8", 8;
    /// Signed, 8 bits.
    I8 = 3, "i8", 8;
    /// Unsigned, 16 bits.
    U16 = 4, "u16", 16;
    /// Signed, 16 bits.
    I16 = 5, "i16", 16;
    /// Signed, 32 bits.
    I32 = 6, "i32", 32;
    /// Signed, 64 bits.
    I64 = 7, "i64", 64;
    /// UTF-8 text.
    String = 8, "string", 0;
    /// False or true.
    Bool = 9, "bool", 8;
    /// IEEE half precision.
    F16 = 10, "f16", 16;
    /// IEEE double precision.
    F64 = 11, "f64", 64;
    /// Unsigned, 32 bits.
    U32 = 12, "u32", 32;
    /// Unsigned, 64 bits.
    U64 = 13, "u64", 64;
    /// Two `f32`.
    Complex64 = 14, "c64", 64;
    /// Two `f64`.
    Complex128 = 15, "c128", 128;
    /// The upper half of an `f32`.
    BF16 = 16, "bf16", 16;
    /// 8-bit float without infinities.
    F8E4M3FN = 17, "f8e4m3fn", 8;
    /// 8-bit float without infinities or negative zero.
    F8E4M3FNUZ = 18, "f8e4m3fnuz", 8;
    /// 8-bit float with IEEE's special values.
    F8E5M2 = 19, "f8e5m2", 8;
    /// 8-bit float of wide range without infinities or negative zero.
    F8E5M2FNUZ = 20, "f8e5m2fnuz", 8;
    /// Unsigned, 4 bits.
    U4 = 21, "u4", 4;
    /// Signed, 4 bits.
    I4 = 22, "i4", 4;
    /// 4-bit float, always finite.
    F4E2M1 = 23, "f4e2m1", 4;
    /// A power of two.
    F8E8M0 = 24, "f8e8m0", 8;
    /// Unsigned, 2 bits.
    U2 = 25, "u2", 2;
    /// Signed, 2 bits.
    I2 = 26, "i2", 2;
    /// 6-bit float with three mantissa bits, always finite.
    F6E2M3 = 27, "f6e2m3", 6;
    /// 6-bit float with two mantissa bits, always finite.
    F6E3M2 = 28, "f6e3m2", 6;
}

impl DType {
    /// The type with this `TensorProto.DataType` code.
    pub fn from_onnx(code: i64) -> Result<Self> {
        let found = Self::ALL.iter().find(|dtype| **dtype as i64 == code);
        found.copied().ok_or_else(|| error!(Model, "{code} is not an ONNX element type"))
    }

    /// The `TensorProto.DataType` code.
    pub const fn to_onnx(self) -> i32 {
        self as i32
    }

    /// The type with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Bytes per element in memory, where types narrower than a byte take a whole one; 0 for strings.
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether this is a real floating-point type of any width.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64 | Self::F8E8M0)
            || Minifloat::of(self).is_some()
    }

    /// Whether this is `f16` or `bf16`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is an integer type of any width.
    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    /// The least and the greatest value of an integer type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self {
            Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1))
            }
            Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64 => {
                Some((0, (1 << self.bits()) - 1))
            }
            _ => None,
        }
    }

    /// Whether a file holds several elements in one byte.
    pub(crate) fn is_packed(self) -> bool {
        (1..8).contains(&self.bits())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
