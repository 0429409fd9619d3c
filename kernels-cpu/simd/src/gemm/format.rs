//! The floating-point formats that weights come in and are kept in.

use half::f16;

use crate::simd::{MAX_LANES, Simd};

/// How a weight is encoded, in little-endian bytes. Arithmetic is always in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// bfloat16.
    Bf16,
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
}

/// 2^-112, which moves an `f32` exponent to the bias of `f16`, subnormals included.
const REBIAS_TO_F16: f32 = f32::from_bits((127 - 112) << 23);

impl Format {
    /// In order of discriminant, which is also the order of preference for storage.
    pub const ALL: [Self; 3] = [Self::Bf16, Self::F16, Self::F32];

    /// The bytes in one value.
    #[inline(always)]
    pub const fn size(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    /// The value at the start of `bytes`.
    #[inline(always)]
    pub(crate) fn decode(self, bytes: &[u8]) -> f32 {
        match self {
            Self::Bf16 => f32::from_le_bytes([0, 0, bytes[0], bytes[1]]),
            Self::F16 => f16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
            Self::F32 => f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        }
    }

    /// Whether `x` survives a trip through this format.
    pub(crate) fn holds(self, x: f32) -> bool {
        match self {
            Self::Bf16 => x.to_bits() << 16 == 0,
            Self::F16 => f16::from_f32(x).to_f32() == x,
            Self::F32 => true,
        }
    }

    /// Reads a vector, which must be readable at `from`.
    #[inline(always)]
    pub(crate) unsafe fn load<S: Simd>(self, s: S, from: *const u8) -> S::F32 {
        // SAFETY: the caller vouches for the values.
        unsafe {
            match self {
                Self::Bf16 => s.load_bf16(from.cast()),
                Self::F16 => s.load_f16(from.cast()),
                Self::F32 => s.load(from.cast()),
            }
        }
    }

    /// Writes the first `count <= LANES` lanes, which must be writable at `to`. Returns a vector that is all
    /// zero bits if no lane lost anything.
    #[inline(always)]
    pub(crate) unsafe fn store<S: Simd>(self, s: S, to: *mut u8, v: S::F32, count: usize) -> S::I32 {
        let high = s.shift_right(s.bits(v), 16);
        let narrow = match self {
            Self::Bf16 => high,
            Self::F16 => {
                let magnitude = s.shift_right(s.bits(s.mul(s.abs(v), s.splat(REBIAS_TO_F16))), 13);
                s.or(magnitude, s.and(high, s.splat_i32(0x8000)))
            }
            Self::F32 => {
                // SAFETY: the caller vouches for the room.
                unsafe { s.store_up_to(to.cast(), v, count) };
                return s.splat_i32(0);
            }
        };
        let mut lanes = [0u16; MAX_LANES];
        // SAFETY: `lanes` holds a whole vector, and the caller vouches for `count` values at `to`.
        unsafe {
            let whole = if count == S::LANES { to } else { lanes.as_mut_ptr().cast() };
            s.store_low_halves(whole.cast(), narrow);
            if count < S::LANES {
                to.copy_from_nonoverlapping(whole, count * self.size());
            }
            s.xor(s.bits(self.load(s, whole)), s.bits(v))
        }
    }
}
