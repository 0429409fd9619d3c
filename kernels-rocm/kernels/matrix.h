// The matrix instructions. This follows target.h and precedes common.h.
//
// All lanes of a wave call these together. Each adds the product of 16 rows and 16 columns of 32 bytes to `sums`, with
// two instructions where one takes only 16 bytes.

#if defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define MATRIX_MFMA
#elif defined(__GFX11__)
#define MATRIX_WMMA_GFX11
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define MATRIX_WMMA_GFX12
#endif

namespace matrix {

template <typename T, int N> using Vector = T __attribute__((ext_vector_type(N)));

template <typename T, int N> DEVICE Vector<T, N> read(const void* from) {
    Vector<T, N> vector;
    __builtin_memcpy(&vector, from, sizeof(vector));
    return vector;
}

}  // namespace matrix

// One instruction on this lane's sums, of which there are 256 in a wave. `current` stands for them.
#define MATRIX_STEP(Sum, instruction)                              \
    {                                                              \
        auto current = matrix::read<Sum, 256 / WAVE>(sums);        \
        current = __builtin_amdgcn_##instruction;                  \
        __builtin_memcpy(sums, &current, sizeof(current));         \
    }
#define MATRIX_FUNCTION(name, Sum) DEVICE void name(Sum* sums, const unsigned* a, const unsigned* b)
#define MATRIX_FACTORS(T, N) matrix::read<T, N>(a), matrix::read<T, N>(b)

#if defined(MATRIX_MFMA)
MATRIX_FUNCTION(matrix_f16, float) MATRIX_STEP(float, mfma_f32_16x16x16f16(MATRIX_FACTORS(_Float16, 4), current, 0, 0, 0))
MATRIX_FUNCTION(matrix_bf16, float) MATRIX_STEP(float, mfma_f32_16x16x16bf16_1k(MATRIX_FACTORS(short, 4), current, 0, 0, 0))
MATRIX_FUNCTION(matrix_f32, float) {
    for (int word = 0; word < 2; word++) {
        MATRIX_STEP(float, mfma_f32_16x16x4f32(float_from_bits(a[word]), float_from_bits(b[word]), current, 0, 0, 0))
    }
}
MATRIX_FUNCTION(matrix_i8, int) {
#if defined(__gfx90a__)
    for (int word = 0; word < 2; word++) MATRIX_STEP(int, mfma_i32_16x16x16i8(a[word], b[word], current, 0, 0, 0))
#else
    MATRIX_STEP(int, mfma_i32_16x16x32_i8(long(a[1]) << 32 | a[0], long(b[1]) << 32 | b[0], current, 0, 0, 0))
#endif
}
#elif defined(MATRIX_WMMA_GFX11)
MATRIX_FUNCTION(matrix_f16, float) MATRIX_STEP(float, wmma_f32_16x16x16_f16_w32(MATRIX_FACTORS(_Float16, 16), current))
MATRIX_FUNCTION(matrix_bf16, float) MATRIX_STEP(float, wmma_f32_16x16x16_bf16_w32(MATRIX_FACTORS(short, 16), current))
MATRIX_FUNCTION(matrix_i8, int) {
    for (int word = 0; word < 8; word += 4) {
        auto left = matrix::read<int, 4>(a + word), right = matrix::read<int, 4>(b + word);
        MATRIX_STEP(int, wmma_i32_16x16x16_iu8_w32(true, left, true, right, current, false))
    }
}
#elif defined(MATRIX_WMMA_GFX12)
MATRIX_FUNCTION(matrix_f16, float) MATRIX_STEP(float, wmma_f32_16x16x16_f16_w32_gfx12(MATRIX_FACTORS(_Float16, 8), current))
MATRIX_FUNCTION(matrix_bf16, float) MATRIX_STEP(float, wmma_f32_16x16x16_bf16_w32_gfx12(MATRIX_FACTORS(short, 8), current))
MATRIX_FUNCTION(matrix_i8, int) {
    for (int word = 0; word < 4; word += 2) {
        auto left = matrix::read<int, 2>(a + word), right = matrix::read<int, 2>(b + word);
        MATRIX_STEP(int, wmma_i32_16x16x16_iu8_w32_gfx12(true, left, true, right, current, false))
    }
}
#endif

#undef MATRIX_STEP
#undef MATRIX_FUNCTION
#undef MATRIX_FACTORS
