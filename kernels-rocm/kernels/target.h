// AMD's side of common.h. hipRTC has the atomics and the mathematical functions built in.

#define KERNEL(...) extern "C" __global__ void __launch_bounds__(THREADS) KERNEL_NAME(__VA_ARGS__)
#define DEVICE __device__ inline __attribute__((always_inline))
#define SHARED __shared__
// Clang refuses the standard form after another attribute, as in `SHARED alignas(16)`.
#define alignas(...) __attribute__((aligned(__VA_ARGS__)))

#if defined(__GFX8__) || defined(__GFX9__)
static_assert(WAVE == 64, "this target's waves have 64 lanes");
#else
static_assert(WAVE == 32, "this target's waves have 32 lanes");
#endif

DEVICE unsigned shuffle_bits(unsigned value, int lane) {
    return __builtin_amdgcn_ds_bpermute((lane & (WAVE - 1)) * 4, value);
}

DEVICE float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE unsigned short float_to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
DEVICE float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }

DEVICE int dot4(int a, int b, int sum) {
#if defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__)
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || \
    defined(__gfx950__) || defined(__gfx1030__) || defined(__gfx1031__) || defined(__gfx1032__)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
    unsigned total = sum;
    for (int bit = 0; bit < 32; bit += 8) total += (signed char)(a >> bit) * (signed char)(b >> bit);
    return total;
#endif
}
