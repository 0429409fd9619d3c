// The floats of 8 bits and fewer, one to a byte. Like the halves they convert to float, and from it explicitly.

// How a format spends its extreme codes.
enum class Specials { ieee, top_is_nan, negative_zero_is_nan, none };

DEVICE float power_of_two(int exponent) { return float_from_bits(u32(exponent + 127) << 23); }

template <int EXPONENT, int MANTISSA, int BIAS, Specials SPECIALS> struct Minifloat {
    static constexpr u32 SIGN = 1u << (EXPONENT + MANTISSA);
    static constexpr u32 LARGEST =
        SIGN - 1 - (SPECIALS == Specials::ieee ? 1u << MANTISSA : SPECIALS == Specials::top_is_nan ? 1 : 0);

    u8 bits;

    Minifloat() = default;

    // The nearest code, ties to even. Past the range: the largest value if `saturate`, else infinity or NaN.
    DEVICE explicit Minifloat(float x, bool saturate = true) {
        u32 sign = bits_of(x) >> 31 ? SIGN : 0, magnitude = bits_of(x) & 0x7fffffffu;
        u32 not_a_number = SPECIALS == Specials::negative_zero_is_nan ? SIGN
                           : SPECIALS == Specials::none               ? sign ^ SIGN
                                                                      : sign | (SIGN - 1);
        u32 bounded = smaller(magnitude, 0x5f000000u);
        int exponent = larger(int(bounded >> 23) - 127, 1 - BIAS);
        // A significand that rounds up to two carries into the exponent by itself.
        u32 significand = u32(rintf(float_from_bits(bounded) * power_of_two(MANTISSA - exponent)));
        u32 code = (u32(exponent + BIAS - 1) << MANTISSA) + significand;
        if (magnitude > 0x7f800000u) bits = not_a_number;
        else if (SPECIALS == Specials::negative_zero_is_nan && code == 0) bits = 0;
        else if (code <= LARGEST) bits = sign | code;
        else if (saturate || SPECIALS == Specials::none) bits = sign | LARGEST;
        else bits = SPECIALS == Specials::ieee ? sign | (LARGEST + 1) : not_a_number;
    }

    DEVICE operator float() const {
        if (SPECIALS == Specials::ieee) return half_to_float(u16(bits << 8));
        u32 code = bits & (SIGN - 1), sign = u32(bits & SIGN) << (31 - EXPONENT - MANTISSA);
        float value = float_from_bits((code << (23 - MANTISSA)) + (u32(127 - BIAS) << 23));
        // No step is a subnormal float, which fast-math flushes.
        if (code >> MANTISSA == 0) value = 2.0f * value - power_of_two(1 - BIAS);
        bool is_nan = SPECIALS == Specials::negative_zero_is_nan ? bits == SIGN : code > LARGEST;
        return is_nan ? NOT_A_NUMBER : float_from_bits(bits_of(value) | sign);
    }
};

typedef Minifloat<4, 3, 7, Specials::top_is_nan> f8e4m3fn;
typedef Minifloat<4, 3, 8, Specials::negative_zero_is_nan> f8e4m3fnuz;
typedef Minifloat<5, 2, 15, Specials::ieee> f8e5m2;
typedef Minifloat<5, 2, 16, Specials::negative_zero_is_nan> f8e5m2fnuz;
typedef Minifloat<2, 3, 1, Specials::none> f6e2m3;
typedef Minifloat<3, 2, 3, Specials::none> f6e3m2;
typedef Minifloat<2, 1, 1, Specials::none> f4e2m1;
