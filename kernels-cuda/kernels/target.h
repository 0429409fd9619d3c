// NVIDIA's side of common.h. NVRTC has the atomics and the mathematical functions built in.

#ifdef RESIDENT_BLOCKS
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) KERNEL_NAME(__VA_ARGS__)
#else
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(THREADS) KERNEL_NAME(__VA_ARGS__)
#endif
#define DEVICE __device__ __forceinline__
#define SHARED __shared__

static_assert(WAVE == 32, "a warp has 32 lanes");

DEVICE unsigned shuffle_bits(unsigned value, int lane) { return __shfl_sync(0xffffffffu, value, lane); }

DEVICE float half_to_float(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

DEVICE unsigned short float_to_half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

DEVICE float float_from_bits(unsigned bits) { return __uint_as_float(bits); }
DEVICE unsigned bits_of(float x) { return __float_as_uint(x); }

DEVICE int dot4(int a, int b, int sum) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
