// What every kernel starts with. No kernel includes a vendor's header.
//
// THREADS (the size of a block, which has one dimension) and WAVE (32 or 64) are defined, and target.h has:
//   KERNEL(parameter)       declares the kernel; its parameter is a struct with at least one pointer
//   DEVICE                  marks any other function
//   SHARED                  marks a variable that a block shares; it starts with unspecified contents
//   threadIdx.x, blockIdx, gridDim, __syncthreads(), __restrict__
//   shuffle_bits(v, lane)   that lane's 32 bits; every lane of the wave must call it
//   half_to_float(bits), float_to_half(x)
//   float_from_bits(bits), bits_of(x)
//   dot4(a, b, sum)         adds the products of four pairs of signed bytes
//   atomicAdd, atomicMax, atomicCAS on 32 bits
//   the functions of <math.h> on float and double, and rsqrtf
//   MATRIX_CORES            if defined, matrix instructions as described in matrix.h

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define INFINITE float_from_bits(0x7f800000u)
#define NOT_A_NUMBER float_from_bits(0x7fc00000u)

// The halves are storage: they convert to float, and from it explicitly.
struct f16 {
    u16 bits;
    f16() = default;
    DEVICE explicit f16(float x) : bits(float_to_half(x)) {}
    DEVICE operator float() const { return half_to_float(bits); }
};

struct bf16 {
    u16 bits;
    bf16() = default;
    DEVICE explicit bf16(float x) {
        u32 wide = bits_of(x);
        bool is_nan = (wide & 0x7fffffffu) > 0x7f800000u;
        bits = is_nan ? (wide >> 16) | 0x40 : (wide + 0x7fffu + ((wide >> 16) & 1)) >> 16;
    }
    DEVICE operator float() const { return float_from_bits(u32(bits) << 16); }
};

// N elements that one instruction loads or stores.
template <typename T, int N> struct alignas(sizeof(T) * N > 16 ? 16 : sizeof(T) * N) Pack {
    T at[N];
};

template <typename T> DEVICE T smaller(T a, T b) { return b < a ? b : a; }
template <typename T> DEVICE T larger(T a, T b) { return b > a ? b : a; }

// Visits 0..count with all the threads of a grid of one dimension.
#define FOR_EACH(index, count) \
    for (i64 index = i64(blockIdx.x) * THREADS + threadIdx.x; index < (count); index += i64(gridDim.x) * THREADS)

// A bad value, such as an index out of range. The run then fails; the kernel must still stay within its buffers.
struct Fault {
    i64 is_set, value;
};

DEVICE void report(Fault* fault, i64 value) {
    fault->is_set = 1;
    fault->value = value;
}

DEVICE int lane() { return threadIdx.x % WAVE; }

// Another lane's value, of four or eight bytes.
template <typename T> DEVICE T shuffle(T value, int from) {
    union { T value; u32 words[sizeof(T) / 4]; } parts;
    parts.value = value;
    for (int word = 0; word < int(sizeof(T) / 4); word++) parts.words[word] = shuffle_bits(parts.words[word], from);
    return parts.value;
}

// Combines the values of each run of LANES lanes, all of which get the result.
template <int LANES = WAVE, typename T, typename Combine> DEVICE T wave_reduce(T value, Combine combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) value = combine(value, shuffle(value, lane() ^ distance));
    return value;
}

// Combines the values of a block, all of whose threads get the result.
template <typename T, typename Combine> DEVICE T block_reduce(T value, Combine combine, T* shared_per_wave) {
    value = wave_reduce(value, combine);
    __syncthreads();
    if (lane() == 0) shared_per_wave[threadIdx.x / WAVE] = value;
    __syncthreads();
    value = shared_per_wave[0];
    for (int wave = 1; wave < THREADS / WAVE; wave++) value = combine(value, shared_per_wave[wave]);
    return value;
}
