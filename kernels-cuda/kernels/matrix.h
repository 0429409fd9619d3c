// The matrix instructions. This follows target.h and precedes common.h.
//
// All lanes of a warp call these together. Each adds the product of 16 rows and 8 columns of 32 bytes to `sums`.

#if __CUDA_ARCH__ >= 800
#define MATRIX_MMA

// Four matrices of 8 rows of 16 bytes in shared memory. Each lane names a row, and gets a word of each matrix.
DEVICE void load_matrices(unsigned* words, const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(unsigned(__cvta_generic_to_shared(row)))
                 : "memory");
}

#define MMA(form, kind)                                                                                            \
    asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
                 : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

DEVICE void matrix_f16(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

DEVICE void matrix_bf16(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}

DEVICE void matrix_i8(int* sums, const unsigned* a, unsigned b0, unsigned b1) {
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

// The instruction itself would cut the low bits off, and so shrink every sum.
DEVICE unsigned round_to_tf32(unsigned bits) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
    return bits;
}

DEVICE void matrix_tf32(float* sums, const unsigned* exact, unsigned b0, unsigned b1) {
    unsigned a[4] = {round_to_tf32(exact[0]), round_to_tf32(exact[1]), round_to_tf32(exact[2]), round_to_tf32(exact[3])};
    b0 = round_to_tf32(b0);
    b1 = round_to_tf32(b1);
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}

#undef MMA
#endif
