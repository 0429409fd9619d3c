//! The floats of 8 bits and fewer, as conversions between their codes and `f64`.

use super::DType;

/// How a format spends its extreme codes.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds infinities and NaNs.
    Ieee,
    /// The all-ones magnitude is NaN.
    TopIsNan,
    /// The code of negative zero is NaN.
    NegativeZeroIsNan,
    /// Every code is a number.
    None,
}

/// A signed floating-point format that fits in a byte.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Minifloat {
    exponent_bits: u8,
    mantissa_bits: u8,
    bias: i32,
    specials: Specials,
}

impl Minifloat {
    /// The format of a type, if it is one of these. `f8e8m0` has no sign and is not.
    pub fn of(dtype: DType) -> Option<Self> {
        let (exponent_bits, mantissa_bits, bias, specials) = match dtype {
            DType::F8E4M3FN => (4, 3, 7, Specials::TopIsNan),
            DType::F8E4M3FNUZ => (4, 3, 8, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (5, 2, 16, Specials::NegativeZeroIsNan),
            DType::F6E2M3 => (2, 3, 1, Specials::None),
            DType::F6E3M2 => (3, 2, 3, Specials::None),
            DType::F4E2M1 => (2, 1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { exponent_bits, mantissa_bits, bias, specials })
    }

    fn sign_bit(self) -> u8 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    fn largest_code(self) -> u8 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - 1 - (1 << self.mantissa_bits),
            Specials::TopIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The largest finite value.
    pub fn max(self) -> f64 {
        self.decode(self.largest_code())
    }

    /// The value of a code.
    pub fn decode(self, code: u8) -> f64 {
        let magnitude = code & (self.sign_bit() - 1);
        let (exponent, mantissa) =
            (magnitude >> self.mantissa_bits, magnitude & ((1 << self.mantissa_bits) - 1));
        let value = if self.specials == Specials::NegativeZeroIsNan && code == self.sign_bit() {
            f64::NAN
        } else if magnitude > self.largest_code() {
            if self.specials == Specials::Ieee && mantissa == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let significand = mantissa + (u8::from(exponent > 0) << self.mantissa_bits);
            f64::from(significand)
                * 2f64.powi(i32::from(exponent.max(1)) - self.bias - i32::from(self.mantissa_bits))
        };
        if code & self.sign_bit() == 0 { value } else { -value }
    }

    /// The nearest code, ties to even. Past the range: the largest value if `saturate`, else infinity or NaN.
    pub fn encode(self, value: f64, saturate: bool) -> u8 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let nan = match self.specials {
            Specials::Ieee | Specials::TopIsNan => sign | (self.sign_bit() - 1),
            Specials::NegativeZeroIsNan => self.sign_bit(),
            Specials::None => sign ^ self.sign_bit(),
        };
        if value.is_nan() {
            return nan;
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias, 64);
        let significand =
            (value.abs() * 2f64.powi(i32::from(self.mantissa_bits) - exponent)).round_ties_even();
        // A significand that rounds up to two carries into the exponent by itself.
        let magnitude = f64::from((exponent + self.bias - 1) << self.mantissa_bits) + significand;
        match self.specials {
            Specials::NegativeZeroIsNan if magnitude == 0.0 => 0,
            _ if magnitude <= f64::from(self.largest_code()) => sign | magnitude as u8,
            _ if saturate || self.specials == Specials::None => sign | self.largest_code(),
            Specials::Ieee => sign | (self.largest_code() + 1),
            _ => nan,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for (dtype, format) in DType::ALL.iter().filter_map(|&dtype| Some((dtype, Minifloat::of(dtype)?))) {
            for code in
                (0..1u16 << dtype.bits()).map(|code| code as u8).filter(|&code| !format.decode(code).is_nan())
            {
                assert_eq!(format.encode(format.decode(code), false), code, "{dtype}");
            }
        }
    }

    #[test]
    fn ranges_and_rounding_follow_the_specification() {
        let format = |dtype| Minifloat::of(dtype).unwrap();
        let types =
            [DType::F8E4M3FN, DType::F8E4M3FNUZ, DType::F8E5M2, DType::F6E2M3, DType::F6E3M2, DType::F4E2M1];
        assert_eq!(types.map(|dtype| format(dtype).max()), [448.0, 240.0, 57344.0, 7.5, 28.0, 6.0]);
        let e4m3 = format(DType::F8E4M3FN);
        assert_eq!([17.0, 19.0, 1e9].map(|x| e4m3.decode(e4m3.encode(x, true))), [16.0, 20.0, 448.0]);
        assert!(e4m3.decode(e4m3.encode(1e9, false)).is_nan());
    }
}
