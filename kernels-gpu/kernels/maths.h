// Functions of numbers, with the CPU's results for NaN and infinities. T is float or double, or an integer where that
// makes sense.

namespace maths {

template <typename T> DEVICE bool is_nan(T x) { return x != x; }

// Either operand's NaN is the result.
template <typename T> DEVICE T maximum(T a, T b) { return a < b || is_nan(b) ? b : a; }
template <typename T> DEVICE T minimum(T a, T b) { return b < a || is_nan(b) ? b : a; }

// A NaN in x is the result, and one in a bound is no bound.
template <typename T> DEVICE T relu(T x) { return larger(x, T(0)); }
template <typename T> DEVICE T clip(T x, T low, T high) { return smaller(larger(x, low), high); }

template <typename T> DEVICE T square(T x) { return x * x; }
template <typename T> DEVICE T leaky_relu(T x, T slope) { return x < T(0) ? x * slope : x; }
template <typename T> DEVICE T elu(T x, T alpha) { return x < T(0) ? alpha * expm1(x) : x; }
template <typename T> DEVICE T sigmoid(T x) { return T(1) / (T(1) + exp(-x)); }
template <typename T> DEVICE T swish(T x, T alpha) { return x / (T(1) + exp(-alpha * x)); }
template <typename T> DEVICE T hard_sigmoid(T x, T alpha, T beta) { return clip(fma(x, alpha, beta), T(0), T(1)); }
template <typename T> DEVICE T hard_swish(T x) { return x * (clip(x + T(3), T(0), T(6)) * T(1.0 / 6.0)); }
template <typename T> DEVICE T softplus(T x) { return relu(x) + log1p(exp(-fabs(x))); }

template <typename T> DEVICE T mish(T x) {
    T grown = exp(smaller(x, T(20))), above = grown * (grown + T(2));
    return x * (above / (above + T(2)));
}

DEVICE double gelu(double x) { return 0.5 * x * erfc(x * -0.7071067811865476); }

// The normal distribution's tail as the CPU has it, a bell times a ratio, at a third of the cost of erfc.
DEVICE float gelu(float x) {
    float m = smaller(fabsf(x), 15.0f);
    float above = 0.5f + m * (0.35960624f + m * (0.1181362f + m * 0.016701752f));
    float below = 1.0f + m * (1.5170851f + m * (0.9468472f + m * (0.29590333f + m * 0.041870683f)));
    float tail = (above / below) * expf(-0.5f * m * m);
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the tail.
template <typename T> DEVICE T gelu_tanh(T x) {
    return x / (T(1) + exp(x * (T(-1.5957691216057308) + x * x * T(-1.5957691216057308 * 0.044715))));
}

}  // namespace maths
