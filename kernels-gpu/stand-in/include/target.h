// The stand-in's side of kernels/common.h. It includes no system header, so g++ takes little time over it.
//
// STAND_IN_SM or STAND_IN_GFX is the architecture: 90 for sm_90, 0x942 for gfx942.
#include "module.h"

// Shared variables are the module's only zero-filled data, so the linker's bounds of that are theirs.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace stand_in {

__attribute__((section(".data"))) static Context context;

template <typename> struct Parameter;
template <typename T> struct Parameter<void(T)> {
    typedef T Type;
};

// What the sanitizer's handlers are given first.
struct Site {
    const char* file;
    int line;
};

}  // namespace stand_in

extern "C" __attribute__((noreturn)) void __ubsan_handle_type_mismatch_v1_abort(void* site, void*) {
    stand_in::context.fail("a misaligned access", ((stand_in::Site*)site)->file, ((stand_in::Site*)site)->line);
    __builtin_unreachable();
}

extern "C" __attribute__((noreturn)) void __ubsan_handle_out_of_bounds_abort(void* site, void*) {
    stand_in::context.fail("an index outside its array", ((stand_in::Site*)site)->file, ((stand_in::Site*)site)->line);
    __builtin_unreachable();
}

#define STAND_IN_QUOTE(name) #name
#define STAND_IN_NAME(name) STAND_IN_QUOTE(name)
#define KERNEL(...)                                                                                             \
    typedef stand_in::Parameter<void(__VA_ARGS__)>::Type StandInArguments;                                      \
    static void KERNEL_NAME(__VA_ARGS__);                                                                       \
    extern "C" __attribute__((visibility("default"))) const stand_in::Kernel stand_in_kernel = {                \
        STAND_IN_NAME(KERNEL_NAME), THREADS, WAVE, sizeof(StandInArguments),                                    \
        [](const void* arguments) { KERNEL_NAME(*(const StandInArguments*)arguments); }, &stand_in::context,    \
        __bss_start, _end};                                                                                     \
    static void KERNEL_NAME(__VA_ARGS__)
#define DEVICE inline
#define SHARED static
// g++ would ignore the standard form after `static`.
#define alignas(...) __attribute__((aligned(__VA_ARGS__)))
// g++ would take this to mean that the other fibers write nothing during a barrier.
#define __restrict__

#define threadIdx (stand_in::context.thread)
#define blockIdx (stand_in::context.block)
#define gridDim (stand_in::context.grid)
#define __syncthreads() stand_in::context.barrier(__LINE__)

// What each lane of the wave gave, by lane, until this lane's next exchange. Every lane must call it.
template <typename T> DEVICE const T* wave_exchange(const T& mine) {
    static_assert(sizeof(T) <= stand_in::MOST_EXCHANGED_BYTES);
    __builtin_memcpy(stand_in::context.slot(sizeof(T)), &mine, sizeof(T));
    return (const T*)stand_in::context.exchange();
}

DEVICE unsigned shuffle_bits(unsigned value, int lane) { return wave_exchange(value)[lane & (WAVE - 1)]; }

DEVICE float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE unsigned short float_to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
DEVICE float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }

DEVICE int dot4(int a, int b, int sum) {
    unsigned total = sum;
    for (int bit = 0; bit < 32; bit += 8) total += (signed char)(a >> bit) * (signed char)(b >> bit);
    return total;
}

// Only one thread runs at a time, so these need no lock.
#define STAND_IN_UPDATE(name, T, updated) \
    DEVICE T name(T* at, T value) {       \
        T old = *at;                      \
        *at = updated;                    \
        return old;                       \
    }
STAND_IN_UPDATE(atomicAdd, float, old + value)
STAND_IN_UPDATE(atomicAdd, int, unsigned(old) + value)
STAND_IN_UPDATE(atomicAdd, unsigned, old + value)
STAND_IN_UPDATE(atomicMax, int, old > value ? old : value)
STAND_IN_UPDATE(atomicMax, unsigned, old > value ? old : value)
DEVICE int atomicCAS(int* at, int expected, int value) { return __sync_val_compare_and_swap(at, expected, value); }
DEVICE unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) {
    return __sync_val_compare_and_swap(at, expected, value);
}

#define STAND_IN_UNARY(name)            \
    extern "C" double name(double);     \
    extern "C" float name##f(float);    \
    DEVICE float name(float x) { return name##f(x); }
#define STAND_IN_BINARY(name)                \
    extern "C" double name(double, double);  \
    extern "C" float name##f(float, float);  \
    DEVICE float name(float x, float y) { return name##f(x, y); }
STAND_IN_UNARY(acos) STAND_IN_UNARY(acosh) STAND_IN_UNARY(asin) STAND_IN_UNARY(asinh) STAND_IN_UNARY(atan)
STAND_IN_UNARY(atanh) STAND_IN_UNARY(cbrt) STAND_IN_UNARY(ceil) STAND_IN_UNARY(cos) STAND_IN_UNARY(cosh)
STAND_IN_UNARY(erf) STAND_IN_UNARY(erfc) STAND_IN_UNARY(exp) STAND_IN_UNARY(exp2) STAND_IN_UNARY(expm1)
STAND_IN_UNARY(fabs) STAND_IN_UNARY(floor) STAND_IN_UNARY(lgamma) STAND_IN_UNARY(log) STAND_IN_UNARY(log10)
STAND_IN_UNARY(log1p) STAND_IN_UNARY(log2) STAND_IN_UNARY(nearbyint) STAND_IN_UNARY(rint) STAND_IN_UNARY(round)
STAND_IN_UNARY(sin) STAND_IN_UNARY(sinh) STAND_IN_UNARY(sqrt) STAND_IN_UNARY(tan) STAND_IN_UNARY(tanh)
STAND_IN_UNARY(tgamma) STAND_IN_UNARY(trunc)
STAND_IN_BINARY(atan2) STAND_IN_BINARY(copysign) STAND_IN_BINARY(fdim) STAND_IN_BINARY(fmax) STAND_IN_BINARY(fmin)
STAND_IN_BINARY(fmod) STAND_IN_BINARY(hypot) STAND_IN_BINARY(nextafter) STAND_IN_BINARY(pow)
STAND_IN_BINARY(remainder)

extern "C" {
double fma(double, double, double), ldexp(double, int), scalbn(double, int), frexp(double, int*);
float fmaf(float, float, float), ldexpf(float, int), scalbnf(float, int), frexpf(float, int*);
}
DEVICE float fma(float x, float y, float z) { return fmaf(x, y, z); }
DEVICE float rsqrtf(float x) { return 1 / sqrtf(x); }
DEVICE double rsqrt(double x) { return 1 / sqrt(x); }

#define STAND_IN_TEST(name)                                    \
    DEVICE bool name(float x) { return __builtin_##name(x); }  \
    DEVICE bool name(double x) { return __builtin_##name(x); }
STAND_IN_TEST(isfinite) STAND_IN_TEST(isinf) STAND_IN_TEST(isnan) STAND_IN_TEST(signbit)

#include "matrix.h"
