// Arithmetic that means the same for every type, as on the CPU: integers wrap, and conversions to them saturate.

namespace maths {

template <typename T> struct Limits {
    static constexpr bool IS_FLOAT = false, IS_SIGNED = T(-1) < T(0);
    static DEVICE T highest() { return T(~u64(0) >> (64 - 8 * sizeof(T) + IS_SIGNED)); }
    static DEVICE T lowest() { return IS_SIGNED ? T(~u64(highest())) : T(0); }
};

template <> struct Limits<float> {
    static constexpr bool IS_FLOAT = true, IS_SIGNED = true;
    static DEVICE float highest() { return INFINITE; }
    static DEVICE float lowest() { return -INFINITE; }
};

template <> struct Limits<double> : Limits<float> {};

template <typename T> DEVICE T plus(T a, T b) { return Limits<T>::IS_FLOAT ? T(a + b) : T(u64(a) + u64(b)); }
template <typename T> DEVICE T minus(T a, T b) { return Limits<T>::IS_FLOAT ? T(a - b) : T(u64(a) - u64(b)); }
template <typename T> DEVICE T times(T a, T b) { return Limits<T>::IS_FLOAT ? T(a * b) : T(u64(a) * u64(b)); }
template <typename T> DEVICE T magnitude(T x) { return x < T(0) ? minus(T(0), x) : x; }

// Of integers, rounded towards zero. The least one over -1 wraps, and a divisor of zero is the caller's to report.
template <typename T> DEVICE T quotient(T a, T b) {
    return b == 0 || (Limits<T>::IS_SIGNED && b == T(-1)) ? times(a, b) : T(a / b);
}

template <typename T> DEVICE T rest(T a, T b) { return minus(a, times(quotient(a, b), b)); }
DEVICE float rest(float a, float b) { return fmodf(a, b); }
DEVICE double rest(double a, double b) { return fmod(a, b); }

// The rest that has the sign of b.
template <typename T> DEVICE T modulo(T a, T b) {
    T left = rest(a, b);
    if (left == T(0)) return Limits<T>::IS_FLOAT ? T(copysignf(0.0f, float(b))) : left;
    return (left < T(0)) != (b < T(0)) ? plus(left, b) : left;
}

// Of integers. A negative power is the quotient of 1 by the positive one.
template <typename T, typename Exponent> DEVICE T power(T base, Exponent exponent) {
    if (exponent < Exponent(0) && magnitude(base) != T(1)) return 0;
    T result = 1;
    for (u64 bits = u64(exponent); bits > 0; bits >>= 1, base = times(base, base))
        if (bits & 1) result = times(result, base);
    return result;
}

// A power that is about to be truncated. Where it is an integer, a GPU's `pow` may fall just short of it.
DEVICE double real_power(double base, double exponent) {
    double found = pow(base, exponent), nearest = rint(found);
    return fabs(found - nearest) <= fabs(nearest) * 4.5e-16 ? nearest : found;
}

// A count that is negative or too large shifts every bit out.
template <typename T> DEVICE T shift_left(T x, T count) { return u64(count) < 8 * sizeof(T) ? T(u64(x) << count) : T(0); }
template <typename T> DEVICE T shift_right(T x, T count) {
    return u64(count) < 8 * sizeof(T) ? T(x >> count) : T(x < T(0) ? -1 : 0);
}

// An integer's low bits; or a float towards zero, within the range, and 0 for NaN.
template <typename Integer, typename T> DEVICE Integer whole(T x) {
    if (!Limits<T>::IS_FLOAT) return Integer(x);
    if (x <= T(Limits<Integer>::lowest())) return Limits<Integer>::lowest();
    if (x >= T(Limits<Integer>::highest())) return Limits<Integer>::highest();
    return is_nan(x) ? Integer(0) : Integer(x);
}

// A float from which a second rounding gives what one rounding of x would.
DEVICE float round_to_odd(double x) {
    float nearest = float(x);
    if (double(nearest) == x || !(fabsf(nearest) < INFINITE)) return nearest;
    return float_from_bits((bits_of(nearest) - (fabs(double(nearest)) > fabs(x))) | 1);
}

// The quantized value for a number of steps from zero. A NaN gives the least.
template <typename T> DEVICE T level(T steps, T zero_point, T low, T high) {
    T nearest = rint(steps) + zero_point;
    return smaller(nearest > low ? nearest : low, high);
}

template <typename Byte> DEVICE float byte_level(float steps, float zero_point) {
    return level<float>(steps, zero_point, Limits<Byte>::lowest(), Limits<Byte>::highest());
}

}  // namespace maths
